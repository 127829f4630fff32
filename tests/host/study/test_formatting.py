from dataclasses import replace

import pytest

from host.study.formatting import describe_limits
from host.study.plan import FULL_LIMITS, REDUCED_LIMITS, plan_experiments

EXPERIMENTS = plan_experiments(window=25, hydrophone=False)


@pytest.mark.parametrize(
    "expected", ["stop at 50 kHz of the 100 kHz", "1/32", "1,500 steps", "100 of the 240 hits", "30 trees"]
)
def test_reduced_study_lists_each_limit(spectra_to_50_khz, expected):
    limits = replace(REDUCED_LIMITS, max_network_hits=100)
    assert expected in " ".join(describe_limits(limits, spectra_to_50_khz, EXPERIMENTS))


def test_full_study_limits_only_gaussian_processes(spectra):
    expected = ["Gaussian processes train on at most 10,000 evenly spaced windows."]
    assert describe_limits(FULL_LIMITS, spectra, EXPERIMENTS) == expected

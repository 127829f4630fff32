from types import SimpleNamespace

import numpy as np
import pytest

from edge.acquisition.source import SampleBlock
from edge.diagnostics.bandwidth import check_bandwidth
from edge.rig.settings import SensorSettings
from edge.simulation.acoustic_signal import AcousticSignal
from edge.simulation.load import make_piecewise_load
from edge.system.check_result import Severity

NOISE = np.random.default_rng(0).normal(0, 1000, 76_800)


def check_counts(counts, model_hz):
    blocks = [SampleBlock(0, np.rint(counts).astype(np.int32))]
    source = SimpleNamespace(
        acquisition=SensorSettings(source="audio").build_acquisition(), read_test_blocks=blocks.copy
    )
    return check_bandwidth(
        source, model_hz and SimpleNamespace(features=SimpleNamespace(max_frequency_hz=model_hz)), 90e3
    )


@pytest.mark.parametrize("residual", [0, 0.01])
@pytest.mark.parametrize(("model_hz", "expected"), [(90e3, "FATAL"), (None, "FAILED"), (40e3, "OK")])
def test_empty_band_is_refused_only_where_the_model_reads_it(model_hz, expected, residual):
    gains = np.where(np.fft.rfftfreq(NOISE.size, 1 / 192_000) < 48e3, 1, residual)
    assert check_counts(np.fft.irfft(np.fft.rfft(NOISE) * gains), model_hz).severity is Severity[expected]


def test_loud_tone_and_boiling_are_not_an_empty_band():
    boiling = AcousticSignal(make_piecewise_load([(0, 180), (1, 180)]), 0, 192_000).read(0, 76_800) * 4e8
    for counts in (NOISE + 4e6 * np.sin(np.arange(NOISE.size) * 0.3), boiling):
        assert check_counts(counts, 90e3).severity is Severity.OK

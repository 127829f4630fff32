import pytest

from host.study.dataset import load_spectra
from tests.support.tone_runs import write_tone_runs


@pytest.fixture(scope="session")
def tone_runs(tmp_path_factory):
    return write_tone_runs(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="session")
def spectra(tone_runs):
    return load_spectra(tone_runs.ae_paths[:3], tone_runs.ae_paths[3:], max_frequency_hz=None)


@pytest.fixture(scope="session")
def spectra_to_50_khz(tone_runs):
    return load_spectra(tone_runs.ae_paths[:3], tone_runs.ae_paths[3:], max_frequency_hz=5e4)

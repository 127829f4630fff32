import pytest

from edge.errors import UserError
from edge.rig.settings import SensorSettings
from edge.signal.spectrum import FeatureExtractor
from edge.simulation.recording import AEWIN
from host.training.loading import define_common_features, load_dataset
from host.training.target_input import check_target_options

AUDIO_SENSOR = SensorSettings(source="audio")


@pytest.mark.parametrize("magnitudes", [False, True])
@pytest.mark.parametrize(
    "sensor",
    [
        AUDIO_SENSOR,
        SensorSettings(source="audio", sample_rate_hz=44_100, waveform_us=5000),
        SensorSettings(source="audio", sample_rate_hz=384_000, waveform_us=20_000),
        SensorSettings(waveform_us=3001.5),
    ],
)
def test_features_for_a_rig_suit_both_its_input_and_the_runs(sensor, magnitudes):
    features = define_common_features([AEWIN.acquisition], None, magnitudes, sensor)
    for acquisition in (AEWIN.acquisition, sensor.build_acquisition()):
        FeatureExtractor(features, acquisition)
    assert features.duration_s == pytest.approx(min(sensor.waveform_us, 7168) * 1e-6, rel=0.01)
    expected_hz = min(sensor.bandwidth_hz, 500e3 if magnitudes else 100e3)
    assert features.max_frequency_hz == pytest.approx(expected_hz, rel=0.01)


def test_floor_masks_the_quantization_noise_of_a_rig_with_less_gain():
    default_floor, low_gain_floor = (
        define_common_features([AEWIN.acquisition], None, False, sensor).floor_v2_hz
        for sensor in (None, SensorSettings(gain_db=30))
    )
    assert low_gain_floor / default_floor == pytest.approx(10)


def test_band_or_parent_beyond_the_input_is_refused():
    with pytest.raises(UserError, match="exceeds the 90000 Hz"):
        check_target_options(AUDIO_SENSOR, 100e3, None)
    with pytest.raises(UserError, match="adapted model keeps its features"):
        check_target_options(AUDIO_SENSOR, None, define_common_features([AEWIN.acquisition], None, False))


def test_other_threshold_than_the_runs_is_a_warning(simulated_runs, caplog):
    dataset = load_dataset(simulated_runs[:1], sensor=SensorSettings(source="audio", threshold_db=35))
    assert dataset.features.max_frequency_hz == pytest.approx(90e3, rel=0.01)
    assert "threshold_db=35 and the runs have 45" in caplog.text

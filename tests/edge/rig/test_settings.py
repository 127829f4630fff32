import numpy as np
import pytest

from edge.errors import UserError
from edge.rig import Rig, load_rig


def test_paper_rig_gives_flux_and_nan_wall_temperature():
    flux, wall, _ = load_rig("paper").compute_reference([130, 120, 110, 100])
    assert flux == pytest.approx(392 * 10 / 2.54e-3 / 1e4)
    assert np.isnan(wall)


def test_sensor_settings_convert_to_samples_and_counts():
    sensor = Rig().sensor
    acquisition = sensor.build_acquisition()
    detector = sensor.build_detector(acquisition)
    assert (acquisition.sample_rate_hz, acquisition.samples_per_hit) == (781_250, 5600)
    # 45 dB AE at 40 dB of gain is 22.07 counts.
    assert (
        detector.threshold_counts,
        detector.definition_samples,
        detector.lockout_samples,
        detector.max_duration_samples,
    ) == (23, 625, 781, 5469)


def test_reference_flux_requires_block():
    with pytest.raises(UserError, match=r"no \[block\]"):
        Rig().compute_reference([])

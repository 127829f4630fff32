import numpy as np
import pytest

from edge.acquisition.source import SampleBlock
from edge.app.device_config import DeviceConfig
from edge.app.diagnostic_commands import run_scope
from edge.diagnostics import scope
from edge.diagnostics.levels import counts_to_db
from edge.emulation.clocks import SteppedClock
from edge.emulation.scenario import DEFAULT_RIG, Fault, FaultType
from tests.support.emulation import make_rig, make_scenario


def test_the_scope_shows_a_tone_at_its_level_in_its_band():
    acquisition = DEFAULT_RIG.sensor.build_acquisition()
    tone = np.rint(100 * np.sqrt(2) * np.sin(2 * np.pi * 9500 / 781_250 * np.arange(31_999))).astype(np.int16)
    bands = scope.compute_band_levels_db([SampleBlock(start_s=0, counts=tone)], acquisition)
    assert max(bands) == pytest.approx(counts_to_db(100, acquisition), abs=0.1)
    frame = scope.ScopeFrame(
        time_s=1, background_db=10, peak_db=61, bands_db=bands, full_scale_db=84, hit_rate_hz=3, clipped=True
    )
    assert "loudest 8-11.3 kHz" in scope.format_frame(frame)
    rows = scope.render_spectrum(frame, threshold_db=45).splitlines()
    assert "8-11.3 kHz" in max(rows[5:], key=lambda row: row.count("█"))
    assert max(map(len, rows)) < 80


def test_the_scope_shows_the_coupling_of_a_loosening_sensor(tmp_path, model_path):
    class SteppedConfig(DeviceConfig):
        def create_board(self, clock_type=None):
            return super().create_board(SteppedClock)

    rig = make_rig(sensor={"source": "audio", "sample_rate_hz": 384_000})
    scenario = make_scenario(Fault(kind=FaultType.SENSOR_LOOSENING, start_s=5, value=0.5))
    frames = list(run_scope(SteppedConfig(rig, scenario, tmp_path, model_path), 15))
    assert "coupling unknown" in scope.format_frame(frames[0])
    couplings_db = [frame.coupling_db for frame in frames if np.isfinite(frame.coupling_db)]
    assert abs(couplings_db[0]) < 4 and couplings_db[-1] < couplings_db[0] - 0.5

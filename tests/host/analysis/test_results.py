import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.boilinglab import DEFAULT_DATA_DIRECTORY, BoilingRun, find_missing_files, read_curves
from edge.errors import UserError
from edge.rig import PAPER_RIG, Rig
from edge.rig.settings import AnalysisSettings
from edge.runs import RunInfo, create_run
from edge.signal.hit import Hit
from edge.simulation.load import SIMULATED_RIG, HeatLoadProfile, make_piecewise_load, make_random_load
from host.analysis.results import analyze_runs
from tests.support import lab_files as lab
from tests.support import thermal_runs as runs

CRISIS_LOAD = make_piecewise_load([(0, 0), (100, 180)], crisis=True)


def summarise_run(path, **options):
    return analyze_runs([path], **options)[0].summary


def has_note(summary, text):
    return any(text in note for note in summary["notes"])


@pytest.mark.skipif(bool(find_missing_files(DEFAULT_DATA_DIRECTORY)), reason="the BoilingLab data is absent")
@pytest.mark.parametrize(
    ("number", "chf_w_cm2", "chf_time_s", "wall_peak_s"),
    [(412, None, None, 45), (413, 152.4, 178.0, 41), (416, 188.3, 150.8, 36), (417, 190.7, 124.8, 29)],
)
def test_measured_chf_matches_the_lab(number, chf_w_cm2, chf_time_s, wall_peak_s, tmp_path):
    curves = read_curves(DEFAULT_DATA_DIRECTORY, BoilingRun(number, 0, 0))
    (tmp_path / "rig.toml").write_text(runs.RIG_TEXT)
    log_path = runs.write_thermocouple_log(tmp_path / "log.csv", *curves)
    lab.import_run(log_path, tmp_path / "a.run", rig=str(tmp_path / "rig.toml"))
    summary = summarise_run(tmp_path / "a.run", saturation_temperature_c=98.9)
    assert summary["chf_status"] == ("reached" if chf_w_cm2 else "not_reached")
    assert summary["chf_w_cm2"] == (chf_w_cm2 and pytest.approx(chf_w_cm2, abs=0.2))
    assert summary["chf_time_s"] == (chf_time_s and pytest.approx(chf_time_s, abs=0.3))
    assert summary["onset_method"] == "thermocouples"
    assert summary["onset_time_s"] == pytest.approx(wall_peak_s, abs=2)  # the wall overshoots as boiling starts
    assert summary["onset_transient"] and not summary["chf_transient"]


@pytest.mark.parametrize(("rate_hz", "noise_c"), [(10, 0.05), (5, 0.25), (1, 0.1)])
def test_set_backs_and_shutdowns_are_not_chf(rate_hz, noise_c, tmp_path):
    for seed in range(6):
        load = make_random_load(seed, crisis=seed % 3 == 2)
        (analysis,) = analyze_runs([runs.write_load(tmp_path / f"{seed}.run", load, rate_hz, noise_c, seed)])
        expected = load.crisis_s and pytest.approx(load.flux_w_cm2.max(), abs=2)
        assert analysis.summary["chf_w_cm2"] == expected
        assert analysis.summary["chf_status"] == ("reached" if load.crisis_s else "not_reached")
        branches = analysis.curve["branch"]
        order = branches[np.r_[True, branches[1:] != branches[:-1]]].tolist()
        assert order == ["heating", "cooling", "heating", "post_chf" if load.crisis_s else "cooling"]


def test_abrupt_power_cut_is_not_chf(tmp_path):
    load = make_piecewise_load([(0, 0), (60, 180), (60.1, 0), (90, 0)])
    assert summarise_run(runs.write_load(tmp_path / "a.run", load))["chf_status"] == "not_reached"


def test_spike_is_not_the_chf(tmp_path):
    time_s = np.arange(0, 110, 0.5)
    celsius = CRISIS_LOAD.get_probe_temperatures_at(time_s)
    celsius[150] = celsius[150, -1] + 2 * (celsius[150] - celsius[150, -1])
    summary = summarise_run(runs.write_temperatures(tmp_path / "a.run", time_s, celsius))
    assert summary["max_flux_w_cm2"] > 250 and summary["chf_w_cm2"] == pytest.approx(180, abs=1)
    assert summary["chf_superheat_c"] == pytest.approx(45, abs=0.5)
    assert summary["chf_htc_kw_m2_k"] == pytest.approx(40, abs=0.5)


def test_stored_departure_is_used(tmp_path):
    summary = summarise_run(runs.write_load(tmp_path / "a.run", CRISIS_LOAD, departure_s=50.0))
    assert summary["chf_w_cm2"] == pytest.approx(90, abs=1.5)


def test_cooling_resumes_after_the_surface_rewets(tmp_path):
    time_s = np.arange(0, 200, 0.1)
    flux = np.interp(time_s, (0, 100, 105, 130, 140, 200), (0, 180, 60, 40, 100, 0))
    wall_c = np.interp(time_s, (0, 100, 105, 130, 140, 200), (100, 140, 190, 170, 120, 100))
    (analysis,) = analyze_runs([runs.write_load(tmp_path / "a.run", HeatLoadProfile(time_s, flux, wall_c))])
    indices = analysis.curve["time_s"].searchsorted([50, 120, 170])
    assert analysis.curve["branch"][indices].tolist() == ["heating", "post_chf", "cooling"]


@pytest.mark.parametrize(
    ("hold_s", "time_constant_s", "rate_hz", "noise_c"),
    [
        (25, 0.1, 10, 0.05),
        (60, 5, 5, 0.05),
        (120, 10, 5, 0.25),
        (60, 3, 1, 0.05),
        (600, 60, 0.2, 0.05),
        (1200, 40, 2, 0.1),
    ],
)
def test_every_plateau_is_found(hold_s, time_constant_s, rate_hz, noise_c, tmp_path):
    levels = [20, 50, 80, 110, 140, 150, 90, 0]
    load = runs.make_stepped_load(levels, hold_s, time_constant_s)
    plateaus = summarise_run(runs.write_load(tmp_path / "a.run", load, rate_hz, noise_c))["plateaus"]
    assert [plateau["flux_w_cm2"] for plateau in plateaus] == pytest.approx(levels[:-1], rel=0.01)
    assert [plateau["branch"] for plateau in plateaus] == ["heating"] * 6 + ["cooling"]
    assert all(0 < plateau["flux_sd_w_cm2"] < 1.5 for plateau in plateaus)


@pytest.mark.parametrize("duration_s", [200, 2000])
def test_ramp_has_no_plateau(duration_s, tmp_path):
    load = make_piecewise_load([(0, 0), (duration_s, 180)])
    assert summarise_run(runs.write_load(tmp_path / "a.run", load, 2))["plateaus"] == []


def test_constant_flux_with_a_rising_wall_is_no_plateau(tmp_path):
    time_s = np.arange(100.0)
    load = HeatLoadProfile(time_s, np.full(100, 150.0), 130 + 0.1 * time_s)
    assert summarise_run(runs.write_load(tmp_path / "a.run", load))["plateaus"] == []


@pytest.mark.parametrize(("rate_c_s", "is_transient"), [(0.2, False), (2, True), (-2, True)])
def test_transient_flag_matches_the_exact_solution(rate_c_s, is_transient, tmp_path):
    # A block that heats uniformly has a parabolic profile. The flux at its surface is 50 W/cm².
    time_s, depths_cm = np.arange(0, 20, 0.2), runs.RIG.compute_depths_mm() / 10
    celsius = 150 + rate_c_s * time_s[:, None] + (50 * depths_cm + 3.45 * rate_c_s * depths_cm**2 / 2) / 3.92
    rig = replace(runs.RIG, analysis=AnalysisSettings(heat_capacity_j_cm3_k=3.45))
    (analysis,) = analyze_runs([runs.write_temperatures(tmp_path / "a.run", time_s, celsius, rig)])
    curve = {name: values[5:-5] for name, values in analysis.curve.items()}
    assert curve["flux_w_cm2"] - curve["storage_w_cm2"] == pytest.approx(50, abs=0.3)
    assert (curve["transient"] == is_transient).all() and has_note(analysis.summary, "Transient") == is_transient


def test_noise_is_not_transient(tmp_path):
    load = make_piecewise_load([(0, 10), (300, 10)])
    assert summarise_run(runs.write_load(tmp_path / "a.run", load, 2, 0.3))["transient_fraction"] == 0


@pytest.mark.parametrize(("first_hit_s", "expected_s"), [(20, 20), (0.1, None)])
def test_onset_without_a_knee_comes_from_the_hit_rate(first_hit_s, expected_s, tmp_path):
    hit_s = np.union1d([5, 12], np.arange(first_hit_s, 100, 0.2))
    summary = summarise_run(runs.write_load(tmp_path / "a.run", CRISIS_LOAD, hit_s=hit_s))
    assert (summary["onset_time_s"], summary["onset_method"]) == (expected_s, expected_s and "hit_rate")


def test_nothing_is_assumed_and_a_given_rig_supplies_the_settings(tmp_path):
    path = runs.write_load(tmp_path / "a.run", CRISIS_LOAD, rig=SIMULATED_RIG)
    summary = summarise_run(path)
    assert summary["chf_superheat_c"] is summary["chf_htc_kw_m2_k"] is summary["chf_uncertainty_w_cm2"] is None
    assert has_note(summary, "--saturation-temperature") and has_note(summary, "position_uncertainty_mm")
    rig = Rig(analysis=AnalysisSettings(saturation_temperature_c=100, conductivity_uncertainty_w_m_k=3.92))
    summary = summarise_run(path, rig=rig, saturation_temperature_c=90)
    assert summary["chf_superheat_c"] == pytest.approx(summary["chf_wall_c"] - 90)
    assert summary["chf_uncertainty_w_cm2"] == pytest.approx(3.6, abs=0.2)
    assert has_note(summary, "Left out of the uncertainty, since not given: thermocouple_uncertainty_c, position")


def test_surface_position_can_be_added_but_geometry_cannot_be_changed(tmp_path):
    path = runs.write_load(tmp_path / "a.run", CRISIS_LOAD, rig=PAPER_RIG)
    summary = summarise_run(path)
    assert summary["chf_w_cm2"] == pytest.approx(180, abs=2) and summary["chf_wall_c"] is None
    assert has_note(summary, "surface_position_mm")
    assert summarise_run(path, rig=runs.RIG)["chf_superheat_c"] == pytest.approx(45, abs=1)
    with pytest.raises(UserError, match="Label it again"):
        summarise_run(path, rig=replace(runs.RIG, block=replace(runs.RIG.block, conductivity_w_m_k=200)))


def test_calibration_offsets_are_not_residuals(tmp_path):
    time_s, offsets_c = np.arange(0, 100, 0.5), [1.0, -1.0, 0.5, 0.0]
    celsius = CRISIS_LOAD.get_probe_temperatures_at(time_s) + offsets_c
    path = runs.write_temperatures(tmp_path / "a.run", time_s, celsius, notes={"offsets_c": offsets_c})
    assert summarise_run(path)["max_residual_c"] == 0


@pytest.mark.parametrize(("fault_s", "expected_status"), [(80, "unknown"), (130, "not_reached")])
def test_chf_is_unknown_if_thermocouples_fail_under_load(fault_s, expected_status, tmp_path):
    time_s = np.arange(0, 150, 0.5)
    celsius = make_piecewise_load([(0, 0), (100, 180), (120, 0), (150, 0)]).get_probe_temperatures_at(time_s)
    celsius[time_s > fault_s, -1] = np.nan
    summary = summarise_run(runs.write_temperatures(tmp_path / "a.run", time_s, celsius))
    assert summary["chf_status"] == expected_status
    assert has_note(summary, "no valid reading after 80.0 s") == (expected_status == "unknown")


@pytest.mark.parametrize("has_wall", [False, True])
def test_flux_column_gives_what_it_can(has_wall, tmp_path):
    table = np.c_[CRISIS_LOAD.time_s, CRISIS_LOAD.flux_w_cm2, CRISIS_LOAD.wall_c][::10, : 2 + has_wall]
    header = "time_s,heat_flux_W_cm2" + ",surface_temperature_C" * has_wall
    np.savetxt(tmp_path / "log.csv", table, "%.3f", ",", header=header, comments="")
    lab.import_run(tmp_path / "log.csv", tmp_path / "a.run", flux_column="heat_flux_W_cm2")
    summary = summarise_run(tmp_path / "a.run", rig=runs.RIG)
    assert summary["chf_status"] == ("reached" if has_wall else "unknown") and summary["max_flux_w_cm2"] == 180
    assert summary["chf_uncertainty_w_cm2"] is summary["transient_fraction"] is None
    assert has_note(summary, "only a heat flux") != has_wall


@pytest.mark.parametrize(("hit_count", "label_w_cm2"), [(0, np.nan), (1, 50), (200, 50), (200, np.nan)])
def test_run_without_a_log(hit_count, label_w_cm2, tmp_path):
    with create_run(tmp_path / "a.run", RunInfo(acquisition=runs.ACQUISITION, origin="imported")) as writer:
        for index in range(hit_count):
            writer.add_hit(Hit(index / 5, np.full(8, 100, np.int16), 1e-3), label_w_cm2)
    summary = summarise_run(tmp_path / "a.run")
    assert summary["chf_status"] == "unknown" and has_note(summary, "No reference") == np.isnan(label_w_cm2)
    assert len(summary["plateaus"]) == (hit_count == 200 and label_w_cm2 == 50)

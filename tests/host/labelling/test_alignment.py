import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge.errors import UserError
from edge.runs import Run
from edge.signal.batch import iter_batches
from edge.signal.hit import Hit
from host.labelling.activity import MAX_SPECTRA, Activity, ActivitySampler, read_activity
from host.labelling.alignment import check_clocks
from host.labelling.log import Log
from host.labelling.reference import Labels
from tests.support import lab_files as lab
from tests.support.lab_files import compute_known_flux, import_run

LONG_LOADS = {
    "varied": lambda t: compute_known_flux(t / 20),
    "ramp": lambda t: np.interp(t, [60, 2400], [0, 180]),
    "steps": lambda t: 30 * np.floor(np.clip(t, 0, 2399) / 400),
}


def make_flux_labels(time_s, flux):
    return Labels(Log(Path("log"), (), None, time_s, flux[:, None]), (), np.empty((len(flux), 0)), flux, flux * np.nan)


def make_activity(hit_s, rms_v):
    return Activity(hit_s, rms_v, np.empty(0), np.empty((0, 0)))


def check_long_run(flux_at, clock_offset_s, log_s=(-5, 2410), seed=0, offset_given=False):
    hits = lab.make_boiling_hits(flux_at, 2400, sample_count=4, rate_hz=2, seed=seed)
    time_s = np.arange(*log_s, 0.5)
    hit_s, rms = np.array([(t, np.abs(counts).mean()) for t, counts in hits]).T
    return check_clocks(
        make_activity(hit_s, rms), make_flux_labels(time_s, flux_at(time_s)), clock_offset_s, offset_given
    )


def test_dta_and_exports_give_the_known_flux_across_midnight(tmp_path):
    hits = lab.make_boiling_hits()
    log = lab.make_log_rows(lead_s=4.3)
    dta, lvm = lab.write_dta(tmp_path / "a.DTA", hits), lab.write_lvm(tmp_path / "t.lvm", *log)
    exports, csv = lab.write_exports(tmp_path / "w", hits), lab.write_csv(tmp_path / "t.csv", *log)
    _, time_s, dta_labels = import_run(dta, temperatures=lvm, rig="paper")
    _, _, export_labels = import_run(exports, temperatures=csv, rig="paper")
    np.testing.assert_allclose(dta_labels, compute_known_flux(time_s + 44e-6), atol=0.005)
    np.testing.assert_allclose(export_labels, dta_labels, atol=0.005)


def test_log_starting_after_midnight_labels_only_later_hits(tmp_path):
    log = lab.write_lvm(tmp_path / "t.lvm", *lab.make_log_rows(lead_s=-43))
    _, time_s, labels = import_run(
        lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits()), temperatures=log, rig="paper"
    )
    np.testing.assert_allclose(labels, np.where(time_s < 43, np.nan, compute_known_flux(time_s)), atol=0.005)


@pytest.mark.parametrize("clock_offset_s", [600, -3600, 86400, 45, -10])
def test_clock_mismatch_is_rejected_until_the_offset_is_given(tmp_path, clock_offset_s):
    start, *rows = lab.make_log_rows(lead_s=3)
    start += timedelta(seconds=clock_offset_s)
    dta, log = (
        lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits()),
        lab.write_lvm(tmp_path / "t.lvm", start, *rows),
    )
    with pytest.raises(UserError, match=f"(?s){lab.START}.*{start}.*--clock-offset") as error:
        import_run(dta, temperatures=log, rig="paper")
    assert float(re.search(r"best near (\S+) ± ", str(error.value))[1]) == pytest.approx(clock_offset_s, abs=2)
    _, time_s, labels = import_run(dta, temperatures=log, rig="paper", clock_offset=clock_offset_s)
    np.testing.assert_allclose(labels, compute_known_flux(time_s), atol=0.005)
    assert import_run(dta, temperatures=log, rig="paper", trust_clocks=True)[1].size == time_s.size


def test_a_log_with_no_start_needs_the_offset(tmp_path):
    _, time_s, _ = lab.make_log_rows()
    log, dta = tmp_path / "t.csv", lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits())
    np.savetxt(
        log, np.column_stack([time_s, compute_known_flux(time_s - 3)]), "%f", ",", header="Time,Heat Flux", comments=""
    )
    with pytest.raises(UserError, match=r"no start.*--clock-offset"):
        import_run(dta, temperatures=log)
    _, hit_s, labels = import_run(dta, temperatures=log, clock_offset=3)
    np.testing.assert_allclose(labels, compute_known_flux(hit_s), atol=0.005)


@pytest.mark.parametrize("load", LONG_LOADS)
def test_mismatch_is_detected_in_misaligned_overlapping_records(load):
    assert check_long_run(LONG_LOADS[load], 600).mismatch
    assert check_long_run(LONG_LOADS[load], -600).mismatch


@pytest.mark.parametrize("load", LONG_LOADS)
def test_aligned_records_give_no_mismatch(load):
    for log_s in ((-5, 2410), (200, 1900), (-5, 1200), (-5, 3100)):
        assert not check_long_run(LONG_LOADS[load], 0, log_s).mismatch


def test_a_varied_load_confirms_a_log_that_began_long_before():
    assert not check_long_run(LONG_LOADS["varied"], 0, (-900, 3000)).mismatch


@pytest.mark.parametrize("load", ["ramp", "steps"])
@pytest.mark.parametrize("log_s", [(700, 1900), (-900, 3000)])
def test_distant_start_under_rising_load_requires_clock_offset(load, log_s):
    cause, estimate, _ = check_long_run(LONG_LOADS[load], 0, log_s)
    assert "start minutes apart" in cause and estimate is None
    assert not check_long_run(LONG_LOADS[load], 0, log_s, offset_given=True).mismatch
    assert check_long_run(LONG_LOADS[load], log_s[0], (0, log_s[1] - log_s[0])).mismatch


def test_steady_boiling_in_a_long_log_requires_clock_offset(tmp_path):
    dta = lab.write_dta(tmp_path / "a.DTA", lab.make_boiling_hits(lambda t: np.full_like(t, 90)))
    rows = lab.make_log_rows(lead_s=3700, duration_s=8000, step_s=2, flux_at=lambda t: np.where(abs(t) < 500, 90, 150))
    log = lab.write_lvm(tmp_path / "t.lvm", *rows)
    with pytest.raises(UserError, match=r"(?s)minutes apart.*--clock-offset.*0 if they agree"):
        import_run(dta, temperatures=log, rig="paper")
    np.testing.assert_allclose(import_run(dta, temperatures=log, rig="paper", clock_offset=0)[2], 90, atol=0.005)


def test_one_hour_offset_is_detected_in_a_long_log():
    check = check_long_run(LONG_LOADS["varied"], 3600, (-20_000, 20_000))
    assert check.mismatch
    assert check.estimate.offset_s == pytest.approx(3600, abs=60)


@pytest.mark.parametrize("run", [416, 417])
def test_mismatch_in_measured_boiling_is_detected_only_for_large_offsets(shared_data, run):
    curves = pd.read_csv(shared_data / "boilinglab" / "curves.csv").query(f"test_id == 'Boiling-{run}'")
    band_power = pd.read_csv(shared_data / "boilinglab" / f"Boiling-{run}_ae_wfs_band_integrated_power.csv").to_numpy()
    labels = make_flux_labels(curves["time_s"].to_numpy(), curves["heat_flux_W_cm2"].to_numpy())
    mismatches = [
        bool(check_clocks(make_activity(band_power[:, 0], np.sqrt(band_power[:, 1])), labels, s).mismatch)
        for s in (0, 7, 600, -600, 3600)
    ]
    assert mismatches == [False, False, True, True, True]


def write_test(directory, clock_offset_s, flux_at=compute_known_flux, hits=None):
    """Write an AE record and a log whose clock is ahead by `clock_offset_s`, and return both paths."""
    start, *rows = lab.make_log_rows(flux_at=flux_at)
    dta = lab.write_dta(directory / "a.DTA", hits or lab.make_boiling_hits(flux_at, rate_hz=12))
    return dta, lab.write_lvm(directory / "t.lvm", start + timedelta(seconds=clock_offset_s), *rows)


@pytest.mark.parametrize("clock_offset_s", [10, -12.5, 600])
def test_auto_applies_the_estimate_and_stores_it(tmp_path, clock_offset_s):
    dta, log = write_test(tmp_path, clock_offset_s)
    with pytest.raises(UserError, match="--clock-offset auto"):
        import_run(dta, temperatures=log, rig="paper")
    info, time_s, labels = import_run(dta, temperatures=log, rig="paper", clock_offset="auto")
    error_s = info.notes["clock_offset_s"] - clock_offset_s
    assert info.notes["alignment"] == "estimated"
    assert abs(error_s) < min(2, info.notes["alignment_uncertainty_s"])
    np.testing.assert_allclose(labels[:-20], compute_known_flux(time_s[:-20] + error_s), atol=0.3)


def test_auto_corrects_a_run_that_was_imported_with_trusted_clocks(tmp_path):
    dta, log = write_test(tmp_path, 20)
    info, *_ = import_run(dta, tmp_path / "a.run", temperatures=log, rig="paper", trust_clocks=True)
    assert (info.notes["alignment"], info.notes["clock_offset_s"]) == ("trusted", 0)
    info, *_ = import_run(tmp_path / "a.run", rig="paper", clock_offset="auto")
    assert (info.notes["alignment"], info.notes["clock_offset_s"]) == ("estimated", pytest.approx(20, abs=2))


@pytest.mark.parametrize("clock_offset", [None, "auto"])
def test_steady_load_is_reported_and_stored_as_unverified(tmp_path, caplog, clock_offset):
    caplog.set_level("INFO")
    dta, log = write_test(tmp_path, 0, lambda t: np.full_like(t, 90))
    info, *_ = import_run(dta, temperatures=log, rig="paper", clock_offset=clock_offset)
    assert (info.notes["alignment"], info.notes["clock_offset_s"]) == ("unverified", 0)
    assert "unverified" in caplog.text


def test_auto_needs_start_times_or_a_load_that_shows_the_offset(tmp_path):
    dta, _ = write_test(tmp_path, 0, lambda t: np.full_like(t, 90))
    (log := tmp_path / "t.csv").write_text("Time,Heat Flux\n" + "".join(f"{t},90\n" for t in range(130)))
    with pytest.raises(UserError, match="cannot show the clock offset"):
        import_run(dta, temperatures=log, clock_offset="auto")


def test_spectrum_alone_verifies_or_refutes_the_clocks(tmp_path):
    rng, phase = np.random.default_rng(0), 2 * np.pi * np.arange(256) / 256
    hits = []
    for time_s in np.arange(0, 120, 0.25):
        angle = compute_known_flux(time_s) / 150 + rng.normal(0.2, 0.05)
        counts = 300 * (np.cos(angle) * np.sin(10 * phase) + np.sin(angle) * np.sin(60 * phase))
        hits.append((time_s, rng.normal(counts, 20).astype("<i2")))
    dta, log = write_test(tmp_path, 0, hits=hits)
    assert import_run(dta, temperatures=log, rig="paper")[0].notes["alignment"] == "verified"
    with pytest.raises(UserError, match="does not follow"):
        import_run(dta, temperatures=log, rig="paper", clock_offset=10)


def test_dense_hits_before_any_flux_are_refused_on_a_heat_up():
    def compute_flux(time_s):
        return 180 * (1 - np.exp(-(time_s - 15).clip(0) / 40))

    rng, time_s = np.random.default_rng(0), np.arange(0, 120, 0.1)
    rate_hz = np.where(compute_flux(time_s) < 25, 1, np.interp(compute_flux(time_s), (25, 130), (7, 16)))
    hit_s = np.repeat(time_s, rng.poisson(rate_hz / 10))
    activity, labels = make_activity(hit_s, np.ones(hit_s.size)), make_flux_labels(time_s, compute_flux(time_s))
    assert [bool(check_clocks(activity, labels, error_s).mismatch) for error_s in (0, 2, 15, 40)] == [0, 0, 1, 1]


def test_spectra_are_sampled_evenly_from_a_stream_and_from_a_run(tmp_path):
    hits, sampler = lab.make_boiling_hits(lambda t: np.full_like(t, 90), rate_hz=40), ActivitySampler()
    for batch in iter_batches((Hit(time_s, counts, lab.STEP_V) for time_s, counts in hits), hits[0][1].size):
        sampler.add_hits(batch)
    import_run(lab.write_dta(tmp_path / "a.DTA", hits), tmp_path / "a.run")
    with Run(tmp_path / "a.run") as run:
        activities = sampler.build_activity(), read_activity(run)
    np.testing.assert_allclose(activities[0].rms_v, activities[1].rms_v, rtol=1e-4)
    for activity in activities:
        assert MAX_SPECTRA / 2 <= len(activity.band_db) == activity.spectrum_s.size <= MAX_SPECTRA
        assert np.diff(activity.spectrum_s, prepend=0, append=120).max() < 0.5

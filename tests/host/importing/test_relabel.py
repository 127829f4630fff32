from datetime import timedelta

import msgspec
import numpy as np
import pytest

from edge.errors import UserError
from edge.rig import PAPER_RIG, ProbeSettings, Rig
from edge.runs import Run, RunInfo, TemperatureRow, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import Hit
from edge.simulation.load import make_piecewise_load
from edge.status import Event
from host.labelling.departure import get_departure_s
from tests.support import lab_files as lab
from tests.support.lab_files import compute_known_flux, import_run

HITS = lab.make_boiling_hits()


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.write_dta(tmp_path / "a.DTA", HITS)
    start, time_s, celsius = lab.make_log_rows()
    # Without noise, the final constant load would be a logger that repeats one row.
    lab.write_lvm(tmp_path / "t.lvm", start, time_s, np.random.default_rng(0).normal(celsius, 0.001))
    return tmp_path


def test_run_without_temperatures_cannot_be_relabelled_from_a_rig(directory):
    _, _, labels = import_run(directory / "a.DTA", directory / "unlabelled.run")
    assert np.isnan(labels).all()
    with pytest.raises(UserError, match="no temperatures"):
        import_run(directory / "unlabelled.run", rig="paper")


def test_a_run_is_labelled_again_with_another_log_rig_or_clock(directory):
    original_info, time_s, _ = import_run(directory / "a.DTA", directory / "unlabelled.run")
    original_hashes = lab.hash_files(directory)
    _, _, labels = import_run(
        directory / "unlabelled.run",
        directory / "offset.run",
        temperatures=directory / "t.lvm",
        rig="paper",
        clock_offset=2,
    )
    np.testing.assert_allclose(labels, compute_known_flux(time_s + 2), atol=0.3)

    probes = "".join(f"[[probes]]\nposition_mm = {z}\n" for z in lab.POSITIONS_MM[::-1])
    (directory / "rig.toml").write_text(f"[block]\nconductivity_w_m_k = 196\n{probes}")
    info, _, labels = import_run(directory / "offset.run", rig="rig.toml", clock_offset=0, gain_db=60)
    np.testing.assert_allclose(labels, compute_known_flux(time_s) / 2, atol=0.15)
    assert (info.id, info.acquisition.gain_db, info.acquisition.threshold_db) == (original_info.id, 60, 25)
    assert original_hashes.items() <= lab.hash_files(directory).items()


def test_a_pi_run_keeps_its_offsets_origin_and_events(directory):
    offsets_c, names = [0.9, -0.4, 0.3, -1.1], ("p1", "p2", "p3", "p4")
    wired_probes = [
        ProbeSettings(position_mm=z, address=0x28, select=index) for index, z in enumerate(PAPER_RIG.positions_mm)
    ]
    info = RunInfo(
        acquisition=Acquisition(sample_rate_hz=1e6, samples_per_hit=2),
        origin="recorded",
        rig=msgspec.to_builtins(Rig(block=PAPER_RIG.block, probes=tuple(wired_probes))),
        temperature_columns=names,
        probe_columns=names,
        notes={"offsets_c": offsets_c},
    )
    celsius = lab.compute_temperatures([9.0])[0, :4] + offsets_c  # too low a load to show the probes' order
    with create_run(directory / "pi.run", info) as writer:
        writer.add_hit(Hit(0.5, np.int16([1, 2]), 1.0), waveform=False)
        writer.add_temperatures(TemperatureRow(t, celsius, 0, 0, b"frames") for t in (0, 1))
        writer.add_event(Event(0.2, "mark", "heater on"))
    probes = "".join(
        f"[[probes]]\nposition_mm = {p.position_mm}\naddress = 40\nselect = {p.select}\n" for p in wired_probes[::-1]
    )
    (directory / "rig.toml").write_text(f"[block]\nconductivity_w_m_k = 392\n{probes}")

    relabelled_info, _, labels = import_run(directory / "pi.run", directory / "relabelled.run", rig="rig.toml")
    assert labels == pytest.approx([9])
    assert (relabelled_info.id, relabelled_info.origin) == (info.id, "recorded")
    with Run(directory / "relabelled.run") as run:
        assert run.get_offsets_c() == dict(zip(names, offsets_c, strict=True))
        assert run.events()[0].text == "heater on"
        assert next(run.query("SELECT frames FROM temperatures")) == (b"frames",)
        np.testing.assert_array_equal(run.temperatures().celsius[0], celsius)


def test_a_stored_run_with_repeated_column_names_is_labelled_again(directory):
    info = RunInfo(
        acquisition=Acquisition(sample_rate_hz=1e6, samples_per_hit=2),
        origin="imported",
        temperature_columns=("degC",) * 4,
        probe_columns=("degC",) * 4,
    )
    with create_run(directory / "old.run", info) as writer:
        writer.add_hit(Hit(0.5, np.int16([1, 2]), 1.0))
        writer.add_temperatures(TemperatureRow(t, lab.compute_temperatures([90])[0, 3::-1], 0, 0) for t in (0, 1, 2))
    info, _, labels = import_run(directory / "old.run", rig="paper")
    assert labels == pytest.approx([90])
    assert len(set(info.probe_columns)) == 4


def test_departure_is_stored_on_the_run_clock_unless_chf_time_is_given(directory):
    load = make_piecewise_load([(0, 0), (8, 0), (40, 110), (70, 180)], crisis=True)
    time_s = np.arange(0, 84, 0.1)
    start = lab.START - timedelta(seconds=4)
    lab.write_lvm(directory / "c.lvm", start, time_s, load.get_probe_temperatures_at(time_s - 4), lab.NAMES[:4])
    dta = lab.write_dta(directory / "c.DTA", [hit for hit in HITS if hit[0] < 75])
    info, *_ = import_run(dta, directory / "found.run", temperatures=directory / "c.lvm", rig="paper")
    assert info.departure_s == pytest.approx(70, abs=1)
    assert import_run(directory / "found.run", rig="paper", clock_offset=2)[0].departure_s == info.departure_s - 2
    assert import_run(directory / "found.run", temperatures=directory / "t.lvm", rig="paper")[0].departure_s is None

    assert import_run(directory / "found.run", directory / "given.run", chf_time=65)[0].departure_s == 65
    assert import_run(directory / "given.run", rig="paper")[0].departure_s == 65
    with Run(directory / "given.run") as run:
        assert get_departure_s(run) == 65
    for chf_time in (500, -50, float("nan")):
        with pytest.raises(UserError, match="outside the run"):
            import_run(directory / "found.run", chf_time=chf_time)

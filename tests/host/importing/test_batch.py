import shutil
import signal
from datetime import timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from edge.errors import UserError
from edge.runs import Run
from host.cli import main
from host.importing.archive import Archive
from host.importing.batch import import_archive
from host.importing.importer import build_read_options
from host.importing.options import ImportOptions
from tests.support import lab_files as lab

HITS = [lab.make_boiling_hits(rate_hz=2, seed=seed) for seed in range(4)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "archive").mkdir()


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


def write_ae(path, number, hour=None, **options):
    """Write the hits of test `number`, which starts `hour` (default: `number`) hours after lab.START."""
    path.parent.mkdir(parents=True, exist_ok=True)
    start = lab.START + timedelta(hours=number if hour is None else hour)
    write_hits = lab.write_dta if path.suffix else lab.write_exports
    return write_hits(path, options.pop("hits", HITS[number]), start=start, **options)


def write_log(path, hour):
    path.parent.mkdir(parents=True, exist_ok=True)
    start, *rows = lab.make_log_rows(lead_s=3, duration_s=123, step_s=0.5)
    return (lab.write_csv if path.suffix == ".csv" else lab.write_lvm)(path, start + timedelta(hours=hour), *rows)


def run_batch(archive, **options):
    options = ImportOptions(**{"temperatures": archive, "rig": "paper", **options})
    return {result.name: result for result in import_archive(archive, archive.parent / "runs", options)}


def get_pairs(results):
    return {name: (result.log_name, result.outcome) for name, result in results.items()}


def test_mixed_archive_is_paired_by_name_or_time(archive):
    write_ae(archive / "Run_0.DTA", 0, hits=HITS[0][:50])
    write_ae(archive / "Run_0__2.DTA", 0, hits=HITS[0][50:], continuation=True)
    write_log(archive / "run_0.lvm", 0)
    (archive / "run_0.txt").write_text("The surface was polished.\n")
    write_ae(archive / "march" / "run_1.DTA", 1)
    write_log(archive / "logger" / "LOG0007.csv", 1)
    write_ae(archive / "waveforms", 2, stem="run_2")
    write_log(archive / "run_2.lvm", 2)
    results = run_batch(archive)
    assert get_pairs(results) == {
        "Run_0": ("run_0.lvm", "imported"),
        "run_1": ("LOG0007.csv", "imported"),
        "run_2": ("run_2.lvm", "imported"),
    }
    for number, result in enumerate(results.values()):
        with Run(result.run_path) as run:
            assert result.hit_count == len(HITS[number])
            np.testing.assert_allclose(run.reference(), lab.compute_known_flux(run.columns("time_s")[0]), atol=0.5)


def test_repeated_names_are_paired_within_their_directories(archive, tmp_path):
    for number, year in enumerate(("2023", "2024")):
        write_ae(archive / year / "run.DTA", number)
    write_log(tmp_path / "logs" / "2024" / "run.lvm", 1)
    assert get_pairs(run_batch(archive, temperatures=tmp_path / "logs", trust_clocks=True)) == {
        "2023-run": (None, "failed"),
        "2024-run": ("run.lvm", "imported"),
    }


def test_copies_and_other_formats_of_a_test_are_skipped(archive):
    source = write_ae(archive / "a.DTA", 0)
    write_log(archive / "a.lvm", 0)
    shutil.copy(source, archive / "a_copy.DTA")
    write_ae(archive / "exports", 0, stem="a", hits=HITS[0][:3])
    (archive / "a.wfs").write_bytes(b"stream")
    results = import_archive(archive, archive / "runs", ImportOptions(temperatures=archive, rig="paper"))
    assert [result.outcome for result in results] == ["imported", "skipped", "skipped", "skipped"]


@pytest.mark.parametrize(
    ("ae_names", "log_names", "expected_text"),
    [
        (["a"], ["x.lvm", "y.lvm"], "Several logs match"),
        (["a"], ["a.lvm", "a.csv"], "Several logs match"),
        (["a", "b"], ["x.lvm"], "recorded at the same time"),
        (["a"], [], "No log has its name"),
    ],
)
def test_ambiguous_pairs_fail(archive, ae_names, log_names, expected_text):
    for number, name in enumerate(ae_names):
        write_ae(archive / f"{name}.DTA", number, hour=0)
    for name in log_names:
        write_log(archive / name, 0)
    assert [expected_text in result.message for result in run_batch(archive).values()] == [True] * len(ae_names)


def test_log_that_is_named_for_another_test_is_not_paired_by_time(archive):
    for number, name in enumerate("ab"):
        write_ae(archive / f"{name}.DTA", number, hour=0)
    write_log(archive / "a.lvm", 0)
    assert get_pairs(run_batch(archive)) == {"a": ("a.lvm", "imported"), "b": (None, "failed")}


def test_fast_log_is_not_also_an_ae_source(archive):
    write_ae(archive / "a.DTA", 0)
    start, time_s, values = lab.make_log_rows(duration_s=1, step_s=0.002)
    log_path = lab.write_lvm(archive / "b.lvm", start, time_s, values[:, :1], ["ai0"], "Volts")
    read_options = build_read_options(ImportOptions())
    contents = Archive(archive, archive, read_options)
    assert ([record.name for record in contents.records], contents.log_paths) == (["a"], [log_path])
    assert [record.name for record in Archive(archive, archive / "logs", read_options).records] == ["a", "b"]


def test_failure_does_not_stop_other_tests_and_second_call_imports_the_rest(archive, tmp_path, monkeypatch):
    for number, name in enumerate("ab"):
        write_ae(archive / f"{name}.DTA", number)
        write_log(archive / f"{name}.lvm", number)
    (archive / "a.DTA").write_bytes(b"")
    arguments = "import archive --temperatures archive --rig paper -o runs"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    rows = [line.split() for line in result.stdout.splitlines()]
    assert (result.exit_code, rows[1][-1], rows[2][:3]) == (1, "failed", ["b", "b.lvm", str(len(HITS[1]))])
    assert "a.DTA is empty" in result.stderr
    write_ae(archive / "a.DTA", 0)
    (tmp_path / "runs" / "b.run").rename(tmp_path / "runs" / "renamed.run")
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "1 imported, 1 already imported")
    monkeypatch.delattr(Archive, "open_record")  # a finished test's hits are not read
    assert {result.outcome for result in run_batch(archive).values()} == {"already imported"}


@pytest.mark.parametrize("existing", ["text", "another test", "truncated", "unlabelled", "same test"])
def test_only_a_labelled_run_of_the_same_hits_counts_as_finished(archive, tmp_path, existing):
    source, log_path = write_ae(archive / "a.DTA", 0), write_log(archive / "a.lvm", 0)
    run_path = tmp_path / "runs" / "a.run"
    if existing in ("another test", "truncated"):
        source = write_ae(tmp_path / "a.DTA", 0, hits=HITS[0][:-1] if existing == "truncated" else HITS[1])
    lab.import_run(source, run_path, **({} if existing == "unlabelled" else {"temperatures": log_path, "rig": "paper"}))
    if existing == "text":
        run_path.write_text("notes")
    content = run_path.read_bytes()
    assert run_batch(archive)["a"].outcome == ("already imported" if existing == "same test" else "failed")
    assert run_path.read_bytes() == content


def test_run_from_another_rig_geometry_is_not_finished(archive, tmp_path):
    write_ae(archive / "a.DTA", 0)
    write_log(archive / "a.lvm", 0)
    run_batch(archive)
    probes = "".join(f"[[probes]]\nposition_mm = {position}\n" for position in lab.POSITIONS_MM)
    (tmp_path / "rig.toml").write_text(f"[block]\nconductivity_w_m_k = 200\nsurface_position_mm = 13\n{probes}")
    assert "another block geometry" in run_batch(archive, rig="rig.toml")["a"].message


def test_options_of_one_test_need_its_name(archive):
    for number, name in enumerate("ab"):
        write_ae(archive / f"{name}.DTA", number)
        write_log(archive / f"{name}.lvm", number)
    for options in ({"chf_time": 70.0}, {"start": "2024-03-05 23:59:20"}):
        with pytest.raises(UserError, match="belongs to one test"):
            run_batch(archive, **options)
    assert [result.departure_s for result in run_batch(archive, test="b", chf_time=70.0).values()] == [70]

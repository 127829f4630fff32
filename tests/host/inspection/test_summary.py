import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from host.importing.options import ImportOptions
from host.inspection.summary import format_summary, summarise_path
from tests.support import lab_files as lab
from tests.support.sample_run import HITS, NAMES, write_labelled_run

HOST_MODULES = ["charset_normalizer", "pyarrow", "dateutil", "nptdms", "matplotlib", "soundfile", "tensorflow"]


@pytest.fixture
def run(tmp_path):
    return write_labelled_run(tmp_path)


def test_run_and_source_have_the_same_summary(run):
    expected = {
        "hits": len(HITS),
        "channels": [1],
        "sample_rate_hz": 1e6,
        "samples_per_hit": 64,
        "first_hit_s": pytest.approx(HITS[0][0]),
        "peak_v": max(np.abs(counts).max() for _, counts in HITS) * lab.STEP_V,
        "start": "2024-03-05T23:59:20",
    }
    for path in (run, run.with_suffix(".DTA")):
        summary = summarise_path(path, ImportOptions())
        assert {key: summary[key] for key in expected} == expected


def test_a_log_gives_rows_columns_and_start(run):
    summary = summarise_path(run.with_name("t.lvm"), ImportOptions())
    assert (summary["rows"], summary["columns"], summary["start"]) == (1100, NAMES, "2024-03-05T23:59:16.750000")


def test_control_characters_are_escaped():
    text = format_summary({"source": "a\x1b[2Jb", "values": [{"column": "\x07"}]})
    assert "\x1b" not in text and "\x07" not in text and r"a\x1b[2Jb" in text


@pytest.mark.parametrize("kind", ["model", "folder of runs"])
def test_model_and_run_directory_are_inspected_without_the_host_extra(run, kind):
    run.with_suffix(".DTA").unlink()
    path = Path(__file__).parents[2] / "fixtures" / "format-1.model" if kind == "model" else run.parent
    script = f"import sys; sys.modules.update(dict.fromkeys({HOST_MODULES})); from host.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "inspect", path], capture_output=True, text=True)
    assert result.stdout.splitlines()[0].split(maxsplit=1) == ["kind", kind], result.stderr


def inspect_without_host_extra(path):
    script = f"import sys; sys.modules.update(dict.fromkeys({HOST_MODULES})); from host.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, "inspect", path, "--json"], capture_output=True, text=True)


def test_run_is_inspected_without_the_host_extra(run):
    assert json.loads(inspect_without_host_extra(run).stdout)["hits"] == len(HITS)


def test_log_requires_the_host_extra(run):
    stderr = inspect_without_host_extra(run.with_name("t.lvm")).stderr
    assert "[host]" in stderr and "Traceback" not in stderr


def test_directory_summary_prefers_ae_files_then_runs_then_logs(run):
    assert summarise_path(run.parent, ImportOptions())["tests"] == ["a"]
    run.with_suffix(".DTA").unlink()
    assert [entry["run"] for entry in summarise_path(run.parent, ImportOptions())["runs"]] == ["a.run"]
    run.unlink()
    assert summarise_path(run.parent, ImportOptions())["files"] == [{"file": "t.lvm", "kind": "LabVIEW .lvm file"}]


def test_run_listing_rounds_the_flux_range(run):
    run.with_suffix(".DTA").unlink()
    summary = summarise_path(run.parent, ImportOptions())
    min_flux, max_flux = summary["runs"][0]["reference_range_w_cm2"]
    assert f" {min_flux:.1f} to {max_flux:.1f} " in format_summary(summary)


def test_archive_without_top_level_files_lists_its_subdirectories(tmp_path):
    (tmp_path / "2024").mkdir()
    lab.write_dta(tmp_path / "2024" / "a.DTA", HITS)
    assert summarise_path(tmp_path, ImportOptions())["files"] == [{"file": "2024", "kind": "folder"}]


def test_subdirectories_that_are_not_summarised_are_named(tmp_path, caplog):
    (tmp_path / "2024").mkdir()
    for path in (tmp_path / "a.DTA", tmp_path / "2024" / "b.DTA"):
        lab.write_dta(path, HITS)
    with caplog.at_level("INFO"):
        assert summarise_path(tmp_path, ImportOptions())["tests"] == ["a"]
    assert "Subdirectories are not read: 2024." in caplog.text

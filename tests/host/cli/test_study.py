import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from edge.runs import Run
from host.cli import main
from host.cli.study import compare
from host.study import job, workers
from tests.support.tone_runs import write_tone_runs


def parse_run_lists(command_line):
    params = compare.make_context("compare", command_line.split()).params
    return [" ".join(map(str, params[name])) for name in ("run_paths", "test_paths", "hydrophone_paths")]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("a b --test c d", ["a b", "c d", ""]),
        ("a --test=c d --hydrophone e f --seed 1", ["a", "c d", "e f"]),
        ("a --hydrophone e f --test c --test d", ["a", "c d", "e f"]),
        ("a --window 5 b --only gp ridge --test c d -o out", ["a b", "c d", ""]),
        ("--test c d --full a b", ["a b", "c d", ""]),
        ("--test c d -- a b", ["a b", "c d", ""]),
    ],
)
def test_list_option_consumes_arguments_up_to_the_next_option(command_line, expected):
    assert parse_run_lists(command_line) == expected


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("a --test c --seed 1 d", "The argument d is ambiguous"),
        ("a --test c -oout d", "The argument d is ambiguous"),
        ("a --test c --full d", "The argument d is ambiguous"),
        ("a --test c -- d", "The argument d is ambiguous"),
        ("a --test --window 5", "at least one value after --test"),
        ("--test c d", "Missing argument"),
        ("a b", "Missing option '--test'"),
        ("a --test c --jobs 2 --cluster x", "one of the two"),
    ],
)
def test_ambiguous_or_incomplete_command_is_rejected(command_line, message):
    result = CliRunner().invoke(main, ["compare", *command_line.split()])
    assert result.exit_code == 2 and message in result.stderr


def test_help_loads_no_numerical_library():
    code = "import sys, host.cli; print(*{'sklearn', 'joblib', 'tensorflow', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.fixture(scope="module")
def tone_runs(tmp_path_factory):
    return write_tone_runs(tmp_path_factory.mktemp("tones"))


@pytest.fixture
def run_compare(tone_runs, tmp_path):
    def invoke_compare(
        *extra_args,
        training_paths=tone_runs.ae_paths[:3],
        test_paths=tone_runs.ae_paths[3:],
        model_names=("ridge",),
        exit_code=0,
    ):
        args = [*training_paths, "--test", *test_paths, "--window", 3, "--jobs", 1, "-o", tmp_path / "out"]
        args += ["--only", *model_names, *extra_args]
        result = CliRunner().invoke(main, ["compare", *map(str, args)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_compare


def read_csv_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_training_run_is_rejected_as_a_test_run(run_compare, tone_runs, tmp_path):
    assert (
        "is also a training run"
        in run_compare(test_paths=[tone_runs.ae_paths[3], tone_runs.ae_paths[0]], exit_code=1).stderr
    )
    assert not (tmp_path / "out").exists()


def test_renamed_training_run_is_rejected_as_a_test_run(run_compare, tone_runs, tmp_path):
    copy_path = shutil.copy(tone_runs.ae_paths[1], tmp_path / "copy.run")
    assert "holds the same hits" in run_compare(test_paths=[copy_path], exit_code=1).stderr
    assert not (tmp_path / "out").exists()


def test_window_longer_than_the_test_runs_is_rejected(run_compare, tmp_path):
    assert "no labelled window of 90 hits" in run_compare("--window", 90, exit_code=1).stderr
    assert not (tmp_path / "out").exists()


def test_too_many_hits_are_rejected(run_compare, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MAX_HITS", 300)
    assert "hold 320 hits" in run_compare(exit_code=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["results.csv", "component.csv", "report.html"])
def test_unrelated_file_is_not_overwritten(run_compare, tmp_path, name):
    existing_path = tmp_path / "out" / name
    existing_path.parent.mkdir()
    existing_path.write_text("user data")
    assert "will not be overwritten" in run_compare(exit_code=1).stderr
    assert list(existing_path.parent.iterdir()) == [existing_path] and existing_path.read_text() == "user data"


def test_every_row_is_scored_on_the_hits_that_all_predict(run_compare, tone_runs, tmp_path):
    run_compare()
    with Run(tone_runs.ae_paths[3]) as run:
        labels = run.reference()
    rows = read_csv_rows(tmp_path / "out" / "results.csv")
    assert [(row["window"], row["scored_hits"]) for row in rows] == [("1", "78"), ("3", "78")]
    (cache_path,) = (tmp_path / "out" / "cells").glob("*-ridge-1-*")
    error = np.load(cache_path)["predicted"] - labels
    assert float(rows[0]["mse"]) == pytest.approx(np.mean(error[2:] ** 2), rel=1e-5)


def test_hydrophone_with_a_clock_offset_is_scored_at_the_ae_hits(run_compare, tone_runs, tmp_path):
    run_compare("--hydrophone", *reversed(tone_runs.hydrophone_paths), model_names=("ridge", "gp"))
    rows = read_csv_rows(tmp_path / "out" / "results.csv")
    assert len({row["scored_hits"] for row in rows}) == 1
    hydrophone_r2 = {row["input"]: float(row["r2"]) for row in rows if row["sensor"] == "hydrophone"}
    assert hydrophone_r2["long spectrum"] > 0.98 and hydrophone_r2["bands"] > 0.8


def test_first_component_of_each_sensor_correlates_with_flux(run_compare, tone_runs, tmp_path):
    run_compare("--hydrophone", *tone_runs.hydrophone_paths)
    points = read_csv_rows(tmp_path / "out" / "component.csv")
    for sensor in ("AE", "hydrophone"):
        pairs = [
            (float(point["reference_w_cm2"]), float(point["first_component"]))
            for point in points
            if point["sensor"] == sensor
        ]
        assert np.corrcoef(np.transpose(pairs))[0, 1] > 0.99


def test_output_states_the_gaussian_process_limit(run_compare):
    assert "at most 1,000 evenly spaced windows" in run_compare("--window", 1, model_names=("gp",)).stdout


def test_imported_runs_are_not_reported_as_simulated(run_compare, tone_runs):
    assert "simulated" not in run_compare("--hydrophone", *tone_runs.hydrophone_paths).stdout


@pytest.fixture
def trained_windows(monkeypatch):
    """The window length of each experiment that has been trained."""
    windows, run_experiment = [], workers.run_experiment

    def record_experiment(experiment, *args):
        windows.append(experiment.window)
        return run_experiment(experiment, *args)

    monkeypatch.setattr(workers, "run_experiment", record_experiment)
    return windows


def test_interrupted_study_resumes(run_compare, trained_windows, monkeypatch):
    run_experiment = workers.run_experiment

    def interrupt_second_experiment(*args):
        result = run_experiment(*args)
        if len(trained_windows) == 2:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(workers, "run_experiment", interrupt_second_experiment)
    run_compare(exit_code=1)
    run_compare()
    assert trained_windows == [3, 1, 1]


def test_repeated_study_is_read_from_the_cache(run_compare, trained_windows):
    assert run_compare().stdout == run_compare().stdout and trained_windows == [3, 1]


def test_truncated_cache_file_is_recomputed(run_compare, trained_windows, tmp_path):
    run_compare()
    (cache_path,) = (tmp_path / "out" / "cells").glob("*-ridge-3-*")
    cache_path.write_bytes(cache_path.read_bytes()[:200])
    run_compare()
    assert trained_windows == [3, 1, 3]


def test_other_runs_are_not_read_from_the_cache(run_compare, tone_runs, trained_windows):
    run_compare()
    run_compare(training_paths=tone_runs.ae_paths[:2], test_paths=tone_runs.ae_paths[2:])
    assert trained_windows == [3, 1, 3, 1]


def test_another_seed_is_not_read_from_the_cache(run_compare, trained_windows):
    run_compare()
    run_compare("--seed", 1)
    assert trained_windows == [3, 1, 3, 1]


def test_run_name_is_escaped_in_the_report(run_compare, tone_runs, tmp_path):
    run_compare(test_paths=[shutil.copy(tone_runs.ae_paths[3], tmp_path / "<b>$x^$.run")])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;$x^$.run" in page and "<b>" not in page

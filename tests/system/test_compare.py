"""End-to-end tests of `compare`: in worker processes, on a Dask cluster, and on real waveforms."""

import csv
import json
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from distributed import LocalCluster

from edge.simulation.hydrophone import simulate_hydrophone
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import simulate_run

DOC_PATH = Path(__file__).parents[2] / "docs" / "comparing.md"
QUICK_OPTIONS = ("--window", 3, "--steps", 150, "--max-frequency", 30_000)


def read_results(directory):
    with (directory / "results.csv").open() as file:
        return {"{sensor} {input} {model} {window}".format(**row): row for row in csv.DictReader(file)}


def start_local_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, memory_limit=0
    )


@pytest.fixture(scope="module")
def lab_directory(tmp_path_factory):
    """The directories of the documented example, with short runs."""
    lab_directory = tmp_path_factory.mktemp("lab")
    for seed, directory in enumerate(["train"] * 3 + ["test"]):
        load, path = (
            make_piecewise_load([(0, 40 + 10 * seed), (12, 185 - 10 * seed)]),
            lab_directory / directory / f"{seed}.run",
        )
        simulate_run(path, load, seed)
        simulate_hydrophone(lab_directory / directory / "hydrophone" / path.name, path, load, seed)
    return lab_directory


@pytest.fixture(scope="module")
def study(lab_directory, hit2flux):
    command = re.search(r"^hit2flux (compare .*)", DOC_PATH.read_text(encoding="utf-8"), re.MULTILINE)[1]
    return hit2flux(*shlex.split(command), *QUICK_OPTIONS, "--jobs", 2, cwd=lab_directory, timeout=1500)


def test_documented_study_scores_every_experiment_on_the_same_hits(lab_directory, study):
    rows = read_results(lab_directory / "hit2flux-study")
    assert len(rows) == 4 * 5 * 2 + 2 + 1 + 3
    assert len({row["scored_hits"] for row in rows.values()}) == 1
    assert all(float(row[name]) > 0 for row in rows.values() for name in ("mse", "size_bytes", "hit_us"))


def test_output_states_the_data_origin_and_the_limits(study):
    assert "simulated data" in study.stdout and "1/32 of its full width" in study.stdout


def test_workers_log_no_warnings_or_epochs(study):
    assert "Warning" not in study.stderr and "Epoch" not in study.stderr


def test_report_embeds_its_figures(lab_directory, study):
    page = (lab_directory / "hit2flux-study" / "report.html").read_text(encoding="utf-8")
    assert [source[:10] for source in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:image"] * 3


def test_edge_row_equals_the_scores_of_train_and_evaluate(lab_directory, study, hit2flux, tmp_path):
    shutil.copytree(lab_directory / "hit2flux-study" / "cells", tmp_path / "cells")
    cached_result = hit2flux(
        "compare", "train", "--test", "test", *QUICK_OPTIONS, "--only", "edge", "-o", tmp_path, cwd=lab_directory
    )
    assert "cells: 1 of 1." in cached_result.stderr
    hit2flux("train", lab_directory / "train", "-o", tmp_path / "edge.model", *QUICK_OPTIONS)
    scores = json.loads(hit2flux("evaluate", tmp_path / "edge.model", lab_directory / "test", "--json").stdout)
    row = read_results(tmp_path)["AE bands edge 3"]
    assert (int(row["scored_hits"]), float(row["mse"])) == (scores["scored"], pytest.approx(scores["mse"], rel=1e-3))


def test_a_cluster_gives_the_same_scores(lab_directory, study, hit2flux, tmp_path):
    command = (
        "compare",
        "train",
        "--test",
        "test",
        "--hydrophone",
        "train/hydrophone",
        "test/hydrophone",
        *QUICK_OPTIONS,
    )
    with start_local_cluster(worker_count=1) as cluster, cluster.get_client() as client:
        address = cluster.scheduler_address
        hit2flux(*command, "--only", "mlp", "gp", "-o", tmp_path, "--cluster", address, cwd=lab_directory, timeout=900)
        assert all(client.run(lambda: "host.study.networks" in __import__("sys").modules).values())
    local_rows, cluster_rows = read_results(lab_directory / "hit2flux-study"), read_results(tmp_path)
    assert len(cluster_rows) == 17
    for name, row in cluster_rows.items():
        assert float(row["mse"]) == pytest.approx(float(local_rows[name]["mse"]), rel=0.01), name


@pytest.fixture
def get_cluster_error(lab_directory, hit2flux, tmp_path):
    command = (
        "compare",
        lab_directory / "train",
        "--test",
        lab_directory / "test",
        "--only",
        "ridge",
        "-o",
        tmp_path,
        "--cluster",
    )
    return lambda address: hit2flux(*command, address, ok=False).stderr


def test_unreachable_scheduler_is_reported(get_cluster_error):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        assert "No Dask scheduler" in get_cluster_error(f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}")


def test_cluster_without_workers_is_reported(get_cluster_error):
    with start_local_cluster(worker_count=0) as cluster:
        assert "has no workers" in get_cluster_error(cluster.scheduler_address)


def test_study_of_real_pencil_breaks_has_r2_above_0_8(shared_data, hit2flux, tmp_path):
    for part in ("train", "test"):
        hit2flux("import", shared_data / "pencil-breaks" / part, "-o", tmp_path / part, "--sample-rate", 1e7)
    flags = ("--window", 5, "--max-frequency", 1e6, "--only", "ridge", "forest", "gp")
    hit2flux("compare", "train", "--test", "test", *flags, cwd=tmp_path)
    rows = read_results(tmp_path / "hit2flux-study")
    assert float(rows["AE bands ridge 5"]["r2"]) > 0.8 and float(rows["AE spectrum forest 5"]["r2"]) > 0.8
    assert {row["simulated"] for row in rows.values()} == {"False"}

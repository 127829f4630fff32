import csv
import json

import numpy as np
import pytest

from edge.runs import Run, RunInfo, create_run
from edge.signal.acquisition import Acquisition
from edge.signal.hit import Hit


def test_replay_prints_a_row_for_every_hit(hit2flux_edge, model_path, simulated_runs):
    header, *rows = csv.reader(hit2flux_edge("replay", model_path, simulated_runs[3]).stdout.splitlines())
    assert header == ["time_s", "flux_w_cm2", "low_w_cm2", "high_w_cm2", "reference_w_cm2", "state", "chf_risk"]
    with Run(simulated_runs[3]) as run:
        np.testing.assert_allclose([float(row[0]) for row in rows], run.columns("time_s")[0], atol=1e-6)
        np.testing.assert_allclose([float(row[4]) for row in rows], run.reference(), atol=1e-3)
    assert {(*row[1:4], row[5]) for row in rows[:24]} == {("", "", "", "warming_up")}
    flux, reference = np.array([(row[1], row[4]) for row in rows[24:]], float).T
    assert np.mean((flux - reference) ** 2) < 0.15 * reference.var()


@pytest.mark.parametrize(
    ("model", "run", "message"),
    [
        ("missing", "run", "There is no model"),
        ("empty", "run", "not a Hit2Flux model"),
        ("run", "run", "not a Hit2Flux model"),
        ("truncated model", "run", "damaged or truncated"),
        ("model", "missing", "There is no run"),
        ("model", "empty", "not a Hit2Flux run"),
        ("model", "model", "not a Hit2Flux run"),
        ("model", "truncated run", "damaged or truncated"),
        ("model", "short hits", "the hits are too short"),
    ],
)
def test_invalid_input_gives_one_message_and_no_rows(
    hit2flux_edge, model_path, simulated_runs, tmp_path, model, run, message
):
    for name, path in (("model", model_path), ("run", simulated_runs[3])):
        (tmp_path / name).write_bytes(content := path.read_bytes())
        (tmp_path / f"truncated {name}").write_bytes(content[: len(content) // 2])
    (tmp_path / "empty").touch()
    info = RunInfo(acquisition=Acquisition(sample_rate_hz=1e6, samples_per_hit=64, gain_db=40), origin="imported")
    with create_run(tmp_path / "short hits", info) as writer:
        writer.add_hit(Hit(time_s=0.0, waveform=np.ones(64, np.int16), volts_per_count=1e-3))
    result = hit2flux_edge("replay", model, run, ok=False, cwd=tmp_path)
    assert result.stdout == "" and message in result.stderr and result.stderr.count("\n") == 1


def test_bench_json_reports_timing_and_memory(hit2flux_edge, model_path):
    metrics = json.loads(hit2flux_edge("bench", model_path, "--json").stdout)
    assert 0 < metrics["hit_us"] <= metrics["hit_p99_us"] and metrics["rss_mb"] > 10
    assert metrics["samples_per_hit"] == 7168

from itertools import islice

import msgspec
import numpy as np
import pytest

from edge.errors import UserError
from edge.model.file import Model, load_model
from edge.runs import Run, RunInfo, create_run
from edge.runs.identity import compute_test_id
from edge.simulation.recording import AEWIN
from host.evaluation.chf_warnings import score_chf_warnings
from host.evaluation.evaluate import summarise_traces, trace_runs
from host.evaluation.formatting import format_evaluation, format_metrics
from host.reports.evaluation import write_report


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


def copy_hits(source_path, path, hit_count=None):
    with Run(source_path) as run, create_run(path, RunInfo(acquisition=AEWIN.acquisition, origin="imported")) as writer:
        for hit in islice(run.hits(), hit_count):
            writer.add_hit(hit)
    return path


def test_unlabelled_run_is_predicted_and_reported(model, simulated_runs, tmp_path):
    traces = trace_runs(model, [copy_hits(simulated_runs[3], tmp_path / "unlabelled.run")])
    summary = summarise_traces(model, traces)
    assert (summary["scored"], summary["mse"]) == (0, None) and summary["max_flux_w_cm2"] == pytest.approx(185, abs=10)
    write_report(tmp_path / "report.html", "model", model, traces, summary)
    for text in (format_evaluation(summary), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert f"a maximum of {summary['max_flux_w_cm2']:.0f} W/cm²" in text


def test_truncated_copy_of_a_training_run_is_flagged(model, simulated_runs, tmp_path):
    with Run(copy_hits(simulated_runs[3], tmp_path / "full.run", 80)) as run:
        training_run = msgspec.structs.replace(model.manifest.runs[0], test_id=compute_test_id(run))
    model = Model(msgspec.structs.replace(model.manifest, runs=(training_run,)), model.parts)
    assert trace_runs(model, [copy_hits(simulated_runs[3], tmp_path / "truncated.run", 60)])[0].used_in_training


def test_temperature_log_is_skipped_or_named(model, simulated_runs, tmp_path):
    with create_run(
        tmp_path / "log.run", RunInfo(acquisition=AEWIN.acquisition, origin="imported", has_ae_input=False)
    ):
        pass
    assert [trace.name for trace in trace_runs(model, [tmp_path / "log.run", simulated_runs[3]])] == ["3.run"]
    with pytest.raises(UserError, match="temperature log alone"):
        trace_runs(model, [tmp_path / "log.run"])


@pytest.mark.parametrize(
    ("warning_times_s", "departure_s", "expected"),
    [
        ([80, 90], 100, (20, False)),
        ([10, 90], 100, (10, True)),
        ([105], 100, (None, False)),
        ([50], None, (None, True)),
    ],
)
def test_warnings_are_scored_against_the_departure(warning_times_s, departure_s, expected):
    time_s = np.arange(120.0)
    score = score_chf_warnings("run", time_s, np.where(np.isin(time_s, warning_times_s), 0.5, 0.49), departure_s)
    assert (score.lead_s, score.false_warning) == expected


def test_report_gives_no_r2_within_a_flux_band(model, simulated_runs, tmp_path):
    traces = trace_runs(model, simulated_runs[3:4])
    write_report(tmp_path / "report.html", "model", model, traces, summarise_traces(model, traces))
    run_section, band_section = (tmp_path / "report.html").read_text("utf-8").split("Error by heat flux band")
    assert "<th>R²</th>" in run_section and "<th>R²</th>" not in band_section
    assert band_section.count("<td>") == 5 * band_section.count("<th>")


def test_values_that_round_to_zero_have_no_minus_sign():
    metrics = {"hits": 1, "states": {}, "bias_w_cm2": -0.01, "median_coupling_db": -0.04}
    assert format_metrics(metrics).count("+0.0") == 2

import html
import io
import json
import re
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import mean_squared_error, r2_score


def test_scores_equal_the_metrics_of_the_replay_output(hit2flux, hit2flux_edge, model_path, simulated_runs):
    summary = json.loads(hit2flux("evaluate", model_path, simulated_runs[3], "--json").stdout)
    replayed = pd.read_csv(io.StringIO(hit2flux_edge("replay", model_path, simulated_runs[3]).stdout))
    rows = replayed.dropna(subset=["flux_w_cm2", "reference_w_cm2"])
    flux, reference = rows.flux_w_cm2, rows.reference_w_cm2
    assert (summary["hits"], summary["scored"]) == (len(replayed), len(rows))
    assert summary["states"] == replayed.state.value_counts().to_dict()
    assert summary["r2"] == pytest.approx(r2_score(reference, flux), abs=1e-4)
    assert summary["mse"] == pytest.approx(mean_squared_error(reference, flux), rel=1e-3)
    assert summary["coverage"] == pytest.approx(reference.between(rows.low_w_cm2, rows.high_w_cm2).mean(), abs=0.005)
    top_band = summary["bands"][-1]
    assert top_band["bias_w_cm2"] == pytest.approx(
        (flux - reference)[reference >= top_band["from_w_cm2"]].mean(), abs=0.05
    )
    assert summary["simulated"] and not summary["used_in_training"]


UNSAFE_NAME = "<b>x $a_{$ & 'y'.run"


@pytest.fixture(scope="module")
def outputs(hit2flux, model_path, simulated_runs, tmp_path_factory):
    """The text and the report of evaluating a renamed training run and a held-out run."""
    directory = tmp_path_factory.mktemp("evaluate")
    shutil.copy(simulated_runs[0], directory / UNSAFE_NAME)
    result = hit2flux("evaluate", model_path, UNSAFE_NAME, simulated_runs[3], "--report", "report.html", cwd=directory)
    return SimpleNamespace(text=result.stdout, page=(directory / "report.html").read_text(encoding="utf-8"))


def test_text_and_report_warn_of_a_renamed_training_run_and_simulated_data(outputs):
    for output in (outputs.text, html.unescape(outputs.page)):
        assert f"optimistic: {UNSAFE_NAME}.\n" in output.replace("</p>", "\n") and "simulated data" in output


def test_table_has_aligned_rows_for_each_run_and_the_total(outputs):
    lines = outputs.text.split("\n\n")[0].splitlines()
    assert [line.split("  ")[0] for line in lines] == ["run", UNSAFE_NAME, "3.run", "all"]
    assert len(set(map(len, lines))) == 1


def test_report_escapes_run_names(outputs):
    assert "<b>" not in outputs.page


def test_report_has_no_scripts_or_external_resources(outputs):
    assert "<script" not in outputs.page
    assert [source[:10] for source in re.findall(r'(?:src|href)="(.*?)"', outputs.page)] == ["data:image"] * 4

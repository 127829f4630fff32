import base64
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from edge.model.file import load_model
from edge.simulation.load import make_random_load
from edge.status import Event
from host.analysis.figures import draw_boiling_curve
from host.analysis.results import analyze_runs
from host.analysis.timeline_figure import draw_timeline
from host.cli import main
from tests.support import thermal_runs as runs

MARK = '=1+1 <script>alert("$x^$")</script> --> 沸騰\x1b[2J'
NAME = "_<img src=x onerror=a> $_$.run"


def invoke_analyze(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["analyze", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("analysis")
    events = [Event(50.0, "mark", MARK), Event(60.0, "alarm", "wall_limit: 181 C")]
    load = make_random_load(2, crisis=True)
    runs.write_load(directory / NAME, load, hit_s=np.arange(20, 150, 0.5), events=events)
    runs.write_load(directory / "steps.run", runs.make_stepped_load([50, 100], 40, 2), origin="imported")
    invoke_analyze(directory, "--report", directory / "report.html", "-o", directory / "out")
    return directory


def test_json_and_text(directory):
    crisis, steps = json.loads(invoke_analyze(directory, "--json").stdout, parse_constant=pytest.fail)["runs"]
    assert (crisis["name"], crisis["simulated"], steps["simulated"]) == (NAME, True, False)
    assert crisis["chf_time_s"] <= crisis["departure_s"] and steps["chf_w_cm2"] is steps["chf_time_s"] is None
    text = invoke_analyze(directory).stdout
    assert f"{NAME} (simulated)" in text and "CHF not reached" in text and "Plateaus of steps.run" in text
    assert f"{crisis['chf_w_cm2']:.1f} ± {crisis['chf_uncertainty_w_cm2']:.1f}" in text


def test_tables_name_the_run_and_escape_text(directory):
    tables = {path.stem: pd.read_csv(path) for path in (directory / "out").glob("*.csv")}
    assert set(tables) == {"summary", "curve", "plateaus", "timeline", "events"}
    assert all(((table["run"] == NAME) == table["simulated"]).all() for table in tables.values())
    assert tables["plateaus"]["flux_w_cm2"].tolist() == pytest.approx([50, 100], rel=0.01)
    assert tables["summary"]["chf_status"].tolist() == ["reached", "not_reached"]
    assert tables["events"]["text"][0] == "'" + MARK.replace("\x1b", r"\x1b")
    timeline = tables["timeline"].query("simulated == 1").set_index("time_s")
    assert timeline.loc[[10.5, 100.5, 160.5], "hit_rate_hz"].tolist() == pytest.approx([0, 2, np.nan], nan_ok=True)


def test_figures_have_units_and_literal_text(directory):
    texts = {path.stem: list(ElementTree.parse(path).getroot().itertext()) for path in directory.glob("out/*.svg")}
    assert len(texts) == 4 and {path.stem for path in directory.glob("out/*.pdf")} == set(texts)
    label = NAME.removesuffix(".run") + " (simulated)"
    assert {"Wall superheat (K)", "Heat flux (W/cm²)", label, "steps", "cooling"} <= set(texts["boiling-curve"])
    timeline_texts = texts["timeline-__img_src_x_onerror_a___"]
    assert label in timeline_texts and any('<script>alert("$x^$")' in text for text in timeline_texts)
    assert b'width="252pt"' in (directory / "out/boiling-curve.svg").read_bytes()


def test_report_is_self_contained_and_escaped(directory):
    html = (directory / "report.html").read_text(encoding="utf-8")
    assert "<script" not in html and "<img src=x" not in html and "&lt;script&gt;" in html and "are simulated" in html
    uris = re.findall(r'<img src="([^"]*)"', html)
    assert len(uris) == 4 and all(base64.b64decode(uri.split(",")[1]).startswith(b"<?xml") for uri in uris)


def test_only_earlier_outputs_are_overwritten(directory, tmp_path):
    shutil.copytree(directory / "out", tmp_path / "out")
    with_no_figure = runs.write_temperatures(tmp_path / "empty.run", [], np.empty((0, 4)))
    invoke_analyze(with_no_figure, "-o", tmp_path / "out")
    (tmp_path / "out/events.csv").write_text("user data")
    arguments = (with_no_figure, "-o", tmp_path / "out", "--report", tmp_path / "report.html")
    assert "will not be overwritten" in invoke_analyze(*arguments, exit_code=1).output
    assert (tmp_path / "out/events.csv").read_text() == "user data" and not (tmp_path / "report.html").exists()
    assert "is a file" in invoke_analyze(with_no_figure, "-o", with_no_figure, exit_code=1).output


def test_runs_with_one_file_name_are_distinguished(directory, tmp_path):
    paths = [directory / "steps.run", Path(shutil.copy(directory / "steps.run", tmp_path)), directory / "steps.run"]
    assert [analysis.name for analysis in analyze_runs(paths)] == [path.as_posix() for path in paths[:2]]


def test_released_run_is_drawn_against_wall_temperature():
    analyses = analyze_runs([Path(__file__).parents[2] / "fixtures/format-1.run"])
    assert draw_boiling_curve(analyses).axes[0].get_xlabel() == "Wall temperature (°C)"


def test_model_adds_predictions_to_the_timeline(simulated_runs, model_path):
    (analysis,) = analyze_runs(simulated_runs[3:], model=load_model(model_path))
    assert np.nanmedian(np.abs(analysis.timeline["predicted_w_cm2"] - analysis.timeline["flux_w_cm2"])) < 30
    assert "predicted (simulated training)" in draw_timeline(analysis).axes[0].get_legend_handles_labels()[1]

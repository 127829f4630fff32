import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from edge.runs import Run, RunWriter
from edge.status import Event
from host.importing.options import ImportOptions
from host.inspection.export import export_run
from host.inspection.overview import draw_overview
from host.inspection.plot import draw_run, plot_source
from host.inspection.summary import format_summary, summarise_path
from tests.support import lab_files as lab
from tests.support.sample_run import HITS

EVENTS = [
    Event(1.0, "interlock", "Armed: the heater may run."),
    Event(30.05, "mark", "=cmd $x^$ \x1b[2J"),
    Event(70.0, "alarm", "wall_limit: The wall is at 136 °C."),
    Event(70.0, "interlock", "Tripped by wall_limit: the heater is off."),
    Event(500.0, "mark", "after the last row"),
]


@pytest.fixture(params=["hits", "log alone"])
def run_path(request, tmp_path):
    probes = "".join(f"[[probes]]\nposition_mm = {position}\n" for position in lab.POSITIONS_MM)
    (rig_path := tmp_path / "rig.toml").write_text(
        f"[block]\nconductivity_w_m_k = 392\nsurface_position_mm = 13\n{probes}"
    )
    log_path, path = lab.write_lvm(tmp_path / "t.lvm", *lab.make_log_rows(0, 110, 0.5)), tmp_path / "a.run"
    if request.param == "hits":
        lab.import_run(lab.write_dta(tmp_path / "a.DTA", HITS), path, temperatures=log_path, rig=str(rig_path))
    else:
        lab.import_run(log_path, path, rig=str(rig_path))
    with closing(RunWriter(path)) as writer:
        for event in EVENTS:
            writer.add_event(event)
        writer.update_info(departure_s=69.0)
    return path


def test_summary_lists_each_event_with_the_wall_temperature(run_path):
    summary = summarise_path(run_path, ImportOptions())
    assert (summary["events"], summary["alarms"], summary["departure_s"]) == (5, ["wall_limit"], 69)
    assert [Event(record["time_s"], record["kind"], record["text"]) for record in summary["event_log"]] == EVENTS
    assert summary["event_log"][2]["wall_c"] == pytest.approx(136, abs=0.5)
    assert summary["event_log"][4]["wall_c"] is None
    assert (summary["wall_range_c"][1], summary["peak_wall_s"]) == pytest.approx((136, 70), abs=0.5)
    text = format_summary(summary)
    assert "Tripped by wall_limit" in text and "\x1b" not in text
    assert ("sample_rate_hz" in text) == ("alignment" in text) == summary["has_ae_input"]
    assert summary["sample_rate_hz"] == (1e6 if summary["has_ae_input"] else None)


@pytest.mark.parametrize("rows", [None, "temperatures"])
def test_export_holds_every_event(run_path, rows):
    with Run(run_path) as run:
        export_run(run, run_path.with_suffix(".csv"), rows)
    table = pd.read_csv(run_path.with_suffix(".csv"))
    assert table["marks"].dropna().tolist() == ["'=cmd $x^$ \\x1b[2J", "after the last row"]
    assert " | ".join(table["events"].dropna()).count(" s: ") == len(EVENTS)
    alarm_row = table.dropna(subset="alarms").squeeze()
    assert (alarm_row["alarms"], alarm_row["wall_c"]) == (EVENTS[2].text, pytest.approx(136, abs=2))


def test_export_of_a_run_with_only_events_has_a_row_for_each_time(run_path):
    with closing(sqlite3.connect(run_path)) as database:
        database.executescript("DELETE FROM waveforms; DELETE FROM hits; DELETE FROM temperatures")
    with Run(run_path) as run:
        assert export_run(run, run_path.with_suffix(".csv")) == 4


def test_plot_shows_the_wall_and_the_events(run_path):
    with Run(run_path) as run:
        figure = draw_run(run, "a")
        assert len(figure.axes) == (5 if run.info.has_ae_input else 2)
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert len(labels) == 6 and "70.0 s  alarm: wall_limit: The wall is at 136 °C." in labels
    assert figure.axes[-2].get_legend().get_texts()[-1].get_text() == "wall"


@pytest.mark.parametrize("run_path", ["log alone"], indirect=True)
def test_directory_of_runs_gives_an_overview_or_a_plot_of_each(run_path):
    directory = run_path.parent
    assert draw_overview([run_path]).axes[0].get_title("left") == "a.run, temperature log alone"
    plot_source(directory, directory / "overview.png", ImportOptions())
    plot_source(directory, directory / "plots", ImportOptions())
    assert all((directory / name).read_bytes().startswith(b"\x89PNG") for name in ("overview.png", "plots/a.png"))

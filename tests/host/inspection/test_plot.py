from datetime import timedelta

import numpy as np
import pytest

from edge.runs import Run
from host.importing.options import ImportOptions
from host.inspection.plot import draw_run, plot_source
from tests.support import lab_files as lab
from tests.support.sample_run import NAMES, write_labelled_run


@pytest.fixture
def run(tmp_path):
    return write_labelled_run(tmp_path)


def test_the_plot_has_five_panels_on_one_axis(run):
    with Run(run) as opened_run:
        panels = draw_run(opened_run, "a").axes
    assert len(panels) == 5 and all(panel.has_data() for panel in panels)
    assert len({panel.get_xlim() for panel in panels}) == 1
    assert panels[2].yaxis.get_major_formatter()(100, 0) == "100"
    assert np.nanmax(panels[4].lines[0].get_ydata()) == pytest.approx(180, abs=0.5)


def test_misaligned_files_can_still_be_plotted(run):
    start, *rows = lab.make_log_rows()
    log = lab.write_lvm(run.with_name("late.lvm"), start + timedelta(minutes=10), *rows, NAMES)
    plot_source(run.with_suffix(".DTA"), run.with_suffix(".png"), ImportOptions(temperatures=log, rig="paper"))
    assert run.with_suffix(".png").read_bytes().startswith(b"\x89PNG")

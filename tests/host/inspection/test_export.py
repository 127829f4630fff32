from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from edge.errors import UserError
from edge.runs import Run, RunWriter
from edge.signal.hit import Hit
from edge.status import Event, Prediction
from host.inspection.export import export_run
from tests.support import lab_files as lab
from tests.support.sample_run import HITS, write_labelled_run


@pytest.fixture
def run(tmp_path):
    return write_labelled_run(tmp_path)


def test_earlier_export_is_overwritten(run):
    with Run(run) as opened_run:
        export_run(opened_run, run.with_suffix(".csv"))
        assert export_run(opened_run, run.with_suffix(".csv")) == len(HITS)


def test_other_file_is_not_overwritten(run):
    with Run(run) as opened_run, pytest.raises(UserError, match="not be overwritten"):
        export_run(opened_run, run.with_name("t.lvm"))


def test_pandas_reads_the_exported_values_and_escaped_text(run):
    with closing(RunWriter(run)) as writer:
        writer.add_hit(Hit(200.0, HITS[0][1], lab.STEP_V), prediction=Prediction(50.0, 40.0, 60.0, "ok"))
        writer.add_event(Event(150.0, "mark", '=1+1, "so"\nthen'))
    with Run(run) as opened_run:
        export_run(opened_run, run.with_suffix(".csv"))
    table = pd.read_csv(run.with_suffix(".csv"))
    time_s = table["time_s"].to_numpy()
    flux = np.where(time_s < 106.65, lab.compute_known_flux(time_s), np.nan)
    np.testing.assert_allclose(time_s[:-1], [t for t, _ in HITS])
    np.testing.assert_allclose(table["reference_w_cm2"], flux, atol=0.3)
    np.testing.assert_allclose(table["Thermo-couple_1_c"], lab.compute_temperatures(flux)[:, 0], atol=0.2)
    np.testing.assert_allclose(table["amplitude_db"], 20 * np.log10(table["peak_v"] / 1e-4), atol=0.01)
    assert {"'=cmd|$x^$_c", "Líquido_c"} <= set(table.columns)
    assert table.iloc[-1][["flux_w_cm2", "state", "marks"]].tolist() == [50, "ok", '\'=1+1, "so"\\nthen']

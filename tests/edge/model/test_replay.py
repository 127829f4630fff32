import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge.errors import UserError
from edge.model.file import load_model
from edge.model.replay import write_csv
from edge.runs import Run, RunInfo, create_run
from edge.signal.hit import Hit
from edge.simulation.recording import AEWIN


@pytest.mark.parametrize("intact_count", [0, 200, 256, 299])
def test_the_rows_before_a_corrupt_waveform_are_written(tmp_path, intact_count):
    model, path = load_model(Path(__file__).parents[2] / "fixtures" / "format-2.model"), tmp_path / "a.run"
    with create_run(path, RunInfo(acquisition=AEWIN.acquisition, origin="imported")) as writer:
        for index in range(300):
            writer.add_hit(Hit(index / 10, np.ones(AEWIN.acquisition.samples_per_hit, np.int16), 3e-4))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE waveforms SET samples = zeroblob(3) WHERE id = ?", (intact_count + 1,))
    with Run(path) as run, pytest.raises(UserError, match="has 3 bytes"):
        write_csv(model, run, output := io.StringIO())
    assert len(output.getvalue().splitlines()) == 1 + intact_count

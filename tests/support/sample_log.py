"""A sample log, and assertions on the result of reading it."""

import numpy as np

from host.labelling.log import choose_series
from host.readers.dates import DateHint, compute_seconds_between
from host.readers.sources import open_series
from tests.support.lab_files import (
    NAMES,
    make_log_rows,
)

START, TIME_S, VALUES = make_log_rows(lead_s=-10.25, duration_s=45, step_s=0.5)  # crosses midnight


def read_log(path, hint=DateHint()):  # noqa: B008
    """Return the selected series of `path`, its times in seconds and its values."""
    series = choose_series(open_series(path, hint), hint.near)
    blocks = list(series.iter_blocks())
    return series, np.concatenate([rows.time_s for rows in blocks]), np.vstack([rows.values for rows in blocks])


def assert_log_matches(path, hint=DateHint()):  # noqa: B008
    """Assert that the log at `path` holds NAMES, TIME_S and VALUES."""
    series, time_s, values = read_log(path, hint)
    assert [column.name.lower() for column in series.columns] == [name.lower() for name in NAMES]
    np.testing.assert_allclose(time_s + compute_seconds_between(START, series.start), TIME_S, atol=1e-3)
    np.testing.assert_allclose(values, VALUES, atol=1e-4)

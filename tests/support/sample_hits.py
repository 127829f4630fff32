"""Sample hits, and assertions on the result of importing them."""

import numpy as np
import pytest

from edge.runs import Run
from tests.support.lab_files import (
    STEP_V,
    import_run,
    make_boiling_hits,
)

HITS = make_boiling_hits()[:12]
VOLTS = np.array([counts for _, counts in HITS]) * STEP_V


def assert_imported_hits(source, output_path, **options):
    """Import `source`, assert that the run holds HITS, and return its info and labels."""
    info, time_s, labels = import_run(source, output_path, **options)
    assert time_s == pytest.approx([t for t, _ in HITS], abs=1e-7)
    assert info.acquisition.step_v == STEP_V
    with Run(output_path) as run:
        np.testing.assert_allclose(run.waveforms(), VOLTS, atol=1e-6)
    return info, labels

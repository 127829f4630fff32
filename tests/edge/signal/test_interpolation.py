import numpy as np
import pytest

from edge.signal.interpolation import interpolate_series


def test_result_is_nan_outside_series_and_inside_gaps():
    values = interpolate_series(
        at_s=[-0.1, 0.5, 5, 10.5, 11.1], time_s=[0, 1, 10, 11], values=[0, 10, 20, 30], max_gap_s=2
    )
    assert values == pytest.approx([np.nan, 5, np.nan, 25, np.nan], nan_ok=True)

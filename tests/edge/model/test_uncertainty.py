import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.model.manifest import Interval
from edge.model.uncertainty import interpolate_offsets


@given(st.floats(-50, 300))
def test_offsets_are_interpolated_between_knots(flux):
    interval = Interval((20.0, 90.0, 170.0), (6.0, 9.0, 7.0), (8.0, 5.0, 12.0))
    expected = [np.interp(flux, interval.flux_w_cm2, side) for side in (interval.below_w_cm2, interval.above_w_cm2)]
    assert interpolate_offsets(interval, flux) == pytest.approx(expected)

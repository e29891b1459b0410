import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lasear import LasearError
from lasear_host.overcut import Trace, at_rate, outcomes, trade_off


def trace(boundary, *scores):
    return Trace(np.array(scores, float), boundary)


def test_the_counting_rules():
    holes = [
        trace(2, 0, 0, 9, 9),  # stopped by the first pulse that touches: 1
        trace(1, 0, 0, 0, 9, 0),  # 3
        trace(1, 0, 0, 0, 0, 0, 5),  # at the threshold is not past it: missed, all 5 count
        trace(3, 0, math.inf, 0, 9),  # a fault in bone is a false stop
        trace(4, 0, 0, 0, 0),  # bone to the end
    ]
    (found,) = outcomes(holes, [5])
    assert (found.mean_pulses, found.worst_pulses) == (3, 5)
    assert (found.boundaries, found.missed_stops, found.false_stops_per_hole) == (3, 1, 0.2)
    assert found.false_stop_rate == pytest.approx(30 / (2 + 1 + 1 + 2 + 4))


@given(st.lists(st.lists(st.integers(0, 9), min_size=4, max_size=12), min_size=1))
def test_the_matched_threshold_is_the_lowest_that_keeps_to_the_rate(holes):
    traces = [trace(3, *scores) for scores in holes]
    keeping = [found for found in outcomes(traces, range(10)) if found.false_stop_rate <= 2]
    assert at_rate(trade_off(traces), 2) == keeping[0]


def test_holes_that_never_leave_the_allowed_tissue_are_refused():
    with pytest.raises(LasearError, match="layered"):
        outcomes([trace(2, 0, 0)], [1])

"""The C input scaling, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lasear.native import ffi, floats, lib


def scaled(x, gain, bias, dtype, rows=1, width=0, hop=0):
    x, gain, bias = (np.array(a, np.float32) for a in np.broadcast_arrays(x, gain, bias))
    out = np.full((rows * width or len(x)) + 1, 99, dtype)
    pointers = ffi.from_buffer(out), floats(x), floats(gain), floats(bias)
    lib.lasear_scale([(*pointers, len(x), rows, width, hop, dtype == np.int8)], 1)
    assert out[-1] == 99, "wrote past the end"
    return out[:-1]


@given(st.integers(0, 200), st.integers(0, 2**32 - 1))
def test_values_are_scaled_then_rounded_to_even_and_saturated(count, seed):
    # Eighths multiply and add exactly, so a fused multiply-add gives the same, and halves occur.
    x, gain, bias = np.random.default_rng(seed).integers(-120, 120, (3, count)) / 8
    assert (scaled(x, gain, bias, np.float32) == x * gain + bias).all()
    assert (scaled(x, gain, bias, np.int8) == np.rint(x * gain + bias).clip(-128, 127)).all()


def test_no_size_of_value_wraps_around():
    sizes = np.append(2.0 ** np.arange(8, 128, 0.25), np.inf)
    assert (scaled(sizes, 1, 0, np.int8) == 127).all()
    assert (scaled(-sizes, 1, 0, np.int8) == -128).all()


@given(st.integers(2, 9), st.integers(1, 8), st.integers(1, 5), st.integers(0, 7), st.booleans())
def test_rows_overlap_and_end_in_zeros(rows, hop, span, missing, int8):
    padded = np.arange(1, (rows + span - 1) * hop + 1)
    count = max(len(padded) - missing, 1)
    padded[count:] = 0
    found = scaled(padded[:count], 1, 0, np.int8 if int8 else np.float32, rows, span * hop, hop)
    assert (
        found == np.lib.stride_tricks.sliding_window_view(padded, span * hop)[::hop].ravel()
    ).all()

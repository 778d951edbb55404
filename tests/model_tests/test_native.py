"""The compiled kernels by themselves. test_fused.py compares whole steps through them with autograd."""

from itertools import product

import numpy as np
import pytest

from models import kernels

from .conftest import needs_compiled

pytestmark = needs_compiled


def padded(values, margin, fill):
    """A copy that is a view into a larger array, and that array."""
    whole = np.full([size + 2 * margin for size in values.shape], fill, np.float32)
    view = whole[(slice(margin, -margin),) * 3]
    view[...] = values
    return view, whole


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 16])
def test_products_are_exact_and_touch_nothing_else(rows, transposed):
    random = np.random.default_rng(0)
    for inputs, outputs in product([1, 7, 8, 9, 16, 17, 43], [1, 2, 7, 8, 9, 15, 16, 17, 27]):
        # Small whole numbers sum exactly in any order, and a NaN read from a margin would spread.
        x, weight, bias = (
            random.integers(-9, 10, (2, *shape))
            for shape in [(rows, inputs), (inputs, outputs), (1, outputs)]
        )
        stored = padded(weight.mT, 3, np.nan)[0].mT if transposed else padded(weight, 3, np.nan)[0]
        out, whole = padded(np.full((2, rows, outputs), np.nan), 9, 0.5)
        kernels.native.multiply(padded(x, 2, np.nan)[0], stored, padded(bias, 1, np.nan)[0], out)
        np.testing.assert_array_equal(out, x @ weight + bias)
        assert (whole == 0.5).sum() == whole.size - out.size


@pytest.mark.parametrize("transposed", [False, True])
def test_rounding_does_not_depend_on_addresses(transposed):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(1, 5, 77)), random.normal(size=(1, 77, 77))
    results = set()
    for margin in range(1, 9):
        stored, out = padded(weight, margin, 0)[0], padded(x, margin, 0)[0]
        rows = padded(x, margin, 0)[0]
        kernels.native.multiply(rows, stored.mT if transposed else stored, rows[:, :1], out)
        results.add(out.tobytes())
    assert len(results) == 1


def test_sigmoid_and_tanh_are_accurate_and_keep_zeros_and_nans():
    special = [0, np.nan, np.inf, -np.inf, 1e30, -1e30, 89, -89]
    values = np.concatenate([special, np.linspace(-30, 30, 80_000)]).astype(np.float32)[None, None]
    size, wide = values.size, values.astype(float)
    x, factors, hidden = np.tile(values, 3), np.empty((1, 1, 5 * size), np.float32), np.empty_like(values)
    zeros = np.zeros_like(values)
    kernels.native.gru(zeros, x, np.zeros_like(x), hidden, factors)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(factors[..., 4 * size :], 1 / (1 + np.exp(-wide)), rtol=3e-7, atol=1e-34)
    assert hidden[0, 0, 0] == 0
    kernels.native.content(values, zeros, zeros, hidden, np.empty((1, 1, 1), np.float32))
    np.testing.assert_allclose(hidden, np.tanh(wide), rtol=0, atol=2e-7)
    assert hidden[0, 0, 0] == 0


SHAPES = {
    "multiply": [(5, 4), (4, 3), (1, 3), (5, 3)],
    "gru": [(5, 8), (5, 24), (5, 24), (5, 8), (5, 40)],
    "gru_backward": [(5, 8), (5, 40), (5, 24), (5, 24), (5, 8)],
    "content": [(5, 8), (1, 8), (15, 8), (15, 8), (5, 3)],
    "content_backward": [(15, 8), (5, 3), (5, 8), (1, 8), (15, 8)],
}


@pytest.mark.parametrize("name", SHAPES)
def test_arrays_that_do_not_fit_are_refused(name):
    kernel, arrays = (
        getattr(kernels.native, name),
        [np.ones((2, *shape), np.float32) for shape in SHAPES[name]],
    )
    kernel(*arrays)
    for place, array in enumerate(arrays):
        shorter = array[:1], array[:, 1:], array[..., 1:]
        for wrong in (*shorter, array[0], array.astype(float), array.repeat(2, 2)[..., ::2]):
            with pytest.raises(ValueError, match="float32 matrices"):
                kernel(*arrays[:place], wrong, *arrays[place + 1 :])
    arrays[-1].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernel(*arrays)

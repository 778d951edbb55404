"""The compiled products, at every remainder of their tiles."""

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
        for offset in (None, padded(bias, 1, np.nan)[0]):
            out, whole = padded(np.full((2, rows, outputs), np.nan), 9, 0.5)
            kernels.multiply(padded(x, 2, np.nan)[0], stored, out, offset)
            np.testing.assert_array_equal(out, x @ weight + (0 if offset is None else bias))
            assert (whole == 0.5).sum() == whole.size - out.size


@pytest.mark.parametrize("transposed", [False, True])
def test_rounding_does_not_depend_on_addresses(transposed):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(1, 5, 77)), random.normal(size=(1, 77, 77))
    results = set()
    for margin in range(1, 9):
        stored, out = padded(weight, margin, 0)[0], padded(x, margin, 0)[0]
        kernels.multiply(padded(x, margin, 0)[0], stored.mT if transposed else stored, out, None)
        results.add(out.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (0, np.ones((2, 5, 4))),
        (0, np.ones((5, 4), np.float32)),
        (0, np.ones((2, 5, 8), np.float32)[..., ::2]),
        (1, np.ones((1, 4, 3), np.float32)),
        (1, np.ones((2, 8, 6), np.float32)[:, ::2, ::2]),
        (2, np.ones((2, 4, 3), np.float32)),
        (2, np.broadcast_to(np.ones(3, np.float32), (2, 5, 3))),
        (3, np.ones((2, 1, 4), np.float32)),
    ],
)
def test_arrays_that_do_not_fit_are_refused(place, wrong):
    arrays = [np.ones(shape, np.float32) for shape in [(2, 5, 4), (2, 4, 3), (2, 5, 3), (2, 1, 3)]]
    assert (kernels.multiply(*arrays) == 5).all()
    arrays[place] = wrong
    with pytest.raises(ValueError, match=r"float32 matrices|read-only"):
        kernels.multiply(*arrays)

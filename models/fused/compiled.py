"""The GRU's gates through the compiled module, in the form that `gates` describes."""

from typing import Any

import numpy as np

from models import kernels
from models.fused.gates import Backward, State
from models.fused.taped import Array

_LANES = 8


def applies(size: int) -> bool:
    """Whether the compiled element-wise kernels serve so many units."""
    return kernels.route() == "compiled" and size % _LANES == 0


def gru(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    runs, sentences, size = shape = state[0].shape
    h, factors = np.empty(shape, np.float32), np.empty((runs, sentences, 5 * size), np.float32)
    kernels.native.gru(np.ascontiguousarray(state[0]), x, a, h, factors)

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        gh = np.empty(shape, np.float32)
        kernels.native.gru_backward(np.ascontiguousarray(g[0]), factors, gx, ga, gh)
        return (gh,)

    return (h,), backward

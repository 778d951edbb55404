"""The gate arithmetic of the built-in cells, forward and backward.

A forward function takes the projected input x, the map of h (called a, and overwritten), the state and the cell.
It returns the next state and a backward function. That takes the next state's gradients, writes those of x and a,
and returns the state's, leaving out what reaches h through a. Where x and a are simply added, gx is ga.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from models import cells
from models.fused.taped import Array

State = tuple[Array, ...]
Backward = Callable[[State, Array, Array], tuple[Any, ...]]
Gates = Callable[[Array, Array, State, Any], tuple[State, Backward]]

ONE = np.array(1, dtype=np.float32)


def sigmoid(x: Array) -> Array:
    y = np.negative(x)
    np.exp(y, out=y)
    y += ONE
    return np.divide(ONE, y, out=y)


def softmax(x: Array) -> Array:
    y = np.exp(x - x.max(-1, keepdims=True))
    y /= y.sum(-1, keepdims=True)
    return y


def by_gate(x: Array, size: int) -> Array:
    """A view of R × B × (gates · size) as gates × R × B × size."""
    return x.reshape(*x.shape[:2], -1, size).transpose(2, 0, 1, 3)


def _summed(x: Array, a: Array, size: int) -> Array:
    """x + a with each gate contiguous, which is faster to compute on."""
    a += x
    return by_gate(a, size).copy()


def srn(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    h = np.tanh(x + a)

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        np.multiply(g[0], ONE - h * h, out=ga)
        return (None,)

    return (h,), backward


def gru(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    size = state[0].shape[-1]
    x, a = by_gate(x, size), by_gate(a, size).copy()
    r, z = rz = sigmoid(a[:2] + x[:2])
    reset = r * a[2]
    n = np.tanh(reset + x[2])
    kept = z * (state[0] - n)

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        gates = np.empty_like(a)
        np.subtract(ONE, rz, out=gates[:2])
        gates[1] *= g[0]
        gn = np.multiply(gates[1], ONE - n * n, out=gates[2])
        gates[0] *= gn * reset
        gates[1] *= kept
        by_gate(gx, size)[...] = gates
        gn *= r
        by_gate(ga, size)[...] = gates
        return (g[0] * z,)

    return (n + kept,), backward


def lstm(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    size = state[0].shape[-1]
    summed = _summed(x, a, size)
    i, f, _, o = sigmoid(summed)
    new = np.tanh(summed[2])
    written, kept = i * new, f * state[1]
    c = written + kept
    squashed = np.tanh(c)
    h = o * squashed

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        gc = g[1] + g[0] * (o - h * squashed)
        gi, gf, gnew, go = by_gate(ga, size)
        np.multiply(gc * written, ONE - i, out=gi)
        np.multiply(gc * kept, ONE - f, out=gf)
        np.multiply(gc, i - written * new, out=gnew)
        np.multiply(g[0] * h, ONE - o, out=go)
        return None, gc * f

    return (h, c), backward


def squashed_lstm(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    size = state[0].shape[-1]
    summed = _summed(x, a, size)
    i, f, o = sigmoid(summed[:3])
    new, total = np.tanh(summed[3]), f + i
    c = (f * state[1] + i * new) / total
    squashed = np.tanh(c)
    h = o * squashed

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        gc = (g[1] + g[0] * (o - h * squashed)) / total
        to_new, to_c = gc * i, gc * f
        gi, gf, go, gnew = by_gate(ga, size)
        np.multiply(to_new * (new - c), ONE - i, out=gi)
        np.multiply(to_c * (state[1] - c), ONE - f, out=gf)
        np.multiply(g[0] * h, ONE - o, out=go)
        np.multiply(to_new, ONE - new * new, out=gnew)
        return None, to_c

    return (h, c), backward


def on_lstm(x: Array, a: Array, state: State, cell: Any) -> tuple[State, Backward]:
    size = state[0].shape[-1]
    summed = _summed(x, a, size)
    i, f, o = sigmoid(summed[:3])
    new, shares = np.tanh(summed[3]), softmax(summed[4:] + cell.no_padding.numpy()[:, 0])
    master_f, rising = shares.cumsum(-1)
    master_i = ONE - rising
    w = master_f * master_i
    not_f, not_i = ONE - f, ONE - i
    keep, write = master_f - not_f * w, master_i - not_i * w
    c = keep * state[1] + write * new
    squashed = np.tanh(c)
    h = o * squashed

    def backward(g: State, gx: Array, ga: Array) -> tuple[Any, ...]:
        gc = g[1] + g[0] * (o - h * squashed)
        gkeep, gwrite = gc * state[1], gc * new
        via_f, via_i = gkeep * not_f, gwrite * not_i
        gates = by_gate(ga, size)
        np.multiply(via_i * w, i, out=gates[0])
        np.multiply(via_f * w, f, out=gates[1])
        np.multiply(g[0] * h, ONE - o, out=gates[2])
        np.multiply(gc * write, ONE - new * new, out=gates[3])
        minus_gw, gshares = via_f + via_i, np.empty_like(shares)
        np.subtract(gkeep, minus_gw * master_i, out=gshares[0])
        np.subtract(minus_gw * master_f, gwrite, out=gshares[1])
        np.cumsum(gshares[..., ::-1], -1, out=gshares[..., ::-1])
        gshares *= shares
        np.subtract(gshares, shares * gshares.sum(-1, keepdims=True), out=gates[4:])
        return None, gc * keep

    return (h, c), backward


# By exact type: a subclass may have changed `step`.
GATES: dict[type[cells.Cell], Gates] = {
    cells.SRN: srn,
    cells.GRU: gru,
    cells.LSTM: lstm,
    cells.SquashedLSTM: squashed_lstm,
    cells.OrderedNeuronsLSTM: on_lstm,
}

"""What the fused loops share: buffers, linear maps with ready-made tapes, and the link to autograd."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from models.kernels import FEW_ROWS, by_numpy
from models.layers import Linear

Array = np.ndarray


def applies(words_RBT: Tensor) -> bool:
    """Whether this batch is trained by the fused loops."""
    return torch.is_grad_enabled() and by_numpy(words_RBT) and words_RBT.shape[1] <= FEW_ROWS


def buffer(*shape: int) -> Array:
    """Uninitialized. torch allocates it, since its BLAS rounds differently at numpy's varying alignments."""
    return torch.empty(shape).numpy()


class Taped:
    """A linear map applied once per time step. The loop fills `x[t]` and `g[t]`, which become the layer's tape."""

    def __init__(self, layer: Linear, steps: int, sentences: int) -> None:
        runs, inputs, outputs = layer.matrix.weight.shape
        self.layer = layer
        self.x_RTBK, self.g_RTBN = (
            buffer(runs, steps, sentences, inputs),
            buffer(runs, steps, sentences, outputs),
        )
        self.x, self.g = self.x_RTBK.swapaxes(0, 1), self.g_RTBN.swapaxes(0, 1)
        self.forward, self.backward = layer.matrix.for_loop(sentences), layer.transpose.on_arrays(sentences)

    def record(self) -> None:
        self.layer.record(torch.from_numpy(self.x_RTBK), torch.from_numpy(self.g_RTBN))


class Loop(Protocol):
    def forward(self, *inputs: Array) -> tuple[Array, ...]: ...

    def backward(self, *gradients: Array) -> tuple[Array, ...]: ...


class _Node(Function):
    @staticmethod
    def forward(ctx: Any, loop: Loop, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.loop = loop
        return _tensors(loop.forward(*(x.numpy() for x in inputs)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        loop, ctx.loop = ctx.loop, None
        return None, *_tensors(loop.backward(*(g.numpy() for g in gradients)))


def _tensors(arrays: tuple[Array, ...]) -> tuple[Tensor, ...]:
    tensors = map(torch.from_numpy, arrays)
    # Contiguous and aligned, as in `buffer`, wherever numpy happened to put them.
    return tuple(
        t if t.is_contiguous() and t.data_ptr() % 64 == 0 else t.new_empty(t.shape).copy_(t) for t in tensors
    )


def run(loop: Loop, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The loop's outputs, differentiable once."""
    return _Node.apply(loop, *inputs)

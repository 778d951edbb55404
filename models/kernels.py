"""The batched matrix product, by the fastest route for its shape.

At batch 5 nearly all the time goes to products of a few rows with a large matrix. torch's BLAS first copies
the matrix into a packed layout, which costs more than the product. On AVX-512 processors numpy's OpenBLAS has
kernels that skip the copy and run twice as fast, as long as the product is within the limits below; wider
products are cut into strips of columns that are. The choice depends on shapes and hardware alone, never on a
timing, so results repeat.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FEW_ROWS = 16
_SMALL_VOLUME = 1_000_000  # rows × inputs × outputs
_SMALL_TRANSPOSED_AREA = 1200  # rows × outputs


@cache
def has_small_kernels() -> bool:
    blas = np.show_config("dicts").get("Build Dependencies", {}).get("blas", {}).get("name", "")
    return "openblas" in blas and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Matrix:
    """A stack of matrices (R × K × N) that many inputs are multiplied by. It follows in-place updates."""

    def __init__(self, weight_RKN: Tensor, bias_R1N: Tensor | None = None) -> None:
        self.weight, self.bias = weight_RKN, bias_R1N
        self._stack, self._inputs, self._outputs = weight_RKN.shape
        self._small = weight_RKN.device.type == "cpu" and has_small_kernels()
        self._bias_array = bias_R1N.numpy() if self._small and bias_R1N is not None else None
        self._strips: dict[int, list[tuple[slice, np.ndarray]]] = {}

    def _cut(self, rows: int) -> list[tuple[slice, np.ndarray]]:
        """The strips for inputs of so many rows, or none where torch is the better choice."""
        if not self._small or rows > _FEW_ROWS:
            return []
        most = _SMALL_VOLUME // (rows * self._inputs)
        if self.weight.stride(2) != 1:
            if self._inputs < 32:
                return []
            most = min(most, _SMALL_TRANSPOSED_AREA // rows)
        if rows == 1:  # a matrix-vector product: no packing, but threaded from about this size
            most = 400_000 // self._inputs
        most = most // 16 * 16
        if most == 0:
            return []
        count = -(-self._outputs // most)
        step = -(-self._outputs // (count * 16)) * 16
        array = self.weight.numpy()
        return [(slice(i, i + step), array[:, :, i : i + step]) for i in range(0, self._outputs, step)]

    def __call__(self, x: Tensor) -> Tensor:
        """x · weight + bias for x of shape R × … × K. Not differentiable."""
        rows = x.numel() // (self._stack * self._inputs)
        strips = self._strips.get(rows)
        if strips is None:
            strips = self._strips[rows] = self._cut(rows)
        # torch allocates the result, since its BLAS rounds differently at numpy's varying alignments.
        y = x.new_empty((*x.shape[:-1], self._outputs))
        if not strips:
            x_RMK, y_RMN = x.reshape(self._stack, rows, -1), y.view(self._stack, rows, -1)
            if self.bias is None:
                torch.bmm(x_RMK, self.weight, out=y_RMN)
            else:
                torch.baddbmm(self.bias, x_RMK, self.weight, out=y_RMN)
            return y
        source, result = x.numpy().reshape(self._stack, rows, -1), y.numpy().reshape(self._stack, rows, -1)
        for columns, strip in strips:
            np.matmul(source, strip, out=result[:, :, columns])
        if self._bias_array is not None:
            result += self._bias_array
        return y


class _NumpyTanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = torch.empty_like(x)
        np.tanh(x.numpy(), out=y.numpy())
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward.default(g, *ctx.saved_tensors)


def tanh(x: Tensor) -> Tensor:
    """For large tensors. numpy's vectorized tanh is several times faster than torch's on a CPU."""
    return _NumpyTanh.apply(x) if x.device.type == "cpu" and has_small_kernels() else x.tanh()

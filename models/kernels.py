"""The batched matrix product, by the fastest route for its shape.

At batch 5 nearly all the time goes to products of a few rows with a large matrix. torch's BLAS first copies
the matrix into a packed layout, which costs more than the product. `native/products.h` skips the copy, on any
processor with AVX2. Where that was not compiled, numpy's OpenBLAS serves. With AVX-512 it has kernels that skip the
copy too, as long as the product is within the limits below; wider products are cut into strips of columns that are.
With AVX2 alone, the rows take turns with a strip that stays in the cache, through the matrix-vector kernels. The
choice depends on shapes, hardware and installation alone, never on a timing, so results repeat.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

try:
    from models import _native as native
except ImportError:  # installed without a C compiler, or not on x86-64
    COMPILED = False
else:
    COMPILED = True

FEW_ROWS = 16
_SMALL_VOLUME = 1_000_000  # rows × inputs × outputs
_SMALL_TRANSPOSED_AREA = 1200  # rows × outputs
_UNTHREADED_AREA = 400_000  # inputs × outputs of a matrix-vector product
_CACHED_AREA = 32_768  # inputs × outputs of a strip that several rows take turns with
_PANEL = 64

Product = Callable[..., np.ndarray]
"""Takes x and, optionally, the array to fill."""


@cache
def route() -> Literal["small", "compiled", "rows", "torch"]:
    """Who multiplies a few rows here: our own kernels, numpy's small-matrix ones, numpy row by row, or torch."""
    blas = np.show_config("dicts").get("Build Dependencies", {}).get("blas", {}).get("name", "")
    vectors, openblas = torch.backends.cpu.get_cpu_capability(), "openblas" in blas
    if vectors in ("AVX2", "AVX512") and COMPILED:
        return "compiled"
    if vectors == "AVX512" and openblas:
        return "small"
    return "rows" if vectors == "AVX2" and openblas else "torch"


def by_numpy(x: Tensor) -> bool:
    return x.is_cpu and route() != "torch"


class Matrix:
    """A stack of matrices (R × K × N) that many inputs are multiplied by. It follows in-place updates."""

    def __init__(self, weight_RKN: Tensor, bias_R1N: Tensor | None = None) -> None:
        self.weight, self.bias = weight_RKN, bias_R1N
        self._stack, self._inputs, self._outputs = weight_RKN.shape
        self._products: dict[int, Product] = {}
        self._panels: np.ndarray | None = None

    def _strip_count(self, rows: int) -> int:
        """The fewest equal strips that the fast kernels take, or 1 if there are none."""
        if rows == 1:
            most = _UNTHREADED_AREA // self._inputs
        elif route() == "rows":
            most = _CACHED_AREA // self._inputs
        else:
            most = _SMALL_VOLUME // rows // self._inputs
            if self.weight.stride(2) != 1:
                most = min(most, _SMALL_TRANSPOSED_AREA // rows)
        outputs = self._outputs
        return next((n for n in range(1, outputs // 16 + 1) if outputs % n == 0 and outputs // n <= most), 1)

    def _product(self, rows: int, strips_RCKN: np.ndarray) -> Product:
        count, bias = strips_RCKN.shape[1], None if self.bias is None else self.bias.numpy()
        shape, by_strip = (self._stack, rows, self._outputs), (self._stack, rows, count, -1)
        whole, by_row = strips_RCKN[:, 0], rows > 1 and route() == "rows"

        def product(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
            y = np.empty(shape, np.float32) if out is None else out
            if by_row:
                y_RCB1N = y.reshape(by_strip).swapaxes(1, 2)[:, :, :, None]
                np.matmul(x[:, None, :, None], strips_RCKN[:, :, None], out=y_RCB1N)
            elif count == 1:
                np.matmul(x, whole, out=y)
            else:
                np.matmul(x[:, None], strips_RCKN, out=y.reshape(by_strip).swapaxes(1, 2))
            if bias is not None:
                y += bias
            return y

        return product

    def _compiled(self, rows: int) -> Product:
        weight, shape = self.weight.numpy(), (self._stack, rows, self._outputs)
        bias = (
            np.zeros((self._stack, 1, self._outputs), np.float32) if self.bias is None else self.bias.numpy()
        )

        def product(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
            y = np.empty(shape, np.float32) if out is None else out
            native.multiply(x if x.strides[2] == x.itemsize else x.copy(), weight, bias, y)
            return y

        return product

    def _strips(self, count: int) -> np.ndarray:
        return self.weight.numpy().reshape(self._stack, self._inputs, count, -1).swapaxes(1, 2)

    def on_arrays(self, rows: int) -> Product:
        """x · weight + bias for numpy arrays of shape R × rows × K."""
        if rows not in self._products:
            self._products[rows] = (
                self._compiled(rows)
                if route() == "compiled" and 1 in self.weight.stride()[1:]
                else self._product(rows, self._strips(self._strip_count(rows)))
            )
        return self._products[rows]

    def for_loop(self, rows: int) -> Product:
        """The same, for many uses before the weights next change, and valid only until then.

        The small-matrix kernel walks down 64 columns at a time. Once a cohort outgrows the cache, that is
        three times as fast on a copy with those columns contiguous.
        """
        count, rest = divmod(self._outputs, _PANEL)
        narrow = min(self._inputs, self._outputs) < 2 * _PANEL
        if route() != "small" or rows == 1 or rest or narrow or self._stack == 1:
            return self.on_arrays(rows)
        if self._panels is None:
            self._panels = torch.empty(self._stack, count, self._inputs, _PANEL).numpy()
        self._panels[...] = self._strips(count)
        return self._product(rows, self._panels)

    def __call__(self, x: Tensor) -> Tensor:
        """x · weight + bias for x of shape R × … × K. Not differentiable."""
        rows = x.numel() // (self._stack * self._inputs)
        # torch allocates the result, since its BLAS rounds differently at numpy's varying alignments.
        y = x.new_empty((*x.shape[:-1], self._outputs))
        shape = (self._stack, rows, -1)
        if rows <= FEW_ROWS and by_numpy(x):
            self.on_arrays(rows)(x.numpy().reshape(shape), y.numpy().reshape(shape))
        elif self.bias is None:
            torch.bmm(x.reshape(shape), self.weight, out=y.view(shape))
        else:
            torch.baddbmm(self.bias, x.reshape(shape), self.weight, out=y.view(shape))
        return y


def joined(tensors: list[Tensor], stack: int, columns: int) -> Tensor:
    """The tensors as the rows of one matrix per member of the stack. Not differentiable."""
    if len(tensors) == 1:
        return tensors[0].reshape(stack, -1, columns)
    if not by_numpy(tensors[0]):
        return torch.cat([tensor.reshape(stack, -1, columns) for tensor in tensors], 1)
    arrays = [tensor.numpy().reshape(stack, -1, columns) for tensor in tensors]
    whole = tensors[0].new_empty(stack, sum(array.shape[1] for array in arrays), columns)
    np.concatenate(arrays, 1, out=whole.numpy())  # faster than torch.cat
    return whole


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
    return _NumpyTanh.apply(x) if by_numpy(x) else x.tanh()

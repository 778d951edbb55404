"""A stack's padded tensors, and their translation to and from one run's named, unpadded weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from models import draws

Weights = dict[str, np.ndarray]
"""One run's weights at their true size, named and shaped as in a torch state dict."""


@dataclass(frozen=True)
class Fixed:
    """A size that does not depend on the hidden size."""

    count: int


Size = int | Fixed
"""A plain integer counts blocks of H units."""


def units(size: Size, hidden: int) -> int:
    return size.count if isinstance(size, Fixed) else size * hidden


def _real_units(size: Size, hidden: int, width: int) -> np.ndarray:
    if isinstance(size, Fixed):
        return np.arange(size.count)
    return (np.arange(size)[:, None] * width + np.arange(hidden)).ravel()


@dataclass(eq=False)
class Parameter:
    """R × inputs × outputs: the named tensors side by side, each with `outputs` columns.

    Two parameters may carry the same name. They are then the halves of one map, in order of its inputs.
    """

    names: Sequence[str]
    inputs: Size | None
    """None for a vector."""
    outputs: Size
    initial: str
    """`uniform` (within ±1/√fan_in), `normal`, `ones` or `zeros`."""
    fan_in: Size = field(default=Fixed(1))
    table: bool = False
    """An embedding, which torch stores as inputs × outputs; a linear map is stored transposed."""
    data: Tensor = field(init=False)

    def shape(self, hidden: int) -> tuple[int, ...]:
        if self.inputs is None:
            return (units(self.outputs, hidden),)
        shape = (units(self.inputs, hidden), units(self.outputs, hidden))
        return shape if self.table else shape[::-1]


class Parameters:
    """All the parameters of a stack of runs whose hidden sizes are padded with zeros to `width`."""

    def __init__(self, hidden_sizes: Sequence[int], width: int, device: torch.device) -> None:
        self.hidden_sizes, self.width, self.device = list(hidden_sizes), width, device
        self.all: list[Parameter] = []

    def add(self, parameter: Parameter) -> Parameter:
        inputs = 1 if parameter.inputs is None else units(parameter.inputs, self.width)
        outputs = units(parameter.outputs, self.width) * len(parameter.names)
        parameter.data = torch.zeros(len(self.hidden_sizes), inputs, outputs, device=self.device)
        self.all.append(parameter)
        return parameter

    def shapes(self, hidden: int) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for parameter in self.all:
            *rows, columns = parameter.shape(hidden)
            for name in parameter.names:
                shapes[name] = (*rows, columns + shapes.get(name, (0,))[-1])
        return shapes

    def draw(self, seed: int, hidden: int) -> Weights:
        """A run's initial weights. Each tensor has a stream of its own."""
        owners = {name: parameter for parameter in self.all for name in parameter.names}
        weights = {}
        for name, shape in self.shapes(hidden).items():
            owner, count = owners[name], int(np.prod(shape))
            key = draws.stream_keys([seed], f"weights/{name}")
            if owner.initial in ("ones", "zeros"):
                values = np.full(count, float(owner.initial == "ones"))
            else:
                standard = (
                    draws.normal(key, count)
                    if owner.initial == "normal"
                    else 2 * draws.uniform(key, np.arange(count)) - 1
                )
                values = standard / np.sqrt(units(owner.fan_in, hidden))
            weights[name] = values.astype(np.float32).reshape(shape)
        return weights

    def _places(self, parameter: Parameter, hidden: int) -> list[tuple[str, tuple]]:
        """Where each of a parameter's names lies in one run's padded matrix."""
        stride = units(parameter.outputs, self.width)
        if hidden == self.width:
            return [(name, np.s_[:, i * stride : (i + 1) * stride]) for i, name in enumerate(parameter.names)]
        rows = _real_units(parameter.inputs or Fixed(1), hidden, self.width)
        columns = _real_units(parameter.outputs, hidden, self.width)
        return [(name, np.ix_(rows, columns + i * stride)) for i, name in enumerate(parameter.names)]

    def export(self, run: int, tensors: Sequence[Tensor] | None = None) -> Weights:
        """A copy of one run's weights, or of its part of `tensors`, which are shaped like the parameters."""
        pieces: dict[str, list[np.ndarray]] = {}
        for parameter, tensor in zip(self.all, tensors or [p.data for p in self.all], strict=True):
            padded = tensor[run].cpu().numpy()
            for name, place in self._places(parameter, self.hidden_sizes[run]):
                piece = padded[place]
                piece = piece[0] if parameter.inputs is None else piece if parameter.table else piece.T
                pieces.setdefault(name, []).append(piece)
        return {name: np.ascontiguousarray(np.concatenate(parts, -1)) for name, parts in pieces.items()}

    def load(self, runs: Sequence[Weights], tensors: Sequence[Tensor] | None = None) -> None:
        """Fill the parameters, or `tensors` shaped like them. A run given no weights gets zeros."""
        used: dict[tuple[int, str], int] = {}
        for parameter, tensor in zip(self.all, tensors or [p.data for p in self.all], strict=True):
            padded = np.zeros(tensor.shape, dtype=np.float32)
            for run, (weights, hidden) in enumerate(zip(runs, self.hidden_sizes, strict=True)):
                for name, place in self._places(parameter, hidden) if weights else ():
                    start = used.get((run, name), 0)
                    used[run, name] = end = start + parameter.shape(hidden)[-1]
                    piece = weights[name][..., start:end]
                    padded[run][place] = piece if parameter.table else piece.T
            tensor.copy_(torch.from_numpy(padded))

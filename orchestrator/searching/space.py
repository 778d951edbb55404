"""The settings that a search varies, and the values that each may take."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config.documents import Node
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.config.sweeps import Given, Reader

Point = dict[str, Any]
"""A value for each setting of the space. A list is joined by commas, since Optuna keeps only plain values."""

_DIGITS = 3
_WANTED = (
    "Write a list of choices, or a range such as {from: 32, to: 512} with `from` below `to`, and perhaps "
    "either `step: 16` or `log: true`."
)


@dataclass(frozen=True)
class Choices:
    """The values that a setting may take, as a list."""

    values: tuple[Any, ...]

    def draw(self, rng: random.Random) -> Any:
        return rng.choice(self.values)

    def tidy(self, value: Any) -> Any:
        return value

    def holds(self, value: Any) -> bool:
        return value in self.values


@dataclass(frozen=True)
class Range:
    """The numbers that a setting may take. Both ends are included."""

    low: float
    high: float
    step: float | None
    log: bool
    whole: bool

    @property
    def count(self) -> float:
        if not self.step:
            return math.inf
        return int((Decimal(repr(self.high)) - Decimal(repr(self.low))) / Decimal(repr(self.step))) + 1

    def at(self, index: int) -> float:
        """Gives the value so many steps from the start. Decimals keep 0.1 + 0.2 from becoming 0.30000000000000004."""
        value = Decimal(repr(self.low)) + index * Decimal(repr(self.step))
        return int(value) if self.whole else float(value)

    @property
    def values(self) -> Sequence[float]:
        return [self.at(index) for index in range(int(self.count))]

    def draw(self, rng: random.Random) -> float:
        if self.log:
            return self.tidy(math.exp(rng.uniform(math.log(self.low), math.log(self.high))))
        if self.step:
            return self.at(rng.randrange(int(self.count)))
        return self.tidy(rng.uniform(self.low, self.high))

    def tidy(self, value: float) -> float:
        """Gives the nearest value that a person would write, so that a sweep file can name the very same run."""
        if self.step:
            return self.at(min(max(round((value - self.low) / self.step), 0), int(self.count) - 1))
        # A narrow range needs more digits, or it would hold only a handful of values.
        digits = _DIGITS + max(0, int(math.log10(self.high / (self.high - self.low))))
        return min(max(float(f"{value:.{digits}g}"), self.low), self.high)

    def holds(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.tidy(value) == value


Dimension = Choices | Range


def size(space: Mapping[str, Dimension]) -> float:
    """Counts the points of a space, which may be infinite."""
    return math.prod(float(a.count if isinstance(a, Range) else len(a.values)) for a in space.values())


def draw(space: Mapping[str, Dimension], rng: random.Random) -> Point:
    return {name: dimension.draw(rng) for name, dimension in space.items()}


def holds(space: Mapping[str, Dimension], point: Point) -> bool:
    return space.keys() == point.keys() and all(space[name].holds(value) for name, value in point.items())


def merged(dimensions: Sequence[Dimension], tried: Iterable[Any]) -> Dimension:
    """Gives one dimension for a setting that several spaces have, which holds the values that were `tried`."""
    if len(set(dimensions)) == 1:
        return dimensions[0]
    ranges = [each for each in dimensions if isinstance(each, Range)]
    choices = [value for each in dimensions if isinstance(each, Choices) for value in each.values]
    if not ranges or None in choices:
        return Choices(tuple(dict.fromkeys([*choices, *tried])))
    ends = [*choices, *(end for each in ranges for end in (each.low, each.high))]
    whole = ranges[0].whole
    log = min(ends) > 0 and all(each.log for each in ranges)
    return Range(min(ends), max(ends), 1 if whole else None, log, whole)


def _range(name: str, node: Node, reader: Reader) -> Range:
    parts = node.mapping(_WANTED, ("from", "to", "step", "log"))
    kind = reader.parts.settings[name].kind
    if kind not in (int, float):
        raise node.refuse(f"{name} is not a number, so it has no range. Give it a list of choices.")
    low, high = (reader.value(name, parts[end]) if end in parts else None for end in ("from", "to"))
    log = parts["log"].value if "log" in parts else False
    if low is None or high is None or low >= high or not isinstance(log, bool) or (log and "step" in parts):
        raise node.refuse(_WANTED)
    if low < 0 or (log and not low):
        raise parts["from"].refuse(f"Start this range above 0, or give {name} a list of choices.")
    whole = kind is int
    step: Any = 1 if whole else None
    if "step" in parts:
        step = parts["step"].value
        is_number = isinstance(step, int | float) and not isinstance(step, bool)
        if not is_number or not 0 < step <= (high - low) * (1 + 1e-9) or kind(step) != step:
            number = "whole number" if whole else "number"
            raise parts["step"].refuse(f"Give a {number} above 0 that fits between `from` and `to`.")
        step = kind(step)
    found = Range(low, high, step, log, whole)
    if not step:
        return found
    # Optuna wants a range to end on one of its steps.
    return replace(found, high=found.at(int(found.count) - 1))


def read_spaces(node: Node, reader: Reader) -> tuple[Given, ...]:
    """Reads one space, or a list of them. In a list, a space may fix a setting by giving it one value."""
    if not node.is_list:
        return (_space(node, reader, may_fix=False),)
    items = node.items("List the spaces, as in `space: [{cell: gru, layers: [1, 2]}, {cell: tree}]`.")
    return tuple(_space(item, reader, may_fix=True) for item in items)


def _space(node: Node, reader: Reader, may_fix: bool) -> Given:
    """Reads each setting's `Dimension`."""
    space = Given()
    named = reader.named(node, "Write a space as `name: [choices]` or `name: {from: 1, to: 9}`.")
    for name, dimension in named.items():
        if isinstance(dimension.value, Mapping):
            space.values[name] = _range(name, dimension, reader)
        else:
            items = [dimension] if may_fix and not dimension.is_list else dimension.items(_WANTED)
            values = (cell_value({name: reader.value(name, item)}, name) for item in items)
            space.values[name] = Choices(tuple(dict.fromkeys(values)))
        space.places[name] = dimension.place
    if not space.values:
        raise InputError(
            f"{node.place}: the space is empty. Name a setting to vary, as in `cell: [gru, lstm]`."
        )
    return space

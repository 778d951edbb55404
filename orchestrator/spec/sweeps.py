"""A sweep as its file or a dict describes it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from grammar.cfg import BUNDLED
from orchestrator.errors import InputError
from orchestrator.limits import MAX_RUNS
from orchestrator.spec.documents import Node, find
from orchestrator.spec.extensions import Extension, activate
from orchestrator.spec.paths import locate
from orchestrator.spec.settings import PATHS, SETTINGS, Settings, check_name, coerce

PER_POINT = "per_point"
_SECTIONS = ("description", "extensions", "base", "grid", "cases", "seeds", "analysis")


@dataclass(frozen=True)
class Layer:
    """Some settings, and where each was written."""

    values: Settings = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str = ""
    base: Layer = field(default_factory=Layer)
    grid: Layer = field(default_factory=Layer)
    """Each setting's list of values."""
    cases: tuple[Layer, ...] = (Layer(),)
    seeds: int | str | tuple[int, ...] | None = None
    correlate: tuple[str, ...] = ()
    extensions: tuple[Extension, ...] = ()


def read_value(name: str, node: Node, folder: Path) -> Any:
    """A setting's value. Paths are taken from `folder`."""
    value = coerce(name, str(node.value) if isinstance(node.value, Path) else node.value, node.place)
    if name in PATHS and value and not (name == "grammar" and value in BUNDLED):
        path = locate(folder, value)
        if (
            name == "data_files" or Path(value).suffix or path.exists()
        ):  # else a misspelt name, which grammar reports
            return str(path)
    return value


def read_layer(node: Node, folder: Path) -> Layer:
    children = node.mapping("Write settings as `name: value`.")
    return Layer(
        {name: read_value(name, child, folder) for name, child in children.items()},
        {name: child.place for name, child in children.items()},
    )


def _range(node: Node) -> list[Node]:
    wanted = "Write a range as {from: 60, to: 357, step: 3}, with numbers, and a step that leads to its end."
    parts = node.mapping(wanted, ("from", "to", "step"))
    numbers = [parts[key].value if key in parts else None for key in ("from", "to", "step")]
    if not all(isinstance(n, int | float) and not isinstance(n, bool) and math.isfinite(n) for n in numbers):
        raise node.refuse(wanted)
    start, stop, step = (Decimal(repr(n if type(n) is int else float(n))) for n in numbers)  # type: ignore[arg-type]
    if not step or (stop - start) / step < 0:
        raise node.refuse(wanted)
    if (count := int((stop - start) / step) + 1) > MAX_RUNS:
        raise InputError(
            f"{node.place}: this range has {count:,} values; the limit is {MAX_RUNS:,}. Use a larger step."
        )
    return [Node(float(start + i * step), node.place) for i in range(count)]


def _grid(node: Node, folder: Path) -> Layer:
    grid = Layer()
    for name, axis in node.mapping("Write a grid as `name: [values]`.").items():
        check_name(name, axis.place)
        listed = (
            _range(axis)
            if isinstance(axis.value, Mapping)
            else axis.items(f"Give {name} a list of values, or a range.")
        )
        grid.values[name] = list(dict.fromkeys(read_value(name, item, folder) for item in listed))
        grid.places[name] = axis.place
    return grid


def _seeds(node: Node) -> int | str | tuple[int, ...]:
    wanted = f"`seeds` is a count from 1 up, a list of whole numbers, or {PER_POINT}."
    if node.value == PER_POINT:
        return PER_POINT
    if isinstance(node.value, list | tuple | range):
        return tuple(dict.fromkeys(coerce("seed", item.value, item.place) for item in node.items(wanted)))
    return node.whole(wanted)


def _correlate(node: Node) -> tuple[str, ...]:
    wanted = "Write `analysis: {correlate: [hidden_size]}`, naming numeric settings."
    names = []
    for listed in node.mapping(wanted, ("correlate",)).values():
        for item in listed.items(wanted):
            check_name(str(item.value), item.place)
            if SETTINGS[item.value].kind.__name__ not in ("int", "float"):
                raise item.refuse(wanted)
            names.append(str(item.value))
    return tuple(names)


def read_extensions(node: Node | None, folder: Path) -> tuple[Extension, ...]:
    """Read the named files and put them in force."""
    items = node.items("Write `extensions: [my_cell.py]`.") if node else []
    extensions = tuple(Extension.read(locate(folder, str(item.value))) for item in items)
    activate(extensions)
    return extensions


def read_sweep(document: Node, name: str, folder: Path) -> Sweep:
    sections = document.mapping("A sweep has sections such as `base:`, `grid:` and `seeds:`.", _SECTIONS)
    sections = {key: node for key, node in sections.items() if node.value is not None}
    extensions = read_extensions(sections.get("extensions"), folder)
    base = read_layer(sections["base"], folder) if "base" in sections else Layer()
    grid = _grid(sections["grid"], folder) if "grid" in sections else Layer()
    listed = sections["cases"].items("Write `cases` as a list of settings.") if "cases" in sections else []
    cases = tuple(read_layer(case, folder) for case in listed) or (Layer(),)
    for case in cases:
        for both in sorted(case.values.keys() & grid.values.keys()):
            raise InputError(f"{case.places[both]}: {both} is in the grid too. Keep it in one of the two.")
    for layer in (base, grid, *cases):
        if "seed" in layer.values and "seeds" in sections:
            raise InputError(
                f"{layer.places['seed']}: `seed` is set, and so is `seeds`. Keep one of the two."
            )
    return Sweep(
        name,
        str(sections["description"].value).strip() if "description" in sections else "",
        base,
        grid,
        cases,
        _seeds(sections["seeds"]) if "seeds" in sections else None,
        _correlate(sections["analysis"]) if "analysis" in sections else (),
        extensions,
    )


def load_sweep(sweep: str | Path) -> Sweep:
    """A bundled sweep by its name, or a sweep file."""
    path = find(sweep, "sweep")
    return read_sweep(Node.read(path), path.stem, path.parent)

"""Expands a sweep, with the user's overrides and selection, into its runs."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.limits import MAX_RUNS
from orchestrator.spec import quick as quick_form
from orchestrator.spec.documents import Node, parse
from orchestrator.spec.extensions import Extension, activate
from orchestrator.spec.runs import Resolver, Run, digest, expand_cell, with_defaults
from orchestrator.spec.settings import PATHS, SETTINGS, Settings, cell_value, check_name
from orchestrator.spec.sweeps import PER_POINT, Layer, Sweep, read_value


@dataclass(frozen=True)
class Selection:
    overrides: Layer = field(default_factory=Layer)
    where: Layer = field(default_factory=Layer)
    """Each setting's list of wanted values."""
    seeds: int | None = None
    quick: bool = False


@dataclass(frozen=True)
class Plan:
    name: str
    runs: list[Run]
    description: str = ""
    by: tuple[str, ...] = ()
    """The settings that tell its conditions apart."""
    correlate: tuple[str, ...] = ()
    quick: bool = False
    extensions: tuple[Extension, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.name} (quick)" if self.quick else self.name


def parse_flags(flags: Sequence[str], flag: str) -> dict[str, Any]:
    """`--set KEY=VALUE` or `--where KEY=V1,V2` as a dict."""
    found: dict[str, Any] = {}
    for text in flags:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{flag} {text}: write it as {flag} KEY=VALUE.")
        check_name(name, f"{flag} {text}")
        if name in found:
            raise InputError(f"{flag} {text}: {name} is given twice. Give it once.")
        if name in PATHS and value != "null":
            found[name] = value.split(",") if flag == "--where" else value
        else:
            found[name] = parse(f"[{value or 'null'}]" if flag == "--where" else value, f"{flag} {text}")
    return found


def select(
    overrides: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    quick: bool = False,
) -> Selection:
    if seeds is not None and seeds < 1:
        raise InputError(f"--seeds {seeds}: give a count from 1 up.")
    chosen, wanted = Layer(), Layer()
    for name, value in (overrides or {}).items():
        chosen.values[name], chosen.places[name] = read_value(name, Node(value, "--set"), Path.cwd()), "--set"
    for name, values in (where or {}).items():
        listed = values if isinstance(values, list | tuple | range) else [values]
        wanted.values[name] = [read_value(name, Node(value, "--where"), Path.cwd()) for value in listed]
    return Selection(chosen, wanted, seeds, quick)


def _seeds(sweep: Sweep, selection: Selection, given: Settings, on_grid: Settings) -> list[int]:
    if "seed" in given:
        listed = [given["seed"]]
    elif sweep.seeds == PER_POINT:
        listed = [int(digest(on_grid), 16) % 10**9]
    elif isinstance(sweep.seeds, tuple):
        listed = list(sweep.seeds)
    else:
        listed = list(range(selection.seeds or int(sweep.seeds or 1)))
    if selection.seeds:
        listed = listed[: selection.seeds] + [
            max(listed) + 1 + i for i in range(selection.seeds - len(listed))
        ]
    if "seed" in selection.where.values:
        listed = [seed for seed in listed if seed in selection.where.values["seed"]]
    return listed[: quick_form.SEEDS] if selection.quick and not selection.seeds else listed


@dataclass(frozen=True, slots=True)
class _Point:
    given: Settings
    on_grid: Settings
    case: Layer


def _points(sweep: Sweep, selection: Selection) -> list[_Point]:
    overrides = selection.overrides.values
    axes = {
        name: [overrides[name]] if name in overrides else values for name, values in sweep.grid.values.items()
    }
    each = selection.seeds or (len(sweep.seeds) if isinstance(sweep.seeds, tuple) else sweep.seeds)
    total = math.prod(map(len, axes.values())) * len(sweep.cases) * (each if isinstance(each, int) else 1)
    if total > MAX_RUNS:
        raise InputError(
            f"{sweep.name} has {total:,} runs; the limit is {MAX_RUNS:,}. Use a smaller grid or fewer seeds."
        )
    base, last, points = expand_cell(sweep.base.values), expand_cell(overrides), []
    for case, values in product(sweep.cases, product(*axes.values())):
        on_grid = dict(zip(axes, values, strict=True))
        points.append(_Point(base | expand_cell(case.values | on_grid) | last, on_grid, case))
    return points


def _where(points: list[_Point], sweep: Sweep, selection: Selection) -> list[_Point]:
    for name, wanted in selection.where.values.items():
        found = [
            _seeds(sweep, replace(selection, where=Layer(), quick=False), point.given, point.on_grid)
            if name == "seed"
            else [with_defaults(point.given)[name]]
            for point in points
        ]
        present = dict.fromkeys(value for values in found for value in values)
        for value in wanted:
            if value not in present:
                near = (
                    sorted(present, key=lambda v: abs(v - value))
                    if _numbers([value, *present])
                    else list(present)
                )
                shown = ", ".join(str(list(v) if isinstance(v, tuple) else v) for v in near[:8])
                raise InputError(
                    f"--where: no selected run of {sweep.name} has {name} = {value}. There are: {shown}."
                )
        points = [point for point, values in zip(points, found, strict=True) if set(values) & set(wanted)]
    return points


def _numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _quick(points: list[_Point], sweep: Sweep, selection: Selection) -> list[_Point]:
    for name in sweep.grid.values:
        values = list(dict.fromkeys(point.on_grid[name] for point in points))
        if _numbers(values) and name not in selection.where.values:
            points = [point for point in points if point.on_grid[name] in quick_form.thin(values)]
    overrides = expand_cell(selection.overrides.values)
    return [replace(point, given=quick_form.shrink(point.given) | overrides) for point in points]


def located(error: InputError, places: Mapping[str, str], otherwise: str) -> InputError:
    """The error, after the place where the first setting that it names was written."""
    named = (word for word in re.findall(r"\w+", str(error)) if word in places)
    return InputError(f"{places.get(next(named, ''), otherwise)}: {error}")


def varying(runs: Sequence[Run], names: Sequence[str]) -> tuple[str, ...]:
    """Those of `names` that differ among the runs; `cell` if it says all that `encoder` and `decoder` do."""
    halves = ["cell"] if all(run.settings["cell"] for run in runs) else ["encoder", "decoder"]
    wanted = [
        part for name in names for part in (halves if name in ("cell", "encoder", "decoder") else [name])
    ]
    return tuple(
        name
        for name in SETTINGS
        if name in wanted
        and name != "seed"
        and len({cell_value(run.settings, name) for run in runs if name in run.settings}) > 1
    )


def make_plan(sweep: Sweep, selection: Selection | None = None) -> Plan:
    selection = selection or Selection()
    activate(sweep.extensions)
    points = _where(_points(sweep, selection), sweep, selection)
    if selection.quick:
        points = _quick(points, sweep, selection)
    resolver = Resolver(tuple(extension.digest for extension in sweep.extensions), selection.quick)
    runs: dict[str, Run] = {}
    for point in points:
        try:
            made = resolver.runs(point.given, _seeds(sweep, selection, point.given, point.on_grid))
        except InputError as error:
            places = sweep.base.places | point.case.places | sweep.grid.places | selection.overrides.places
            raise located(error, places, sweep.name) from None
        runs |= {run.id: run for run in made}
    planned = list(runs.values())
    by = varying(planned, [*sweep.grid.values, *(name for case in sweep.cases for name in case.values)])
    correlate = tuple(name for name in sweep.correlate if name in by)
    return Plan(sweep.name, planned, sweep.description, by, correlate, selection.quick, sweep.extensions)

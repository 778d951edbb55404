"""The section of a search's page that says what was searched, and how."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from hiersweep.orchestrator.analysis.labels import show
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import listed
from hiersweep.orchestrator.common.console import count
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.report.page import Block, Column, Datasets, TableBlock, Text
from hiersweep.orchestrator.searching import wording
from hiersweep.orchestrator.searching.definition import Search
from hiersweep.orchestrator.searching.loop import Findings
from hiersweep.orchestrator.searching.space import Choices, Dimension


def _choices_text(values: Iterable[Any]) -> str:
    return " | ".join(dict.fromkeys(show(value) or "none" for value in values))


def _dimension_text(dimension: Dimension) -> str:
    if isinstance(dimension, Choices):
        return _choices_text(dimension.values)
    ends = f"{show(dimension.low)} to {show(dimension.high)}"
    if dimension.log:
        return f"{ends}, log scale"
    return f"{ends} in steps of {show(dimension.step)}" if dimension.step else ends


def _rules(search: Search, summary: Row) -> str:
    goal = f"each task's median {search.metric}" if search.pareto else wording.objective_text(summary)
    text = (
        f"Optuna's TPE maximized {goal} on the search half of the gen set ({listed(search.tasks)}), among candidates "
        f"with a median {search.constraint} of at least {search.minimum:g}{wording.on_every_task(summary)}."
    )
    if len(search.rounds) == 1:
        return f"{text} Each candidate got {count(search.seeds, 'seed')}."
    totals = listed([f"{seeds.stop:,}" for seeds in search.rounds])
    return (
        f"{text} Rounds brought a candidate to {totals} seeds. It went on to the next round if it met that "
        f"constraint and was among the best {search.keep:.0%} so far, or if finalists were lacking."
    )


def _spaces(search: Search, data: Datasets) -> list[Block]:
    rows = [
        {"space": number, "setting": name, "values": _dimension_text(dimension)}
        for number, space in enumerate(search.spaces, 1)
        for name, dimension in space.values.items()
    ]
    data["space"] = pl.DataFrame(rows)
    columns = [Column("setting", "setting"), Column("searched over", "values")]
    if len(search.spaces) > 1:
        columns.insert(0, Column("space", "space", "count"))
    everywhere = set.intersection(*(set(space.values) for space in search.spaces))
    fixed = search.base.values | search.overrides.values
    others = {name: value for name, value in fixed.items() if name not in everywhere}
    return [TableBlock("space", columns), Text(f"Other settings: {wording.describe(others)}.")]


def _quick_settings(found: Findings, data: Datasets) -> list[Block]:
    """Lists the values that were really trained, since --quick shrinks those of the file."""
    planner = found.planner
    used: dict[str, list[Any]] = {}
    for candidate in found.candidates:
        given = planner.given(candidate.point)
        for run in planner.runs(candidate.point, [0]):
            for name in run.settings:
                if name in given:
                    used.setdefault(name, []).append(cell_value(run.settings, name))
    rows = [{"setting": name, "values": _choices_text(values)} for name, values in used.items()]
    data["space"] = pl.DataFrame(rows)
    columns = [Column("setting", "setting"), Column("trained with", "values")]
    return [TableBlock("space", columns, "The settings of the quick runs. All others have their defaults.")]


def method_blocks(found: Findings, summary: Row, data: Datasets) -> list[Block]:
    search = found.planner.search
    settings = _quick_settings(found, data) if search.quick else _spaces(search, data)
    return [Text(_rules(search, summary)), *settings]

"""Notes on the parts of a sweep that have no effect on its runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hiersweep.grammar.config import DATA
from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config import ignored
from hiersweep.orchestrator.config.plans import defines_condition
from hiersweep.orchestrator.config.points import Point, sample_run
from hiersweep.orchestrator.config.replicates import OTHER_SEEDS, SEEDS
from hiersweep.orchestrator.config.resolver import Resolver
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.config.selection import Selection
from hiersweep.orchestrator.config.sweeps import Sweep


def _asked_for(sweep: Sweep, selection: Selection) -> dict[str, str]:
    """Gives the place of each setting whose value asks for something."""
    asked = {}
    for layer in (sweep.base, *sweep.cases, selection.overrides):
        for name, value in layer.values.items():
            if ignored.asks_for_something(name, [value]):
                asked[name] = layer.places[name]
    for layer in (sweep.grid, selection.axes):
        for name, values in layer.values.items():
            if ignored.asks_for_something(name, values):
                asked[name] = layer.places[name]
    return asked


def idle_notes(
    sweep: Sweep, selection: Selection, every: Sequence[Point], runs: Sequence[Run], resolver: Resolver
) -> Iterator[str]:
    """Notes the settings that affect no run. Those of the file may affect runs that `--where` leaves out."""
    asked = _asked_for(sweep, selection)
    idle = asked.keys() - set().union(*(run.settings for run in runs))
    flagged = selection.set_values.keys()
    if selection.where.values:
        for point in every:
            if not idle - flagged:
                break
            run = sample_run(point, resolver)
            # Without a run, the flags do not go with this point, and its case gets the benefit of the doubt.
            used = run.settings.keys() if run else point.case.values.keys()
            idle -= (used | (point.given.keys() & {"init_from"})) - flagged
    for name, place in asked.items():
        if name in idle:
            yield ignored.idle_note(name, place, resolver.parts)


def _effect(run: Run) -> int:
    """Gives a hash that is equal for the runs that differ at most in their seed."""
    own = tuple(
        (name, value)
        for name, value in run.settings.items()
        if name not in DATA and (name in ("label", *OTHER_SEEDS) or defines_condition(name))
    )
    return hash((run.data_key, own))


def repeated_value_notes(sweep: Sweep, made: Sequence[tuple[Point, Run]]) -> Iterator[str]:
    """Notes the axes of the grid on which two values give the same runs, though the setting applies."""
    for name in sweep.grid.values:
        if name == "seed" or not any(name in run.settings for _, run in made):
            continue
        effects: dict[Any, set[int]] = defaultdict(set)
        for point, run in made:
            effects[point.on_grid[name]].add(_effect(run))
        if len(set(map(frozenset, effects.values()))) < len(effects):
            yield (
                f"{sweep.grid.places[name]}: some values of {name} give the same runs, which are trained once. "
                "Remove the repeats, or the setting that outranks this one."
            )


def gen_set_notes(declared: Mapping[GenSet, str], runs: Sequence[Run], resolver: Resolver) -> Iterator[str]:
    """Refuses a declared gen set that no run can have, and notes those that only some can."""
    made = {gen_set.name for run in runs for gen_set in run.gen_sets}
    places = {gen_set.name: place for gen_set, place in declared.items()}
    for name, reason in resolver.unmade.items():
        if name in made:
            yield f"The gen set {name} is left out for some runs: {reason}"
        elif name in places:
            raise InputError(f"{places[name]}: the gen set {name} cannot be made: {reason}")
        else:
            yield f"The gen set {name} is left out: {reason}"


def correlation_notes(sweep: Sweep, varied: Sequence[str]) -> Iterator[str]:
    for name in sweep.correlate:
        if name in SEEDS:
            yield f"analysis: {name} gets no correlation, since seeds only make replicates. Remove it."
        elif name not in varied:
            yield f"analysis: {name} gets no correlation, since the sweep does not vary it. Put it in the grid."

"""Expands a sweep, with the user's overrides and selection, into the plan of its runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config import ignored, plan_notes
from hiersweep.orchestrator.config import quick as quick_form
from hiersweep.orchestrator.config.adaptive import with_interval_widths
from hiersweep.orchestrator.config.gen_sets import condition_files
from hiersweep.orchestrator.config.parts import Parts
from hiersweep.orchestrator.config.plans import Outline, Plan, UserCode, located, varying
from hiersweep.orchestrator.config.points import (
    Point,
    points_of,
    sample_run,
    seeds_of,
    shared_seeds,
    shrunk,
    thinned,
)
from hiersweep.orchestrator.config.replicates import refuse_copies
from hiersweep.orchestrator.config.resolver import Resolver
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.config.selection import Selection
from hiersweep.orchestrator.config.sweeps import Sweep
from hiersweep.orchestrator.config.versions import OriginPlans, versions_of
from hiersweep.orchestrator.config.where import rows_where
from hiersweep.setting import Settings


def _shown_settings(point: Point, resolver: Resolver) -> Settings:
    """Gives the settings that a table would show for the point's runs at full size."""
    run = sample_run(point, resolver)
    if not run:
        return resolver.with_defaults(point.given)
    return run.settings | {"init_from": point.given.get("init_from")}


def _points_where(points: list[Point], sweep: Sweep, selection: Selection, resolver: Resolver) -> list[Point]:
    """Applies `--where` before the runs are made, since a point that it leaves out need not be sound."""
    if not selection.where.values:
        return points
    settings = [_shown_settings(point, resolver) for point in points]
    places = list(range(len(points)))
    for name, wanted in selection.where.values.items():
        if name == "init_run":  # Only a run has one.
            continue
        rows: list[tuple[int, Any]]
        if name == "seed":
            rows = [(i, seed) for i in places for seed in seeds_of(points[i], sweep, selection.seeds)]
        else:
            rows = [(i, settings[i].get(name)) for i in places]
        kept = rows_where(rows, lambda row: row[1], name, wanted, sweep.name)
        places = list(dict.fromkeys(i for i, _ in kept))
    return [points[i] for i in places]


def _runs_of(point: Point, sweep: Sweep, selection: Selection, resolver: Resolver) -> list[Run]:
    seeds = seeds_of(point, sweep, selection.seeds)
    if "seed" in selection.where.values:
        seeds = [seed for seed in seeds if seed in selection.where.values["seed"]]
    if selection.quick and not selection.seeds:
        seeds = seeds[: quick_form.SEEDS]
    try:
        return resolver.runs(point.given, seeds)
    except InputError as error:
        layers = (sweep.base, point.case, sweep.grid, selection.overrides, selection.axes)
        places = {name: place for layer in layers for name, place in layer.places.items()}
        raise located(error, places, sweep.name) from None


def _expand(
    points: Sequence[Point], sweep: Sweep, selection: Selection, resolver: Resolver
) -> tuple[list[Run], list[Run]]:
    """Gives all the runs, each once, and then the first run of each point."""
    runs: dict[str, Run] = {}
    samples = []
    for point in points:
        made = _runs_of(shrunk(point, resolver) if selection.quick else point, sweep, selection, resolver)
        twin = runs.get(made[0].id)
        if twin and twin.settings.get("label") != made[0].settings.get("label"):
            raise InputError(
                f"{point.case.places.get('label', sweep.name)}: two cases give the same runs under different labels. "
                "Remove one, or give them settings that differ in their effect."
            )
        runs |= {run.id: run for run in made}
        samples.append(made[0])
    planned = list(runs.values())
    if "init_run" in selection.where.values:
        wanted = selection.where.values["init_run"]
        planned = rows_where(
            planned, lambda run: run.settings.get("init_run"), "init_run", wanted, sweep.name
        )
    return planned, samples


def _full_sizes(made: Sequence[tuple[Point, Run]], resolver: Resolver) -> dict[str, list[Settings]]:
    sizes: dict[str, list[Settings]] = {}
    for point, run in made:
        full = resolver.with_defaults(point.given)
        small = shrunk(point, resolver).given
        changed = {name: full[name] for name in small if name in run.settings and small[name] != full[name]}
        sizes.setdefault(run.condition, []).append(changed)
    return sizes


def make_plan(sweep: Sweep, selection: Selection, parts: Parts, origins: OriginPlans) -> Plan:
    origins = cache(origins)
    quick = selection.quick or sweep.already_quick
    if sweep.already_quick:
        selection = replace(selection, quick=False)
    gen_sets = [quick_form.small(each) if selection.quick else each for each in sweep.gen_sets]
    resolver = Resolver(parts, quick, gen_sets, lambda name: origins(name).runs)
    # This one also meets the points that are left out, whose notes are not wanted.
    surveyor = Resolver(parts)

    every = points_of(sweep, selection)
    points = _points_where(every, sweep, selection, surveyor)
    if selection.quick:
        points = thinned(points, sweep, selection)
    runs, samples = _expand(points, sweep, selection, resolver)
    refuse_copies(runs)
    made = list(zip(points, samples, strict=True))

    in_cases = list(dict.fromkeys(name for case in sweep.cases for name in case.values))
    varied = [*sweep.grid.values, *selection.axes.values, *in_cases]
    by = varying(samples, varied, parts)
    notes = [*sweep.notes, *selection.notes, *resolver.notes]
    notes += plan_notes.gen_set_notes(sweep.gen_sets, samples, resolver)
    notes += plan_notes.idle_notes(sweep, selection, every, samples, surveyor)
    if not selection.quick:  # Shrinking makes many values the same.
        notes += plan_notes.repeated_value_notes(sweep, made)
    notes += plan_notes.correlation_notes(sweep, varied)
    notes += ignored.part_notes(samples, parts)
    notes += ignored.unused_extensions(ignored.named_parts(point.given for point in every), parts)

    version, trial_of = versions_of(every, sweep, selection, parts, origins)
    full_sizes = _full_sizes(made, resolver) if selection.quick else {}
    width = sweep.interval_width
    plan = Plan(
        sweep.name,
        runs,
        sweep.description,
        by=by,
        correlate=tuple(name for name in sweep.correlate if name in by),
        quick=quick,
        parts=parts,
        notes=tuple(dict.fromkeys(notes)),
        version=version,
        analysis=sweep.analysis,
        overrides=selection.set_values,
        trial_of=trial_of,
        outline=Outline(shared_seeds(sweep, every), varied, in_cases, sweep.correlate, full_sizes, width),
        code=UserCode(parts.extensions, parts.metric_files, condition_files(sweep.gen_sets)),
    )
    return with_interval_widths(plan, {run.condition: width for run in runs} if width else {}, selection)

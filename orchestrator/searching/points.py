"""From a point of the space to its runs."""

import math
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from hiersweep.grammar import DataConfig, DataError
from hiersweep.grammar.config import SENTENCES
from hiersweep.grammar.formats.locating import find_files, locate
from hiersweep.grammar.tasks.task import NO_TASK
from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config import ignored
from hiersweep.orchestrator.config.gen_sets import condition_files
from hiersweep.orchestrator.config.plan_notes import gen_set_notes
from hiersweep.orchestrator.config.plans import Plan, UserCode, located
from hiersweep.orchestrator.config.quick import shrink, small
from hiersweep.orchestrator.config.resolver import Resolver
from hiersweep.orchestrator.config.runs import Run, expand_cell
from hiersweep.orchestrator.config.settings import SETTINGS
from hiersweep.orchestrator.config.sweeps import Given
from hiersweep.orchestrator.searching.definition import DEFAULT_METRIC, EARLY_STOP, Search
from hiersweep.orchestrator.searching.space import Choices, Point, draw
from hiersweep.orchestrator.store.records import LEARNED
from hiersweep.setting import Settings

_TRIES_PER_CHOICE = 2000
_SAMPLED_POINTS = 200


def _asked(value: Any) -> Sequence[Any]:
    """Gives the values that a setting of the base or of a space asks for."""
    return value.values if isinstance(value, Choices) else [value]


def _lacks_test(data: DataConfig) -> bool:
    return "test" not in locate(data).splits if data.data_files else not data.test_size


def _early_stop(whole: Run, search: Search) -> Settings:
    """Gives the setting that abandons a hopeless run halfway, if it is evaluated in time and has to learn at all."""
    every = whole.settings["eval_every"]
    step = math.ceil(whole.expected_steps / 2 / every) * every
    if step >= whole.expected_steps or search.minimum < SETTINGS["abandon_below"].default:
        return {}
    return {"abandon_step": step}


class Planner:
    """Turns the points of a search's spaces into runs."""

    def __init__(self, search: Search) -> None:
        self.search = search
        gen_sets = [small(each) if search.quick else each for each in search.gen_sets]
        self._resolver = Resolver(search.parts, search.quick, gen_sets)
        fixed = search.base.values | search.overrides.values
        self._own_early_stop = {name: fixed[name] for name in EARLY_STOP if name in fixed}
        self.notes: list[str] = []

    def given(self, point: Point) -> Settings:
        """Gives what a sweep file would have to say for this point's whole runs, apart from task and seed."""
        search = self.search
        places = search.varied
        sampled = {name: search.parts.coerce(name, value, places[name]) for name, value in point.items()}
        overrides = expand_cell(search.overrides.values)
        given = expand_cell(search.base.values) | expand_cell(sampled) | overrides
        if search.quick:
            given = shrink(given, self._resolver) | overrides
        return {name: value for name, value in given.items() if name not in EARLY_STOP}

    def runs(self, point: Point, seeds: Iterable[int]) -> list[Run]:
        """Gives the point's whole runs on every task. It raises InputError if the settings make no sense together."""
        return self._runs(self.given(point), list(seeds))

    def stoppable_runs(self, point: Point, seeds: Iterable[int]) -> list[Run]:
        """Gives the same runs with the rule that abandons those that do not learn. It is part of their ids."""
        given = self.given(point)
        whole = self._runs(given, [0])[0]
        return self._runs(given | _early_stop(whole, self.search) | self._own_early_stop, list(seeds))

    def _runs(self, given: Settings, seeds: list[int]) -> list[Run]:
        runs = [
            run for task in self.search.tasks for run in self._resolver.runs(given | {"task": task}, seeds)
        ]
        metric = self.search.metric
        for run in runs:
            is_language_model = run.data.form == SENTENCES
            if run.settings.get("evidence") == "linear":
                raise InputError("evidence: linear has no gen_hierarchical to search on. Use other evidence.")
            if run.settings.get("gen_size") == 0:
                raise InputError("gen_size: 0 leaves a search nothing to score. Raise it.")
            if metric == DEFAULT_METRIC and run.settings["task"] == NO_TASK and not is_language_model:
                raise InputError(
                    "task: none has no gen_hierarchical to search on. Write `metric: gen_exact`."
                )
            if is_language_model and metric.endswith("_exact"):
                raise InputError(f"form: sentences has no {metric}. Leave `metric` out, or use another form.")
        return runs

    def identity(self, point: Point) -> tuple[str, ...]:
        """Gives a key that is equal for points that differ only in settings that do not apply to them."""
        return tuple(run.id for run in self.runs(point, [0]))

    def applied(self, point: Point) -> Settings:
        """Gives those settings of the point that have an effect, with the values that are trained."""
        given = self.given(point)
        runs = self.runs(point, [0])
        return {
            name: given.get(name, value)
            for name, value in point.items()
            if any(name in run.settings for run in runs)
        }

    def plan(self, runs: list[Run]) -> Plan:
        search = self.search
        by = tuple(name for name in search.parts.settings if name == "task" or name in search.varied)
        return Plan(
            search.name,
            runs,
            search.description,
            by,
            (),
            search.quick,
            search.parts,
            version=search.key[:8],
            search=search.key,
            overrides=search.set_flags,
            code=UserCode(
                search.parts.extensions, search.parts.metric_files, condition_files(search.gen_sets)
            ),
        )

    def sample(self) -> list[Run]:
        """Gives the runs of some random points that can be trained."""
        rng = random.Random(0)
        found: dict[str, Run] = {}
        for _ in range(_TRIES_PER_CHOICE):
            point = draw(rng.choice(self.search.spaces).values, rng)
            with suppress(InputError):
                found |= {run.id: run for run in self.runs(point, range(self.search.seeds))}
            if len(found) >= _SAMPLED_POINTS:
                break
        return list(found.values())

    def data_files(self) -> set[Path]:
        """Gives the user's files of examples that any point may read."""
        fixed = self.search.base.values | self.search.overrides.values
        found: set[Path] = set()
        for space in (each.values for each in self.search.spaces):
            choices = (
                space[n].values if n in space else [fixed.get(n)] for n in ("data_files", "data_splits")
            )
            for prefix, splits in product(*choices):
                with suppress(DataError):  # no such point is ever trained
                    found.update(find_files(DataConfig(data_files=prefix, data_splits=splits)).values())
        return found

    def check(self) -> list[str]:
        """Refuses a space with a choice that goes with nothing, and gives notes on what affects no point."""
        search = self.search
        parts = search.parts
        by_space = [self._tried(space) for space in search.spaces]
        tried = [run for runs in by_space for run in runs]
        if search.min_skill is None and any(run.data.form == SENTENCES for run in tried):
            raise InputError(
                f"{search.name}: form: sentences has no test_exact. Write `min_skill: {LEARNED}` in the search's "
                "file, in place of any `min_test_exact`."
            )
        notes = [*search.notes, *self._resolver.notes, *gen_set_notes(search.gen_sets, tried, self._resolver)]
        if any(_lacks_test(data) for data in {run.data for run in tried}):
            stand_in = (
                "dev_exact stands in for test_exact"
                if search.min_skill is None
                else "skill is measured on the dev set"
            )
            notes.append(f"There is no test set, so {stand_in}.")
        layers = [(search.base, tried), *zip(search.spaces, by_space, strict=True), (search.overrides, tried)]
        for layer, runs in layers:
            applying = {name for run in runs for name in run.settings}
            notes += [
                ignored.idle_note(name, layer.places[name], parts)
                for name, value in layer.values.items()
                if name not in applying and ignored.asks_for_something(name, _asked(value))
            ]
        notes += ignored.part_notes(tried, parts)
        notes += ignored.unused_extensions(ignored.named_parts(run.settings for run in tried), parts)
        self.notes = list(dict.fromkeys(notes))
        return self.notes

    def _tried(self, space: Given) -> list[Run]:
        """Gives the runs of a point for each choice of the space, and of some random points."""
        rng = random.Random(0)
        choices = [
            (name, value)
            for name, each in space.values.items()
            if isinstance(each, Choices)
            for value in each.values
        ]
        wanted = [None, *choices, *[None] * (_SAMPLED_POINTS // len(self.search.spaces))]
        return [run for choice in wanted for run in self._some_runs(space, choice, rng)]

    def _some_runs(self, space: Given, choice: tuple[str, Any] | None, rng: random.Random) -> list[Run]:
        """Gives the runs of a random point that has this choice and makes sense. It refuses if it finds none."""
        search = self.search
        fixed = dict([choice]) if choice else {}
        for _ in range(_TRIES_PER_CHOICE):
            try:
                return self.stoppable_runs(draw(space.values, rng) | fixed, [0])
            except InputError as error:
                problem = error
        if choice:
            name, value = choice
            raise InputError(
                f"{space.places[name]}: no point of the space can have {name}: {value}. {problem}"
            )
        raise located(problem, search.base.places | space.places | search.overrides.places, search.name)

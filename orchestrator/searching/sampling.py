"""Proposes points with an Optuna sampler, never the same runs twice."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import FrozenTrial, TrialState

from hiersweep.orchestrator.config.documents import digest
from hiersweep.orchestrator.searching.candidates import Candidate, Standing
from hiersweep.orchestrator.searching.definition import Search
from hiersweep.orchestrator.searching.space import Choices, Dimension, Point, draw, holds, merged, size

CONSTRAINT = "test_exact_shortfall"
_SPACE = "which space"  # No setting has a blank in its name.
_LEAST_RANDOM_POINTS = 6
_SAMPLER_TRIES = 12
_RANDOM_TRIES = 2000
_MOST_LISTED = 100_000  # points of a space that is gone through in order

MakeSampler = Callable[[int, int], optuna.samplers.BaseSampler]
"""A function that takes a seed, and the number of results before which the sampler draws at random."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


def tpe(seed: int, random_trials: int) -> optuna.samplers.BaseSampler:
    """Makes the sampler that did best in benchmarks/search.py. It models jointly the settings that occur together."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=random_trials, multivariate=True, group=True
        )


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if isinstance(dimension, Choices):
        return distributions.CategoricalDistribution(dimension.values)
    if dimension.whole:
        return distributions.IntDistribution(
            int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1)
        )
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def _suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    if isinstance(dimension, Choices):
        return trial.suggest_categorical(name, dimension.values)
    if dimension.whole:
        step = int(dimension.step or 1)
        return trial.suggest_int(name, int(dimension.low), int(dimension.high), step=step, log=dimension.log)
    return trial.suggest_float(name, dimension.low, dimension.high, step=dimension.step, log=dimension.log)


def _dimensions(search: Search, name: str) -> list[Dimension]:
    return [space.values[name] for space in search.spaces if name in space.values]


def distributions_of(
    search: Search, candidates: Sequence[Candidate]
) -> dict[str, distributions.BaseDistribution]:
    """Gives one distribution for each setting, whatever the space, for those who read the trials."""
    found = {}
    for name in sorted(search.varied):
        tried = [each.point[name] for each in candidates if name in each.point]
        found[name] = _distribution(merged(_dimensions(search, name), tried))
    return found


def objective_names(search: Search) -> list[str]:
    return list(search.tasks) if search.pareto or len(search.tasks) == 1 else ["worst task"]


def objectives(standing: Standing, search: Search) -> list[float]:
    return [standing.gen[task] for task in search.tasks] if search.pareto else [standing.worst]


class Sampler:
    """Proposes points. It keeps no study, since a candidate's figure changes with each round."""

    def __init__(self, search: Search, is_new: Callable[[Point], bool], make: MakeSampler = tpe) -> None:
        self._search = search
        self._is_new = is_new
        self._make = make
        self._spaces = [dict(sorted(space.values.items())) for space in search.spaces]
        self._which = Choices(tuple(range(len(self._spaces))))

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        """Gives the next point, or None when no new one is left. It follows from these candidates alone."""
        return next(filter(self._is_new, self._proposals(candidates)), None)

    def _parameter(self, name: str, space: int) -> str:
        """Names a setting for Optuna. Spaces that give it the same values share what is learned about it."""
        return name if len(set(_dimensions(self._search, name))) == 1 else f"{name} in space {space}"

    def _trial(self, candidate: Candidate) -> FrozenTrial:
        index = next(i for i, space in enumerate(self._spaces) if holds(space, candidate.point))
        params = {_SPACE: index}
        known = {_SPACE: _distribution(self._which)}
        for name, dimension in self._spaces[index].items():
            params[self._parameter(name, index)] = candidate.point[name]
            known[self._parameter(name, index)] = _distribution(dimension)
        standing = candidate.standing
        if not standing:
            state = TrialState.FAIL if candidate.standings else TrialState.RUNNING
            return optuna.create_trial(state=state, params=params, distributions=known)
        return optuna.create_trial(
            values=objectives(standing, self._search),
            params=params,
            distributions=known,
            constraints={CONSTRAINT: standing.shortfall},
        )

    def _proposals(self, candidates: Sequence[Candidate]) -> Iterator[Point]:
        """Yields the sampler's points, then random ones, and then all."""
        search = self._search
        rng = random.Random(digest([search.sampler_seed, len(candidates)]))
        study = optuna.create_study(directions=["maximize"] * len(objective_names(search)))
        study.add_trials(map(self._trial, candidates))
        for _ in range(_SAMPLER_TRIES):
            study.sampler = self._make(rng.getrandbits(32), max(search.batch, _LEAST_RANDOM_POINTS))
            trial = study.ask()
            index = _suggest(trial, _SPACE, self._which)
            point = {
                name: dimension.tidy(_suggest(trial, self._parameter(name, index), dimension))
                for name, dimension in self._spaces[index].items()
            }
            study.tell(trial, state=TrialState.FAIL)  # Samplers ignore failed trials, so it leaves no trace.
            yield point
        for _ in range(_RANDOM_TRIES):
            yield draw(rng.choice(self._spaces), rng)
        for space in self._spaces:
            if size(space) <= _MOST_LISTED:
                for values in product(*(dimension.values for dimension in space.values())):
                    yield dict(zip(space, values, strict=True))

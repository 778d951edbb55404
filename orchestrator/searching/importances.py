"""Which settings set the best candidates apart."""

import warnings
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.importance import PedAnovaImportanceEvaluator

from hiersweep.orchestrator.searching.loop import Findings

LEAST_CANDIDATES = 8
TOP_SHARE = 0.25
_MOST_LEVELS = 5


def _levels(values: Sequence[Any]) -> dict[Any, int]:
    """Numbers the values that a setting had. Many different numbers fall into bins of about equal counts.

    PED-ANOVA smooths numbers and choices differently, which can give nearly all importance to a number on which the
    best candidates agree. So every setting is given to it as a choice.
    """
    distinct = list(dict.fromkeys(values))
    if len(distinct) <= _MOST_LEVELS or not all(isinstance(value, int | float | None) for value in distinct):
        return {value: level for level, value in enumerate(distinct)}
    numbers = sorted(value for value in values if value is not None)
    levels: dict[Any, int] = {None: -1} if None in distinct else {}
    return levels | {value: bisect_left(numbers, value) * _MOST_LEVELS // len(numbers) for value in numbers}


def importances(found: Findings, task: str | None = None) -> dict[str, float]:
    """Gives PED-ANOVA shares for one task or the worst, or none if the candidates are too few or none stands out.

    Pruned candidates count with the seeds they got. Those that did not learn rank below all that did.
    """
    scored = [(each.point, each.standing) for each in found.candidates if each.standing]
    lowest = min([0.0, *(figure for _, standing in scored for figure in standing.gen.values())])
    values = []
    for _, standing in scored:
        figure = standing.gen[task] if task else standing.worst
        values.append(figure if standing.learned else lowest - standing.shortfall)
    learned = any(standing.learned for _, standing in scored)
    if len(values) < LEAST_CANDIDATES or not learned or len(set(values)) == 1:
        return {}

    points = [{name: point[name] for name in found.planner.applied(point)} for point, _ in scored]
    levels = {
        name: _levels([point[name] for point in points if name in point])
        for name in found.planner.search.varied
    }
    study = optuna.create_study(direction="maximize")
    for point, value in zip(points, values, strict=True):
        params = {name: levels[name][point[name]] for name in point}
        choices = {name: CategoricalDistribution(sorted(set(levels[name].values()))) for name in point}
        study.add_trial(optuna.create_trial(value=value, params=params, distributions=dict(choices)))
    with warnings.catch_warnings(action="ignore"):
        raw = PedAnovaImportanceEvaluator(target_quantile=TOP_SHARE).evaluate(study)
    total = sum(sorted(raw.values()))  # sorted, so that rounding does not depend on Optuna's order
    varied = [name for name in sorted(raw) if len(levels[name]) > 1]
    return {name: raw[name] / total for name in varied} if total > 1e-9 else {}

"""Which settings set the best candidates apart."""

import warnings

import optuna
from optuna.importance import PedAnovaImportanceEvaluator

from hiersweep.orchestrator.searching.loop import Findings
from hiersweep.orchestrator.searching.sampling import distributions_of

LEAST_CANDIDATES = 8
TOP_SHARE = 0.25


def importances(found: Findings, task: str | None = None) -> dict[str, float]:
    """Gives PED-ANOVA shares for one task or the worst, or none if the candidates are too few or none stands out.

    Pruned candidates count with the seeds they got. Those that did not learn rank below all that did.
    """
    study = optuna.create_study(direction="maximize")
    known = distributions_of(found.planner.search, found.candidates)
    figures = [figure for each in found.candidates if each.standing for figure in each.standing.gen.values()]
    lowest = min([0.0, *figures])
    values = []
    learned = False
    for candidate in found.candidates:
        standing = candidate.standing
        if standing:
            figure = standing.gen[task] if task else standing.worst
            values.append(figure if standing.learned else lowest - standing.shortfall)
            learned |= standing.learned
            params = {name: candidate.point[name] for name in found.planner.applied(candidate.point)}
            own = {name: known[name] for name in params}
            study.add_trial(optuna.create_trial(value=values[-1], params=params, distributions=own))
    if len(values) < LEAST_CANDIDATES or not learned or len(set(values)) == 1:
        return {}
    with warnings.catch_warnings(action="ignore"):
        raw = PedAnovaImportanceEvaluator(target_quantile=TOP_SHARE).evaluate(study)
    total = sum(sorted(raw.values()))  # sorted, so that rounding does not depend on Optuna's order
    return {name: raw[name] / total for name in sorted(raw)} if total > 1e-9 else {}

"""How MLflow shows a condition: the figures of its summary run."""

from collections.abc import Mapping, Sequence

import numpy as np

from hiersweep.orchestrator.analysis.stats.intervals import median_interval
from hiersweep.orchestrator.analysis.stats.sequences import sequence_interval
from hiersweep.orchestrator.config.replicates import are_independent
from hiersweep.orchestrator.store.records import LEARNED
from hiersweep.orchestrator.store.results import COMPLETE
from hiersweep.orchestrator.tracking.updates import CURVES, Mirrored

RANK_SCORE = "rank_score"
"""The conditions are sorted by this metric, since MLflow sorts by only one."""
LAST_RANK = -1.0
ACCEPTED = "accepted"
"""This is a search's verdict on a candidate that it did not reject."""
_WITH_INTERVALS = ("_exact", "_hierarchical", "_pairs", "_perplexity")


def _rank_score(finished: Sequence[Mirrored], figures: Mapping[str, float], verdict: str | None) -> float:
    """Gives the median of gen_hierarchical, unless that says nothing because the task was not learned."""
    if verdict:  # a search has its own bar for learning the task
        eligible = verdict == ACCEPTED
    else:
        known = [run.skill for run in finished if run.skill is not None]
        eligible = not known or float(np.median(known)) >= LEARNED
    if not finished or not eligible:
        return LAST_RANK
    return figures.get("median_gen_hierarchical", 0.0)


def summary_figures(runs: Sequence[Mirrored], verdict: str | None, adaptive: bool) -> dict[str, float]:
    """Gives the counts, the medians and the intervals of a condition's runs, and its place in the ranking.

    Runs that share a seed of some kind get no interval here. The report has one that allows for that.
    """
    statuses = [run.tags.get("status") for run in runs]
    figures: dict[str, float] = {f"runs_{status}": statuses.count(status) for status in (*COMPLETE, "failed")}
    finished = [run for run in runs if run.tags.get("status") == "finished"]
    figures["runs_learned"] = [run.tags.get("learned") for run in finished].count("true")
    interval_of = sequence_interval if adaptive else median_interval
    independent = are_independent([run.params for run in finished])
    for name in sorted({name for run in finished for name in run.metrics}.difference(CURVES.values())):
        values = [run.metrics[name] for run in finished if name in run.metrics]
        figures[f"median_{name}"] = round(float(np.median(values)), 12)
        interval = interval_of(values) if independent and name.endswith(_WITH_INTERVALS) else None
        if interval:
            figures[f"low_{name}"], figures[f"high_{name}"] = interval
    figures[RANK_SCORE] = _rank_score(finished, figures, verdict)
    return figures

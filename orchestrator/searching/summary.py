"""What a search found, as plain data."""

from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import counted
from hiersweep.orchestrator.searching.candidates import Candidate, front, leaders, medians
from hiersweep.orchestrator.searching.confirmation import Confirmation, is_sequential
from hiersweep.orchestrator.searching.halves import REPORTED, Score
from hiersweep.orchestrator.searching.loop import Findings


def _lost(scores: list[Score]) -> Row:
    return {status: sum(score.status == status for score in scores) for status in ("diverged", "abandoned")}


def _trial(candidate: Candidate, found: Findings) -> Row:
    search = found.planner.search
    standing = candidate.standing
    return {
        "candidate": candidate.number,
        "state": candidate.state,
        "taught": candidate.taught,
        "settings": found.planner.applied(candidate.point),
        "seeds": candidate.seeds,
        **_lost(candidate.scores),
        "search_figure": standing and standing.worst,
        f"search_{search.metric}": standing and standing.gen,
        search.constraint: standing and standing.test,
    }


def _confirmed(confirmation: Confirmation, task: str | None = None) -> Row:
    """Gives the medians of one task, or else of the worst, with their intervals. A column that is lacking is None."""
    metric = confirmation.search.metric
    tasks = [task] if task else confirmation.search.tasks
    columns = list(dict.fromkeys([metric, *REPORTED]))
    row: Row = {}
    for column in columns:
        known = medians(confirmation.scores, column) if confirmation.standing else {}
        row[column] = min(known[each] for each in tasks) if known.keys() >= set(tasks) else None
    intervals = {column: confirmation.interval(column, task) for column in columns}
    return row | {"interval": intervals[metric], "intervals": intervals}


def _finalist(confirmation: Confirmation, found: Findings) -> Row:
    candidate = confirmation.candidate
    standing = confirmation.standing
    assert candidate.standing
    tasks = {
        task: _confirmed(confirmation, task)
        | {found.planner.search.constraint: standing and standing.test[task], "search_figure": figure}
        for task, figure in candidate.standing.gen.items()
    }
    return {
        "candidate": candidate.number,
        "settings": found.planner.applied(candidate.point),
        "verdict": confirmation.verdict,
        "taught": candidate.taught,
        **_confirmed(confirmation),
        "search_figure": candidate.standing.worst,
        "seeds": confirmation.seeds,
        **_lost(confirmation.scores),
        "tasks": tasks,
    }


def tally(found: Findings) -> Row:
    """Gives the counts of this command's runs."""
    return {name: getattr(found, name) for name in ("trained", "reused", "failed", "interrupted")}


def summarize_search(found: Findings) -> Row:
    """Gives what the search found as plain data, which is the same whether the runs were trained or reused."""
    search = found.planner.search
    finalists = [_finalist(confirmation, found) for confirmation in found.confirmations]
    ranking = leaders(found.candidates, search)
    merits = [each.standing and each.standing.merit for each in ranking]
    tied = [each.number for each, merit in zip(ranking, merits, strict=True) if merit == merits[0]]
    return {
        "name": search.name,
        "quick": search.quick,
        "tasks": list(search.tasks),
        "metric": search.metric,
        "threshold": search.threshold,
        "objective": search.objective,
        "counted": counted(found.worked.values()),
        "constraint": search.constraint,
        f"min_{search.constraint}": search.minimum,
        "budget": search.budget,
        "exhausted": found.exhausted,
        "sequential": is_sequential(search),
        "confirmed": finalists[0] if finalists else None,
        "finalists": finalists,
        "ranking": [each.number for each in ranking],
        "tied": tied if len(tied) > 1 else [],
        "front": [candidate.number for candidate in front(found.candidates)],
        "trials": [_trial(candidate, found) for candidate in found.candidates],
    }

"""What a search found, in sentences. Each function reads the data of `summarize_search`."""

from collections import Counter

from hiersweep.orchestrator.analysis.labels import show
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import listed
from hiersweep.orchestrator.common.console import count, table_text
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.searching.candidates import COMPLETE, DID_NOT_LEARN, FAILED, PRUNED
from hiersweep.orchestrator.searching.confirmation import HIERARCHICAL, NOT_HIERARCHICAL, TAUGHT, UNDECIDED
from hiersweep.orchestrator.searching.definition import DEFAULT_METRIC, LOST_LOG_ODDS, is_log_odds
from hiersweep.orchestrator.store.records import LEARNED
from hiersweep.setting import Settings

_MOST_NAMED = 6
_WAS_TAUGHT = "was taught the rule: its training set has examples on which the rules disagree"


def short_verdict(verdict: str) -> str:
    """Gives a verdict as readers see it. A score above one half does not show that whole sentences are hierarchical."""
    return {HIERARCHICAL: "above 0.5", NOT_HIERARCHICAL: "below 0.5"}.get(verdict, verdict)


def describe(settings: Settings) -> str:
    """Words settings as `name=value, name=value`."""
    return (
        ", ".join(f"{name}={show(cell_value(settings, name)) or 'none'}" for name in settings) or "defaults"
    )


def figure_text(result: Row, column: str) -> str:
    """Words a confirmed median with its interval."""
    if result[column] is None:
        return "no figure, since runs failed"
    ends = result["intervals"][column]
    spread = f"95% interval {ends[0]:.3f} to {ends[1]:.3f}" if ends else "too few seeds for a 95% interval"
    return f"{result[column]:.3f} ({spread})"


def on_every_task(summary: Row) -> str:
    return " on every task" if len(summary["tasks"]) > 1 else ""


def objective_text(summary: Row) -> str:
    whose = "the worst task's" if len(summary["tasks"]) > 1 else "the"
    return f"{whose} median {summary['metric']}"


def _none_learned(summary: Row) -> list[str]:
    name = summary["constraint"]
    lowest = [min(trial[name].values()) for trial in summary["trials"] if trial[name]]
    if not lowest:
        return ["No candidate has a result, since each had a run that failed."]
    needed = summary[f"min_{name}"]
    if not summary["confirmed"]:
        return [
            f"No candidate learned the task: none kept a median {name} of {needed:g}{on_every_task(summary)}, and "
            f"the highest was {max(lowest):.3f}."
        ]
    if max(lowest) < LEARNED:
        return [
            f"No candidate learned the task: the highest median {name}{on_every_task(summary)} was "
            f"{max(lowest):.3f}. Below {LEARNED:g}, gen scores may be chance, whatever the constraint allows."
        ]
    return []


def _tie(summary: Row) -> list[str]:
    tied = summary["tied"]
    if not tied:
        return []
    names = f" ({listed(list(map(str, tied)))})" if len(tied) <= _MOST_NAMED else ""
    return [
        f"The best {len(tied):,} candidates{names} were tied at {summary['confirmed']['search_figure']:.3f}, so "
        f"candidate {tied[0]} leads only because it came first."
    ]


def lead(summary: Row) -> list[str]:
    """Gives what a reader must know before any figure: that nothing was learned, or the best tied or was taught."""
    lines = [*_none_learned(summary), *_tie(summary)]
    best = summary["confirmed"]
    if best and best["taught"]:
        lines.append(f"The best candidate {_WAS_TAUGHT}. Its score is no evidence of a bias.")
    return lines


def _meaning(summary: Row) -> str:
    """Says what the headline's verdict means."""
    best = summary["confirmed"]
    verdict = best["verdict"]
    several = len(summary["tasks"]) > 1
    if verdict == DID_NOT_LEARN:
        return f"On the fresh seeds its {summary['constraint']} is too low, so this is no evidence of a bias."
    if verdict == TAUGHT:
        return "It was taught, so it gets no verdict."
    if verdict == UNDECIDED:
        return f"It is undecided whether that median is above {summary['threshold']:g}. More fresh seeds may tell."
    where = f"The whole interval lies {short_verdict(verdict)}"
    if verdict == HIERARCHICAL:
        return f"{where}: most gen outputs {summary['counted']}{on_every_task(summary)}."
    if verdict == NOT_HIERARCHICAL:
        return f"{where}: under half of the gen outputs {summary['counted']}{' on some task' if several else ''}."
    return f"{where}."


def _beside(summary: Row) -> list[str]:
    """Gives the headline's confirmed figures that the search did not maximize."""
    tasks = summary["confirmed"]["tasks"]
    shares = {
        DEFAULT_METRIC: f"gen outputs that {summary['counted']}",
        "gen_exact": "whole gen sentences that it got right",
    }
    lines = []
    for column, what in shares.items():
        figures = [
            figure_text(own, column) + (f" for {task}" if len(tasks) > 1 else "")
            for task, own in tasks.items()
            if own[column] is not None
        ]
        if figures and column != summary["metric"]:
            lines.append(f"The median share of {what} is {listed(figures)}.")
    return lines


def headline(summary: Row) -> list[str]:
    """Gives the sentences on the search's best candidate."""
    best = summary["confirmed"]
    if not best:
        return [f"Nothing to confirm. Train longer, raise the budget, or lower min_{summary['constraint']}."]
    chosen = f"The search's best is candidate {best['candidate']}: {describe(best['settings'])}."
    if best["verdict"] == FAILED:
        return [
            chosen,
            "It is not confirmed, since some of its runs failed. The same command tries them again.",
        ]
    return [
        chosen,
        f"Confirmed: {figure_text(best, summary['metric'])}, {objective_text(summary)} over "
        f"{count(best['seeds'], 'fresh seed')} on the held-out half of the gen set. {_meaning(summary)}",
        *_beside(summary),
        f"The search's own figure was {best['search_figure']:.3f}. Selection tends to inflate it; do not report it.",
    ]


def _runners_up(summary: Row) -> list[str]:
    best = summary["confirmed"]
    metric = summary["metric"]
    lines = []
    for other in summary["finalists"][1:]:
        comparable = best["verdict"] != FAILED and other["verdict"] not in (FAILED, DID_NOT_LEARN)
        if comparable and other[metric] > best[metric]:
            taught = ", which was taught," if other["taught"] else ""
            lines.append(
                f"Candidate {other['candidate']}{taught} scored higher in the confirmation: "
                f"{figure_text(other, metric)}. It is not the headline, since choosing by the confirmation would "
                "inflate that figure too."
            )
    return lines


def _best_untaught(summary: Row) -> list[str]:
    if not summary["confirmed"] or not summary["confirmed"]["taught"]:
        return []
    untaught = [number for number in summary["ranking"] if not summary["trials"][number]["taught"]]
    remedy = "To look for a bias, search without deciding examples."
    if not untaught:
        return [f"Every complete candidate was taught. {remedy}"]
    return [f"The best that was not taught is candidate {untaught[0]}. {remedy}"]


def lost_value(summary: Row) -> str:
    """Words what a run without scores counts as."""
    return f"{LOST_LOG_ODDS:,.0f}" if is_log_odds(summary["metric"]) else "0"


def cautions(summary: Row) -> list[str]:
    """Gives the warnings that belong beside the headline."""
    lines = []
    if summary["quick"]:
        lines.append("A quick search: it shows that everything runs, and its figures mean nothing.")
    lines += _best_untaught(summary) + _runners_up(summary)
    diverged = sum(finalist["diverged"] for finalist in summary["finalists"])
    if diverged:
        lines.append(f"{count(diverged, 'confirmation run')} diverged. Each counts as {lost_value(summary)}.")
    failed = sum(trial["state"] == FAILED for trial in summary["trials"])
    if failed:
        lines.append(f"{count(failed, 'candidate')} had failed runs and took no part in the ranking.")
    return lines


def extent(summary: Row) -> str:
    """Words how many candidates were tried, and how they ended."""
    trials = summary["trials"]
    states = Counter(trial["state"] for trial in trials)
    parts = [
        f"{states[state]:,} {state}" for state in (COMPLETE, PRUNED, DID_NOT_LEARN, FAILED) if states[state]
    ]
    sentences = [f"{count(len(trials), 'candidate')}: {', '.join(parts)}."]
    taught = sum(trial["taught"] for trial in trials)
    if taught:
        sentences.append(f"The rule was taught to {taught:,} of them.")
    abandoned = sum(trial["abandoned"] for trial in trials)
    if abandoned:
        sentences.append(f"The search abandoned {count(abandoned, 'run')} that had not begun to learn.")
    if summary["exhausted"]:
        sentences.append("No new point was left in the space.")
    return " ".join(sentences)


def console_text(summary: Row) -> str:
    lines = [*lead(summary), extent(summary), *headline(summary), *cautions(summary)]
    constraint = summary["constraint"]
    for finalist in summary["finalists"]:
        verdict = f"{short_verdict(finalist['verdict'])}, {count(finalist['seeds'], 'fresh seed')}"
        lines += ["", f"Candidate {finalist['candidate']} ({verdict}): {describe(finalist['settings'])}"]
        rows = []
        for task, own in finalist["tasks"].items():
            test = "-" if own[constraint] is None else f"{own[constraint]:.3f}"
            rows.append((task, figure_text(own, summary["metric"]), test, f"{own['search_figure']:.3f}"))
        lines.append(
            table_text(rows, ("task", f"confirmed {summary['metric']}", constraint, "in the search"))
        )
    return "\n".join(lines)

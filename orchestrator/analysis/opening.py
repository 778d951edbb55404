"""The top of the page: what was run and what came out, in plain words."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from orchestrator.analysis.conditions import Conditions, show
from orchestrator.analysis.page import Text
from orchestrator.analysis.results import LEARNED, Row
from orchestrator.spec.paths import short_names

INTRODUCED = (
    "grammar",
    "task",
    "evidence",
    "side_tasks",
    "cell",
    "attention",
    "hidden_size",
    "learning_rate",
)
MOST_FINDINGS = 4


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def fixed_settings(conditions: Conditions) -> dict[str, str]:
    """The settings that every run shares."""
    outcomes = {"run_id", "status", "error", "quick", "gen", *conditions.measures}
    return {
        column.name: show(
            *short_names(column.to_list() if column.dtype == pl.String else [show(column[0])]).values()
        )
        for column in conditions.runs.head(1)
        if column.name not in outcomes
        and not column.name.startswith("_")
        and column.to_list()[0] not in (None, "")
        and conditions.runs[column.name].n_unique() == 1
    }


def tiles(conditions: Conditions, total: Row) -> list[tuple[str, str]]:
    found = [
        (f"{total['finished']:,} of {total['planned']:,}", "runs finished"),
        (f"{len(conditions):,}", "condition" if len(conditions) == 1 else "conditions"),
    ]
    if tested := total["learned"] + total["runs_below_half_test"]:
        found.append((f"{total['learned']:,} of {tested:,}", "learned the task"))
    if total["hierarchical_of"]:
        found.append(
            (f"{total['hierarchical_runs']:,} of {total['hierarchical_of']:,}", "generalized hierarchically")
        )
    return found


def opening(conditions: Conditions, summary: pl.DataFrame, statistics: Row) -> list[Text]:
    total = statistics["runs"]
    warnings = [_quick(conditions), *conditions.results.notes, _incomplete(total)]
    paragraphs = [_design(conditions, total)]
    if total["finished"]:
        paragraphs += [
            " ".join(filter(None, [_outcome(conditions, total), _extremes(conditions, summary)])),
            _correlations(statistics["correlations"]),
            _multitask(statistics),
            _verdicts(statistics["published"]),
            _gen(conditions),
        ]
    return [Text(text, warning=True) for text in warnings if text] + [
        Text(text) for text in paragraphs if text
    ]


def _quick(conditions: Conditions) -> str:
    return (
        "These are quick runs, shrunk to check the pipeline. Do not report them." * conditions.results.quick
    )


def _incomplete(total: Row) -> str:
    sentences = []
    if not total["finished"]:
        sentences.append("No run has finished, so there are no results yet.")
    if total["missing"]:
        sentences.append(f"The sweep is incomplete, with no result yet for {some(total['missing'], 'run')}.")
        if total["finished"]:
            sentences.append("Runs that stop early arrive first, so the numbers may still move.")
    if lost := [
        f"{some(total[status], 'run')} {status}" for status in ("diverged", "failed") if total[status]
    ]:
        sentences.append(f"{_listed(lost)}; medians and tests leave those out.")
    return " ".join(sentences)


def _design(conditions: Conditions, total: Row) -> str:
    text = f"This report covers {some(total['planned'], 'run')}"
    if len(conditions) > 1:
        text += (
            f" in {len(conditions):,} conditions that differ in {_listed([show(a) for a in conditions.axes])}"
        )
    fixed = fixed_settings(conditions)
    shared = [f"{name} {fixed[name]}" for name in INTRODUCED if name in fixed]
    return f"{text}." + (f" All have {_listed(shared)}." if shared else "")


def _outcome(conditions: Conditions, total: Row) -> str:
    if not total["learned"] + total["runs_below_half_test"]:
        return "There is no test_exact, so nothing shows which runs learned the task."
    text = f"Of the {some(total['finished'], 'finished run')}, {total['learned']:,} learned the task "
    text += f"({conditions.accuracy} of 0.5 or more)."
    if scored := total["hierarchical_of"]:
        among = (
            "Of those"
            if scored == total["learned"]
            else f"Of the {scored:,} of those with a gen_hierarchical"
        )
        text += f" {among}, {total['hierarchical_runs']:,} generalized hierarchically"
        text += " (gen_hierarchical above 0.5)."
    if total["runs_below_half_test"]:
        text += (
            f" The {total['runs_below_half_test']:,} that did not learn may score on the gen set by chance,"
        )
        text += " and are marked throughout."
    return text


def _gen(conditions: Conditions) -> str:
    return (conditions.headline == "gen") * (
        "Some runs have no gen_hierarchical, as when their evidence is linear. So the page opens on gen: "
        "agreement with the gen targets, whichever rule those follow."
    )


def _multitask(statistics: Row) -> str:
    sentences = []
    every = [r for r in statistics["advantages"] if r["kind"] == "multitask"]
    every = [r for r in every if r["metric"] == every[0]["metric"]]
    if rows := [r for r in every if r["difference"] is not None]:
        low, high = min(r["difference"] for r in rows), max(r["difference"] for r in rows)
        amount = f"{low:+.2f}" if len(rows) == 1 else f"between {low:+.2f} and {high:+.2f}"
        if len(rows) < len(every):
            amount += f", in the {len(rows)} of {len(every)} conditions that can be set against a baseline"
        sentences.append(f"Side tasks change the mean {rows[0]['metric']} by {amount}.")
    if gains := [r for r in statistics["few_shot_gains"] if r["difference"] is not None]:
        most = max(r["shots"] for r in gains)
        last = [r for r in gains if r["shots"] == most]
        amounts = [f"{r['difference']:+.2f}" + f" for {r['among']}" * bool(r["held"]) for r in last]
        if len(last) <= MOST_FINDINGS:
            metric = last[0]["metric"]
            sentences.append(f"With {some(most, 'shot')}, the mean {metric} changes by {_listed(amounts)}.")
    return " ".join(sentences)


def _extremes(conditions: Conditions, summary: pl.DataFrame) -> str:
    median = "gen_hierarchical_median"
    accuracy = pl.coalesce(pl.col("^(test|dev)_exact_median$"))
    learned = summary.filter(accuracy >= LEARNED, pl.col("gen_hierarchical_n") > 1).sort(median)
    if len(conditions) == 1 and (value := summary[median][0]) is not None:
        return f"The median gen_hierarchical is {value:.3f}."
    if learned[median].n_unique() < 2:
        return ""

    def end(value: float) -> str:
        tied = learned.filter(pl.col(median) == value)["_condition"]
        more = f", and {len(tied) - 1} more" if len(tied) > 1 else ""
        return f"{value:.3f} ({conditions.labels[tied[0]]}{more})"

    return (
        "Among conditions whose median run learned the task, the median gen_hierarchical ranges from "
        f"{end(learned[median][0])} to {end(learned[median][-1])}."
    )


def _correlations(rows: list[Row]) -> str:
    sentences = []
    for row in rows if len(rows) <= MOST_FINDINGS else []:
        if row["rho"] is None:
            continue
        setting, metric = show(row["setting"]), row["metric"]
        if row["p"] < 0.05:
            finding = f"{metric} {'rises' if row['rho'] > 0 else 'falls'} with {setting}"
        else:
            finding = f"{metric} shows no clear trend with {setting}"
        finding += f" for {row['among']}" if row["held"] else ""
        p = "p < 0.0001" if row["p"] < 1e-4 else f"p = {row['p']:.2g}"
        paper = "" if row["published"] is None or row["caveat"] else f"; published {row['published']:+.2f}"
        sentences.append(f"{finding} (Spearman {row['rho']:+.2f}, {p}{paper})")
    return f"Across runs, {'; '.join(sentences)}." if sentences else ""


def _verdicts(rows: list[Row]) -> str:
    counts = Counter(row["verdict"] or "no verdict" for row in rows if row["metric"] != "test_exact")
    if not counts:
        return ""
    phrases = {
        "agrees": "agrees in {}",
        "differs": "differs in {}",
        "too few runs": "has too few runs to tell in {}",
        "no verdict": "gets no verdict in {} (quick or altered runs)",
    }
    found = [phrase.format(counts[verdict]) for verdict, phrase in phrases.items() if counts[verdict]]
    return (
        f"McCoy, Frank and Linzen (2020) published results for {counts.total()} of these conditions. "
        f"Beside theirs, our generalization median {_listed(found)}."
    )

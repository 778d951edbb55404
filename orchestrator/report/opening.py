"""The top of the page: what was run and what came out, in plain words."""

import re

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.labels import show
from hiersweep.orchestrator.analysis.results import HIERARCHICAL, Row
from hiersweep.orchestrator.analysis.words import LEARNING, counted, in_words, listed
from hiersweep.orchestrator.common.console import count
from hiersweep.orchestrator.config.paths import short_names
from hiersweep.orchestrator.report import findings
from hiersweep.orchestrator.report.page import Text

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
MOST_SETTINGS_IN_TITLE = 4


def fixed_settings(conditions: Conditions) -> dict[str, str]:
    """Gives the settings that every run shares."""
    outcomes = {
        "run_id",
        "status",
        "error",
        "quick",
        "gen",
        "learned",
        "skill",
        "settled",
        *conditions.measures,
    }
    fixed = {}
    for column in conditions.runs:
        if column.name in outcomes or column.name.startswith("_") or column.n_unique() != 1:
            continue
        [value] = column.head(1).to_list()
        if value not in (None, ""):
            fixed[column.name] = show(short_names([value])[value] if isinstance(value, str) else column[0])
    return fixed


def has_taught_runs(conditions: Conditions) -> bool:
    """Says whether some runs were trained on examples on which the rules disagree."""
    untaught: dict[str, set[object]] = {
        "evidence": {"ambiguous", None},
        "shots": {0, None},
        "deciding_share": {0, None},
        "withhold": {"strict", None},
    }
    runs = conditions.runs
    if any(name in runs.columns and set(runs[name]) - values for name, values in untaught.items()):
        return True
    taught_by_data = conditions.results.taught_by_data
    return taught_by_data is not None and taught_by_data()


def title(conditions: Conditions) -> str:
    subject = "Generalization"
    if len(conditions) <= 1:
        return subject
    named = [in_words(axis, conditions.titles) for axis in conditions.axes if axis != "label"]
    if 0 < len(named) <= MOST_SETTINGS_IN_TITLE:
        return f"{subject} by {listed(named)}"
    return f"{subject} by condition"


def _whole_sentences(conditions: Conditions) -> float | None:
    """Gives the median gen_exact of the learned runs whose hierarchical score is above one half."""
    if not conditions.has_whole_sentences:
        return None
    above_half = conditions.runs.filter("_learned", pl.col("gen_hierarchical") > HIERARCHICAL)
    return above_half.select(pl.median("gen_exact")).item()


def tiles(conditions: Conditions, summary: pl.DataFrame, total: Row) -> list[tuple[str, str]]:
    """Gives the page's headline numbers, each with what it is."""
    found = [
        (f"{total['finished']:,} of {total['planned']:,}", "runs finished"),
        (f"{len(conditions):,}", "condition" if len(conditions) == 1 else "conditions"),
    ]
    if "settled" in summary.columns:
        found.append(
            (f"{summary['settled'].sum():,} of {summary['settled'].count():,}", "conditions settled")
        )
    tested = total["learned"] + total["runs_below_half_test"]
    if tested:
        found.append((f"{total['learned']:,} of {tested:,}", "learned the task"))
    if total["hierarchical_of"]:
        what = (
            f"mostly {counted(conditions.scored_as)}"
            if len(conditions.scored_as) == 1
            else "have a hierarchical score above 0.5"
        )
        found.append((f"{total['hierarchical_runs']:,} of {total['hierarchical_of']:,}", what))
        whole = _whole_sentences(conditions)
        if whole is not None:
            found.append((f"{whole:.1%}", "of whole gen sentences right, in the median of those"))
    return found


def opening(conditions: Conditions, summary: pl.DataFrame, statistics: Row) -> list[Text]:
    """Gives the page's first paragraphs, with the warnings at the top."""
    total = statistics["runs"]
    warnings = [_quick(conditions), *map(for_readers, conditions.results.notes), _incomplete(total)]
    paragraphs = [_design(conditions, total), _shots(conditions), conditions.sampling.in_words()]
    if total["finished"]:
        paragraphs += [
            _outcome(conditions, total),
            findings.extremes(conditions, summary),
            findings.rule_conflicts(conditions, statistics["rule_conflicts"]),
            findings.correlations(conditions, statistics["correlations"]),
            findings.multitask(conditions, statistics),
            findings.variance(statistics["variance_shares"]),
            findings.verdicts(statistics["published"], "McCoy, Frank and Linzen (2020)"),
            findings.verdicts(statistics["published_li"], "Li et al. (2025)"),
            _gen(conditions),
        ]
    texts = [Text(text, warning=True) for text in warnings if text]
    return texts + [Text(text) for text in paragraphs if text]


def for_readers(note: str) -> str:
    """Drops a note's remedies that name a flag or a command, which only the terminal's reader can use."""
    finding, *remedies = re.split(r"(?<=[.?])\s+(?=[A-Z])", note)
    return " ".join(
        [finding, *(each for each in remedies if not re.search(r"(?<!\S)--[a-z]|`hiersweep ", each))]
    )


def _quick(conditions: Conditions) -> str:
    if not conditions.results.quick:
        return ""
    return "These are quick runs, shrunk to check the pipeline. Do not report them."


def _incomplete(total: Row) -> str:
    sentences = []
    if not total["finished"]:
        sentences.append("No run has finished, so there are no results yet.")
    if total["missing"]:
        sentences.append(f"The sweep is incomplete, with no result yet for {count(total['missing'], 'run')}.")
        if total["finished"]:
            sentences.append("Runs that stop early arrive first, so the numbers may still move.")
    endings = {
        "diverged": "diverged",
        "abandoned": "did not begin to learn by abandon_step",
        "failed": "failed",
    }
    lost = [f"{count(total[status], 'run')} {ending}" for status, ending in endings.items() if total[status]]
    if lost:
        sentences.append(f"{listed(lost)}; medians and tests leave those out.")
    return " ".join(sentences)


def _design(conditions: Conditions, total: Row) -> str:
    text = f"This report covers {count(total['planned'], 'run')}"
    if len(conditions) > 1:
        varied = listed([in_words(axis, conditions.titles) for axis in conditions.axes])
        text += f" in {len(conditions):,} conditions that differ in {varied}"
    fixed = fixed_settings(conditions)
    shared = [f"{in_words(name, {})} {fixed[name]}" for name in INTRODUCED if name in fixed]
    if shared:
        return f"{text}. All have {listed(shared)}."
    return f"{text}."


def _shots(conditions: Conditions) -> str:
    if "shots" not in conditions.runs.columns or set(conditions.runs["shots"]) <= {0, None}:
        return ""
    return "Shots are gen examples that were moved into the training set, with their answers."


def _learning(conditions: Conditions) -> str:
    """Says what a run did to count as having learned the task."""
    if conditions.accuracy == "skill":
        return f"(they {', or '.join(LEARNING[form] for form in conditions.forms)})."
    accuracy = conditions.accuracy.replace("_exact", " accuracy")
    if conditions.forms != ["transformation"]:
        return f"({accuracy} of 0.5 or more)."
    return f"({accuracy} of 0.5 or more): they {LEARNING['transformation']}."


def _outcome(conditions: Conditions, total: Row) -> str:
    if not total["learned"] + total["runs_below_half_test"]:
        return "There is no test score, so nothing shows which runs learned the task."
    text = f"Of the {count(total['finished'], 'finished run')}, {total['learned']:,} learned the task "
    text += _learning(conditions)
    scored = total["hierarchical_of"]
    if scored:
        among = (
            "Of those"
            if scored == total["learned"]
            else f"Of the {scored:,} of those with a hierarchical score"
        )
        text += f" {among}, {total['hierarchical_runs']:,} {counted(conditions.scored_as)}"
        examples = {"sentences": "the pairs", "classification": "the gen examples"}
        text += f" in more than half of {examples.get(conditions.forms[0], 'their gen outputs')}."
        whole = _whole_sentences(conditions)
        if whole is not None:
            text += f" The median one of these got {whole:.1%} of whole gen sentences right."
        text += (
            " Guessing between the two rules also scores one half, so a score near it shows no preference."
        )
    if total["runs_below_half_test"]:
        text += (
            f" The {total['runs_below_half_test']:,} that did not learn may score on the gen set by chance,"
        )
        text += " and are marked throughout."
    return text


def _gen(conditions: Conditions) -> str:
    if conditions.headline != "gen":
        return ""
    return (
        "Some runs have no hierarchical score, as when they were taught the linear rule. So the tests use the score "
        "on the gen set: agreement with its targets, whichever rule those follow."
    )

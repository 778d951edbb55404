"""Judges the recorded runs by the published figures, and by the criteria that were fixed before the runs were made."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
from findings import Findings, condition_means
from formatting import NOTHING, plain, signed, with_interval
from scipy import stats

from hiersweep.orchestrator.analysis.published.verdicts import verdict
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.stats.correlations import as_arrays, spearman
from hiersweep.orchestrator.analysis.stats.intervals import CONFIDENCE
from hiersweep.orchestrator.analysis.stats.shared_seeds import Sample, contrast
from hiersweep.orchestrator.analysis.words import in_words, p_value
from hiersweep.orchestrator.common.console import count
from hiersweep.sweeps import published

MET = "met"
MISSED = "**missed**"
DIFFERS = "**differs**"
INCOMPLETE = "incomplete"

RUNS_FOR_A_VERDICT = 6
MCCOY_MOST_DIFFERING = 4
SHOTS = 0, 5, 10, 50, 100, 500, 1000
SIGNIFICANCE = 0.05
QUESTIONS_WITHOUT_SHOTS = 0.24, 0.48
MURTY_LINEAR = 0.25
LI_LEAST_INSIDE = 8
LI_BANDS = {
    (0, 1): (0, 0.56), (0, 2): (0.38, 0.90), (0, 3): (0.22, 0.99),
    (0.001, 1): (0, 0.01), (0.001, 2): (0.67, 0.87), (0.001, 3): (0.01, 0.92),
    (0.01, 1): (0, 0.01), (0.01, 2): (0.79, 0.93), (0.01, 3): (0, 0.78),
}  # fmt: skip
"""By penalty and layers, where the median of six runs that are drawn from their 30 lies 99% of the time."""

_USUAL = " · (ambiguous evidence|alone|correct parses)"
_TARGETS = {"question": "questions'", "tense": "tense's", "passive": "passives'"}
_MCCOY_METRICS = {"gen_hierarchical": "first-word accuracy", "test_exact": "test accuracy"}


class Check(NamedTuple):
    """One of our figures beside what was expected of it, as the cells of a table."""

    what: str
    runs: str
    expected: str
    ours: str
    outcome: str


def _outcome(met: bool, complete: bool) -> str:
    if not complete:
        return INCOMPLETE
    return MET if met else MISSED


def marked(judged: str) -> str:
    return DIFFERS if judged == "differs" else judged


def _effect(what: str, runs: str, row: Row, ours: float) -> Check:
    """Judges a published effect by our interval. Where they found none, it must hold 0."""
    interval = None if row["low"] is None else (row["low"], row["high"])
    has_effect = row["published"] != "none"
    if row["caveat"]:
        judged = f"none: {row['caveat']}"
    else:
        judged = marked(verdict(row["published"] if has_effect else 0, interval, has_effect))
    theirs = signed(row["published"]) if has_effect else "none"
    return Check(what, runs, theirs, with_interval(ours, row["low"], row["high"]), judged)


def correlations(findings: Findings) -> list[Check]:
    checks = []
    for row in findings.correlations():
        what = f"2020: ρ of {in_words(row['setting'], {})} with {_MCCOY_METRICS[row['metric']]}"
        checks.append(_effect(what, str(row["n"]), row, row["rho"]))
    return checks


def model_name(row: Row) -> str:
    return re.sub(_USUAL, "", row["label"])


def mccoy_medians(findings: Findings) -> list[Check]:
    """Gives each median of McCoy et al.'s conditions that has a verdict."""
    checks = []
    for pair in findings.medians():
        for row, split in zip(pair, ("gen", "test"), strict=True):
            if row["verdict"] in ("agrees", "differs"):
                band = f"{max(row['band_low'], 0):.3f} to {min(row['band_high'], 1):.3f}"
                theirs = f"{row['published_median']:.2f} (band {band})"
                what = f"2020: median {split} score of {model_name(row)}"
                checks.append(
                    Check(what, str(row["n"]), theirs, plain(row["median"], 3), marked(row["verdict"]))
                )
    return checks


def mccoy(findings: Findings) -> Check:
    """Asks that every condition have both verdicts, and that few of them differ."""
    conditions = len(published.mccoy2020())
    medians = findings.medians()
    judged = sum(all(row["verdict"] in ("agrees", "differs") for row in pair) for pair in medians)
    outcomes = [check.outcome for check in mccoy_medians(findings)]
    differing = outcomes.count(DIFFERS)
    ended = sum(min(gen["ended"], RUNS_FOR_A_VERDICT) for gen, _ in medians)
    needed = conditions * RUNS_FOR_A_VERDICT
    too_many = differing > MCCOY_MOST_DIFFERING
    return Check(
        f"2020: gen and test medians of {conditions} conditions",
        f"{ended} of {needed}",
        f"all have both verdicts, and at most {MCCOY_MOST_DIFFERING} of the {2 * conditions} differ",
        f"both verdicts in {judged} of {conditions}; {differing} of the {len(outcomes)} verdicts differ",
        _outcome(judged == conditions and not too_many, complete=ended == needed or too_many),
    )


def _difference(what: str, row: Row) -> Check:
    return _effect(f"2021: {what}", f"{row['n_a']} + {row['n_b']}", row, row["difference"])


def advantages(findings: Findings) -> list[Check]:
    return [_difference(f"{row['a']}: {row['kind']} advantage", row) for row in findings.advantages()]


def gains(findings: Findings) -> list[Check]:
    return [
        _difference(f"{_TARGETS[row['held']['task']]} gain from {row['shots']:,} shots", row)
        for row in findings.gains()
    ]


def side_tasks(findings: Findings) -> Check:
    """Counts the verdicts on the advantages."""
    rows = findings.advantages()
    outcomes = Counter(check.outcome for check in advantages(findings))
    return Check(
        f"2021: [{len(rows)} advantages](replication-tables.md#side-tasks) of side tasks",
        str(len(findings.runs("side_tasks"))),
        f"the largest is {signed(max(row['published'] for row in rows if row['published'] != 'none'))}",
        f"the largest is {signed(max(row['difference'] for row in rows))}",
        ", ".join(f"{outcome}: {n}" for outcome, n in outcomes.most_common()),
    )


def questions_without_shots(findings: Findings) -> Check:
    runs = findings.few_shot("question").filter(shots=0)
    means = condition_means(runs, "gen_hierarchical").to_numpy()
    low, high = QUESTIONS_WITHOUT_SHOTS
    return Check(
        "2021: questions' partial credit without shots",
        str(len(runs)),
        f"{low} to {high}, around their {published.FEW_SHOT['question'][0]}",
        plain(means.mean()),
        _outcome(low <= means.mean() <= high, complete=len(means) == published.SIDE_TASK_CONDITIONS),
    )


def published_mean(task: str, shots: int) -> float | None:
    """Gives Mulligan et al.'s mean partial credit, which they report as a gain over that without shots."""
    theirs = published.FEW_SHOT[task]
    if shots not in theirs:
        return None
    return round(theirs[0] + theirs[shots], 2) if shots else theirs[0]


def _first_seed(findings: Findings, task: str) -> pl.DataFrame:
    """Selects one run for each point of the grid, so that no number of shots outweighs another."""
    return findings.few_shot(task).filter(seed=0)


def _ended(runs: pl.DataFrame, needed: int) -> str:
    """Says how many of the needed runs have ended. One that diverged counts, and has no score."""
    diverged = len(runs.filter(status="diverged"))
    if diverged:
        return f"{len(runs)} of {needed} ({diverged} diverged)"
    return f"{len(runs)} of {needed}"


def _spearman(runs: pl.DataFrame, metric: str) -> Row:
    shots, scores = as_arrays(runs.drop_nulls(metric), ("shots", metric))
    return spearman(shots, scores)


def _rho(found: Row) -> str:
    if found["rho"] is None:
        return NOTHING
    return f"{signed(found['rho'])}, {p_value(found['p'])}"


def rise_with_shots(findings: Findings, task: str) -> Check:
    runs = _first_seed(findings, task)
    needed = len(SHOTS) * published.SIDE_TASK_CONDITIONS
    found = _spearman(runs, "gen_hierarchical")
    rises = found["rho"] is not None and found["rho"] > 0 and found["p"] < SIGNIFICANCE
    return Check(
        f"2021: ρ of shots with {_TARGETS[task]} partial credit",
        _ended(runs, needed),
        f"positive, p < {SIGNIFICANCE}",
        _rho(found),
        _outcome(rises, complete=len(runs) == needed),
    )


def mean_at_most_shots(findings: Findings, task: str) -> Check:
    """Asks that the interval of our mean hold theirs. The side-task conditions' runs are taken for one sample."""
    runs = _first_seed(findings, task).filter(shots=SHOTS[-1])
    values = runs["gen_hierarchical"].drop_nulls().to_numpy()
    theirs = published_mean(task, SHOTS[-1])
    assert theirs is not None
    ours = plain(values[0], 3) if len(values) == 1 else NOTHING
    holds = False
    if len(values) > 1:
        found = contrast([Sample(values, {"run": np.arange(len(values))})], [1])
        ours = f"{found['estimate']:.3f} ({found['low']:.3f} to {found['high']:.3f})"
        holds = found["low"] <= theirs <= found["high"]
        # The report's interval allows for an unseen outcome, which with seven runs is most of its width.
        half = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
        if holds and abs(found["estimate"] - theirs) > half:
            ours += ", which holds it only because it is widened"
    return Check(
        f"2021: {_TARGETS[task]} partial credit at {SHOTS[-1]:,} shots",
        _ended(runs, published.SIDE_TASK_CONDITIONS),
        f"our interval holds {theirs}",
        ours,
        _outcome(holds, complete=len(runs) == published.SIDE_TASK_CONDITIONS),
    )


def passives(findings: Findings, metric: str, scorer: str) -> Check:
    """Reports the same two figures for passives by one scorer. They have no criterion."""
    runs = _first_seed(findings, "passive").drop_nulls(metric)
    most = runs.filter(shots=SHOTS[-1])[metric].to_numpy()
    ours = f"ρ with shots: {_rho(_spearman(runs, metric))}"
    if len(most):
        ours += f"; {most.mean():.2f} at {SHOTS[-1]:,} in {count(len(most), 'run')}"
    return Check(
        f"2021: passives' partial credit, by {scorer}",
        f"{len(runs)} of {len(SHOTS) * published.SIDE_TASK_CONDITIONS}",
        f"{published_mean('passive', SHOTS[-1])} at {SHOTS[-1]:,} shots",
        ours,
        "no criterion",
    )


def few_shot(findings: Findings) -> list[Check]:
    checks = []
    for task in ("question", "tense"):
        checks += [rise_with_shots(findings, task), mean_at_most_shots(findings, task)]
    checks.append(passives(findings, "gen_hierarchical", "the paper's definition"))
    checks.append(passives(findings, "gen_released_scorer", "their released scorer"))
    return checks


def murty(findings: Findings, heads: int) -> Check:
    """Asks that the Transformer with so many heads be linear at first, and then less so."""
    curves = findings.murty_curves().filter(task="question", heads=heads)
    early = np.median(curves.filter(step=6000)["gen_hierarchical"].to_numpy())
    late = np.median(curves.filter(step=12_000)["gen_hierarchical"].to_numpy())
    return Check(
        f"2023: [median on questions](replication-tables.md#murty-et-als-transformer), with {heads} heads",
        str(curves["run_id"].n_unique()),
        f"under {MURTY_LINEAR} at step 6,000, higher at 12,000",
        f"{early:.2f}, then {late:.2f}",
        _outcome(early < MURTY_LINEAR and late > early, complete=True),
    )


def li_medians(findings: Findings) -> dict[tuple[float, int], Check]:
    """Sets our median for each penalty and depth, with either number of heads, beside Li et al.'s."""
    runs = findings.runs("li")
    checks = {}
    for (penalty, layers), (low, high) in LI_BANDS.items():
        values = runs.filter(l2_penalty=penalty, layers=layers)["gen_hierarchical"].drop_nulls().to_numpy()
        median = float(np.median(values)) if len(values) else None
        band = (low, high) if len(values) >= RUNS_FOR_A_VERDICT else None
        checks[penalty, layers] = Check(
            f"2025: median with {count(layers, 'layer')} and penalty {penalty}",
            str(len(values)),
            f"{published.li2025()[layers, 2, penalty].pooled_median:.2f} (band {low:.2f} to {high:.2f})",
            plain(median, 3),
            marked(verdict(median, band)),
        )
    return checks


def li(findings: Findings) -> Check:
    """Asks that nearly all the medians lie in their bands."""
    outcomes = Counter(check.outcome for check in li_medians(findings).values())
    cells = findings.runs("li").group_by("l2_penalty", "layers").len()
    ended = sum(min(runs, RUNS_FOR_A_VERDICT) for runs in cells["len"])
    needed = len(LI_BANDS) * RUNS_FOR_A_VERDICT
    too_many = outcomes[DIFFERS] > len(LI_BANDS) - LI_LEAST_INSIDE
    ours = f"{outcomes['agrees']} inside, {outcomes[DIFFERS]} outside"
    if outcomes["too few runs"]:
        ours += f", {outcomes['too few runs']} with too few runs"
    return Check(
        f"2025: {len(LI_BANDS)} medians by depth and penalty",
        f"{ended} of {needed}",
        f"at least {LI_LEAST_INSIDE} inside their bands",
        ours,
        _outcome(outcomes["agrees"] >= LI_LEAST_INSIDE, complete=ended == needed or too_many),
    )


def summary(findings: Findings) -> list[Check]:
    """Gives a line for each experiment's criteria."""
    return [
        *correlations(findings),
        mccoy(findings),
        side_tasks(findings),
        questions_without_shots(findings),
        *few_shot(findings),
        murty(findings, heads=8),
        li(findings),
    ]


def misses(findings: Findings) -> list[Check]:
    """Gives every single figure that differs from the published one, or misses its criterion."""
    checks = [
        *correlations(findings),
        *mccoy_medians(findings),
        *advantages(findings),
        questions_without_shots(findings),
        *gains(findings),
        *few_shot(findings),
        murty(findings, heads=8),
        murty(findings, heads=4),
        *li_medians(findings).values(),
    ]
    return [check for check in checks if check.outcome in (DIFFERS, MISSED)]

"""The parts of the docs that depend on the recorded runs. Each function writes the block of its name."""

from collections.abc import Callable

import criteria
import numpy as np
import polars as pl
from findings import Findings, condition_means
from formatting import NOTHING, markdown, plain, signed
from order_effect import orders, wobble

from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import p_value
from hiersweep.orchestrator.common.console import count
from hiersweep.sweeps import published

HIGH_ACCURACY = 0.91  # 2 of the authors' 100 runs at size 256 are above this
_CHECKS = ["result", "runs", "theirs, or the criterion", "ours (95% interval)", "outcome"]


def summary(findings: Findings) -> str:
    return markdown(_CHECKS, criteria.summary(findings))


def misses(findings: Findings) -> str:
    return markdown(_CHECKS[:-1], (check[:-1] for check in criteria.misses(findings)))


def advantages(findings: Findings) -> str:
    return markdown(_CHECKS, criteria.advantages(findings))


def gains(findings: Findings) -> str:
    return markdown(_CHECKS, criteria.gains(findings))


def _li_cell(check: criteria.Check) -> str:
    if check.ours == NOTHING:
        return f"no runs; theirs {check.expected}"
    ours = f"{check.ours} in {count(int(check.runs), 'run')}"
    if check.outcome == criteria.DIFFERS:
        ours = f"**{ours}, outside**"
    return f"{ours}; theirs {check.expected}"


def li(findings: Findings) -> str:
    checks = criteria.li_medians(findings)
    penalties = sorted({penalty for penalty, _ in checks})
    depths = sorted({layers for _, layers in checks})
    rows = [
        [str(penalty), *(_li_cell(checks[penalty, layers]) for layers in depths)] for penalty in penalties
    ]
    return markdown(["L2 penalty", *(count(layers, "layer") for layers in depths)], rows)


def _median(row: Row, digits: int) -> list[str]:
    theirs = plain(row["published_median"])
    if row["draft"]:
        theirs += " (draft)"
    return [
        theirs,
        plain(row["median"], digits),
        criteria.marked(row["caveat"] or row["undefined"] or row["verdict"]),
    ]


def _runs(row: Row) -> str:
    remarks = []
    if row["unlearned"]:
        remarks.append(f"{row['n'] - row['unlearned']} learned")
    if row["ended"] > row["n"]:
        remarks.append(f"{row['ended'] - row['n']} more diverged")
    return f"{row['n']} ({', '.join(remarks)})" if remarks else str(row["n"])


def _medians(findings: Findings, selection: str, digits: int) -> str:
    header = ["model", "runs", "gen: theirs", "ours", "verdict", "test: theirs", "ours", "verdict"]
    rows = [
        [criteria.model_name(gen), _runs(gen), *_median(gen, digits), *_median(test, digits)]
        for gen, test in findings.medians(selection)
    ]
    return markdown(header, rows)


def models(findings: Findings) -> str:
    """Gives a row for each of McCoy et al.'s conditions."""
    return _medians(findings, "mccoy", digits=2)


def own_draws(findings: Findings) -> str:
    """Gives the conditions that were also run with another dataset and order of lengths for each seed."""
    return _medians(findings, "own_draws", digits=3)


def sizes(findings: Findings) -> str:
    runs = findings.runs("hidden_size").with_columns(fifth=(pl.col("hidden_size") - 60) // 60)
    scores = ["median first-word accuracy", "median test accuracy", f"test accuracy above {HIGH_ACCURACY}"]
    rows = [
        [
            f"{each['hidden_size'][0]} to {each['hidden_size'][-1]}",
            str(len(each)),
            *map(plain, each.select(pl.median("gen_first_word", "test_exact")).row(0)),
            str((each["test_exact"] > HIGH_ACCURACY).sum()),
        ]
        for each in runs.partition_by("fifth")
    ]
    return markdown(["sizes", "runs", *scores], rows)


def rate(findings: Findings) -> str:
    (test,) = findings.statistics("learning_rate")["likelihood_ratio_tests"]
    return (
        "McCoy et al. found that the learning rate predicts first-word accuracy beyond what test accuracy does. "
        f"In our {test['n']}\nruns, an F test of that gives {p_value(test['p_f'])}.\n"
    )


def side_tasks(findings: Findings) -> str:
    """Gives a row for each of Mulligan et al.'s conditions without shots."""
    scores = {
        "gen_hierarchical": "partial credit (gen)",
        "gen_exact": "whole sentences (gen)",
        "test_exact": "test accuracy",
    }
    conditions = findings.runs("side_tasks").group_by("task", "side_tasks", maintain_order=True)
    means = conditions.agg(pl.count("test_exact").alias("runs"), pl.mean(*scores))
    rows = [
        [task, sides.replace(",", ", ") or "none", str(runs), *(plain(value, 3) for value in values)]
        for task, sides, runs, *values in means.iter_rows()
    ]
    return markdown(["target", "side tasks", "runs", *scores.values()], rows)


def _average(runs: pl.DataFrame, metric: str) -> str:
    """Averages a metric over the side-task conditions."""
    means = condition_means(runs, metric).to_numpy()
    return plain(np.mean(means)) if len(means) else NOTHING


def _counted_average(runs: pl.DataFrame, metric: str) -> str:
    return f"{_average(runs, metric)} ({count(runs[metric].count(), 'run')})"


def _shots_cell(runs: pl.DataFrame, metric: str) -> str:
    conditions = len(condition_means(runs, metric))
    if not conditions:
        return "no runs"
    if conditions < published.SIDE_TASK_CONDITIONS:
        return (
            f"{_counted_average(runs, metric)} in {conditions} of {published.SIDE_TASK_CONDITIONS} conditions"
        )
    return _counted_average(runs, metric)


def shots(findings: Findings) -> str:
    """Gives a row for each number of shots, with our averages beside the published ones."""
    tasks = "question", "tense", "passive"
    header = ["shots"]
    for task in tasks:
        header += [f"{task}: theirs", "ours"]
    rows = []
    for number in criteria.SHOTS:
        runs = {task: findings.few_shot(task).filter(shots=number) for task in tasks}
        row = [f"{number:,}"]
        for task in tasks:
            row += [plain(criteria.published_mean(task, number)), _shots_cell(runs[task], "gen_hierarchical")]
        rows.append([*row, _shots_cell(runs["passive"], "gen_released_scorer")])
    return markdown([*header, "ours, by their scorer"], rows)


def coverage(findings: Findings) -> str:
    runs = findings.runs("few_shot")
    points = len(published.FEW_SHOT) * published.SIDE_TASK_CONDITIONS * len(criteria.SHOTS)
    return (
        f"The figure rests on {len(runs)} runs, at {runs.n_unique(['task', 'side_tasks', 'shots'])} of the grid's "
        f"{points} points. {len(runs.filter(shots=0))} of them have no shots.\n"
    )


def scorer(findings: Findings) -> str:
    runs = findings.few_shot("passive").filter(shots=0).drop_nulls("gen_released_scorer")
    return (
        f"In {len(runs)} runs without shots, our passives get {_average(runs, 'gen_hierarchical')} by the paper's "
        f"definition and {_average(runs, 'gen_released_scorer')} by that scorer, and the published\nmean is "
        f"{published.FEW_SHOT['passive'][0]}. Only {_average(runs, 'gen_exact')} of our outputs are wholly right, "
        f"though the paper calls its two measures very similar.\nIn another {_average(runs, 'gen_only_verb_wrong')}, "
        "only the copula or the participle is wrong.\n"
    )


def hierarchical_only(findings: Findings) -> str:
    """Gives the averages under one reading of the paper's average over side tasks."""
    sides = pl.col("side_tasks").str.contains("hierarchical")
    runs = {task: findings.few_shot(task).filter(sides) for task in published.FEW_SHOT}
    question = _counted_average(runs["question"].filter(shots=0), "gen_hierarchical")
    tense = _counted_average(runs["tense"].filter(shots=0), "gen_hierarchical")
    passive = _counted_average(runs["passive"].filter(shots=0), "gen_released_scorer")
    hundred = _counted_average(runs["question"].filter(shots=100), "gen_hierarchical")
    theirs = {task: figures[0] for task, figures in published.FEW_SHOT.items()}
    return (
        f"Over the hierarchical side tasks alone, our means without shots are {question} for questions, {tense} for "
        f"tense and\n{passive} for passives by their scorer, against their {theirs['question']}, {theirs['tense']} and "
        f"{theirs['passive']}.\nAt 100 shots our questions then score {hundred}, against "
        f"{criteria.published_mean('question', 100)}.\n"
    )


def clauses(findings: Findings) -> str:
    runs = findings.few_shot("question").filter(shots=0)
    return (
        f"In {len(runs)} runs without shots, our questions score {_average(runs, 'gen_first_word_orc')} with an object "
        f"relative clause on the subject, and {_average(runs, 'gen_first_word_src_t')} with a\n"
        "subject relative clause.\n"
    )


def mean_test_accuracy(findings: Findings) -> str:
    exact = findings.statistics("side_tasks")["published_test_means"][0]
    return (
        f"Our mean test accuracy is {exact['mean']:.2f} in {exact['n']} runs, and theirs is "
        f"{exact['published_mean']}.\n"
    )


def murty(findings: Findings) -> str:
    ours = ["our median", "each seed", "our median dev accuracy"]
    rows = [
        [
            "{heads}, {feedforward_size}".format(**each.row(0, named=True)),
            f"{each['step'][0]:,}",
            "{median:.2f} ({q1:.2f} to {q3:.2f})".format(**each.row(0, named=True)),
            plain(each.median()["gen_hierarchical"][0]),
            ", ".join(map(plain, each["gen_hierarchical"])),
            plain(each.median()["dev_exact"][0]),
        ]
        for each in findings.murty_curves().partition_by("task", "heads", "feedforward_size", "step")
    ]
    return markdown(["heads, feed-forward size", "step", "gen: their median (quartiles)", *ours], rows)


def headline(findings: Findings) -> str:
    gen, test = (row for row in findings.correlations() if row["setting"] == "hidden_size")
    return (
        f"In {gen['n']} runs, larger GRUs begin more questions with the main auxiliary: Spearman's ρ is "
        f"{signed(gen['rho'])}, and the published one is {signed(gen['published'])}.\nWith test accuracy it is "
        f"{signed(test['rho'])}, and the published one is {signed(test['published'])}.\n"
    )


PAGES: dict[str, tuple[Callable[[Findings], str], ...]] = {
    "README.md": (headline,),
    "docs/replication.md": (summary, li, coverage, misses, scorer, hierarchical_only),
    "docs/replication-tables.md": (
        models,
        own_draws,
        sizes,
        rate,
        advantages,
        side_tasks,
        mean_test_accuracy,
        clauses,
        shots,
        gains,
        murty,
    ),
    "docs/models.md": (orders, wobble),
}
"""The blocks of each page."""

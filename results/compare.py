"""Rewrites the tables and the figure of docs/replication.md from results/runs.csv.

python results/compare.py [--check]
"""

import re
import sys
from pathlib import Path
from typing import Annotated

import findings
import numpy as np
import typer
from draw import draw
from order_effect import order_table, wobble_table
from scipy import stats

from orchestrator import command
from orchestrator.analysis.intervals import CONFIDENCE
from orchestrator.analysis.published import verdict
from orchestrator.analysis.results import Row
from sweeps import published

PAGE = Path(__file__).resolve().parents[1] / "docs" / "replication.md"
BLOCK = re.compile(r"(<!-- compare.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

Table = list[list[str]]


def signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")


def effect_cells(row: Row, ours: float) -> list[str]:
    low, high, figure = row["low"], row["high"], row["published"]
    interval = f"{signed(low)} to {signed(high)}"
    return [signed(ours), interval, signed(figure), verdict((low - figure, high - figure), figure)]


def correlations() -> Table:
    return [["Spearman of", "runs", "ours", "95% interval", "published", "verdict"]] + [
        [
            f"`{row['setting']}` with `{row['metric'].replace('hierarchical', 'first_word')}`",
            str(row["n"]),
            *effect_cells(row, row["rho"]),
        ]
        for row in findings.correlations()
    ]


def stopping() -> Table:
    """How the length of training stands between hidden size and test accuracy."""
    runs = findings.selected("hidden_size").runs
    rho = stats.spearmanr(runs["hidden_size", "steps", "test_exact"].to_numpy()).statistic
    inverse = np.linalg.inv(rho)
    return [
        ["Spearman of", "ours"],
        ["`hidden_size` with `steps`", signed(rho[0, 1])],
        ["`steps` with `test_exact`", signed(rho[1, 2])],
        [
            "`hidden_size` with `test_exact`, partial on `steps`",
            signed(-inverse[0, 2] / np.sqrt(inverse[0, 0] * inverse[2, 2])),
        ],
    ]


def medians() -> Table:
    rows = [
        [
            "model",
            "metric",
            "runs",
            "our median (range)",
            "published median (range)",
            "in that range",
            "verdict",
        ]
    ]
    for row in findings.medians():
        rows.append(
            [
                row["name"],
                f"`{row['metric']}`",
                str(row["n"]),
                f"{row['median']:.3f} ({min(row['values']):.3f} to {max(row['values']):.3f})",
                "{published_median:.2f} ({published_min:.2f} to {published_max:.2f})".format(**row)
                + (", a draft" if row["draft"] else ""),
                str(row["inside_range"]),
                row["caveat"] or row["verdict"],
            ]
        )
    return rows


def mulligan() -> Table:
    test = findings.selected("side_tasks").runs["test_exact"].to_numpy()
    theirs = published.M21_TEST_EXACT
    low, high = stats.t.interval(CONFIDENCE, len(test) - 1, test.mean(), stats.sem(test))
    return [
        ["figure", "runs", "ours", "95% interval", "published", "verdict"],
        [
            "mean `test_exact`",
            str(len(test)),
            f"{test.mean():.3f}",
            f"{max(low, 0):.3f} to {min(high, 1):.3f}",
            f"{theirs:.2f}",
            verdict((low - theirs, high - theirs), theirs),
        ],
        *(
            [
                f"gain in `{row['metric'].replace('hierarchical', 'first_word')}`: {row['name']}",
                f"{row['n_a']} + {row['n_b']}",
                *effect_cells(row, row["difference"]),
            ]
            for row in findings.gains()
        ),
    ]


def seeds() -> Table:
    """Every condition of Mulligan et al.'s that has runs."""
    keys = "task", "side_tasks", "shots"
    conditions = findings.selected("mulligan").runs.sort(*keys, "seed").group_by(keys, maintain_order=True)
    return [["target", "side tasks", "shots", "`gen_hierarchical` by seed", "mean", "mean `test_exact`"]] + [
        [
            task,
            sides or "none",
            str(shots),
            ", ".join(f"{value:.3f}" for value in runs["gen_hierarchical"]),
            *(f"{runs[metric].to_numpy().mean():.3f}" for metric in ("gen_hierarchical", "test_exact")),
        ]
        for (task, sides, shots), runs in conditions
    ]


def orders() -> Table:
    small, large = order_table(64), order_table(192)
    return [["size", *small[0]], *(["64", *row] for row in small[1:]), *(["192", *row] for row in large[1:])]


def markdown(table: Table) -> str:
    header, *rows = table
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def commands() -> str:
    lines = (
        f"hiersweep report --table results/runs.csv --by {by} --where {' --where '.join(where)} --out reports/{name}\n"
        for name, (by, where) in findings.SELECTIONS.items()
    )
    return f"```sh\n{''.join(lines)}```\n"


def compare(
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if a table is stale.")] = False,
) -> None:
    tables = correlations, stopping, medians, mulligan, seeds, orders
    blocks = {table.__name__: markdown(table()) for table in tables}
    blocks |= {"wobble": markdown(wobble_table(192)), "commands": commands()}
    before = PAGE.read_text(encoding="utf-8")
    after = BLOCK.sub(lambda match: match[1] + blocks.pop(match[2]) + match[3], before)
    if blocks:
        sys.exit(f"{PAGE} has no block for {', '.join(blocks)}. Restore its compare.py comments.")
    if not check:
        PAGE.write_text(after, encoding="utf-8")
        draw(PAGE.with_suffix(".png"))
    elif after != before:
        sys.exit(f"{PAGE} does not match {findings.TABLE}. Run python results/compare.py.")


if __name__ == "__main__":
    command.run(compare)

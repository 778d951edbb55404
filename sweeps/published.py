"""Figures reported in the two papers, keyed by this project's settings.

M20: R. Thomas McCoy, Robert Frank and Tal Linzen (2020), "Does syntax need to grow on trees?", TACL 8.
`published.csv` was computed from the per-run results on that paper's website.
M21: Karl Mulligan, Robert Frank and Tal Linzen (2021), "Structure here, bias there", SCiL 4.
"""

import csv
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from typing import Any

SETTINGS = (
    "task",
    "evidence",
    "side_tasks",
    "auxiliaries",
    "brackets",
    "encoder",
    "decoder",
    "attention",
    "parses",
)
COMMON = {"grammar": "mccoy2020", "hidden_size": 256, "learning_rate": 0.001}
RUNS = 100  # in each condition of M20
MEDIAN_RANK = 38  # the 38th and 63rd of 100 values enclose the true median at least 98.8% of the time

# M20: a GRU with location attention on questions, one run at each of 100 values in the range.
SPEARMAN = {
    ("hidden_size", "gen_first_word"): 0.62,
    ("hidden_size", "test_exact"): -0.56,
    ("learning_rate", "gen_first_word"): 0.42,
}
SPEARMAN_RANGE = {"hidden_size": (60, 357), "learning_rate": (0.0001, 0.00208)}

M21_TEST_EXACT = 0.97

# M21: differences of mean gen_exact, by target task and side task. "none": reported as absent.
ADVANTAGES: dict[tuple[str, str], dict[str, float | str]] = {
    ("question", "passive:hierarchical"): {"multitask": 0.31, "hierarchical": 0.35},
    ("question", "tense:hierarchical"): {"multitask": 0.14, "hierarchical": "none"},
    ("passive", "question:hierarchical"): {"multitask": 0.10, "hierarchical": 0.17},
    ("tense", "passive:hierarchical"): {"multitask": 0.16, "hierarchical": 0.06},
    ("tense", "question:hierarchical"): {"multitask": 0.04, "hierarchical": 0.04},
}

# M21: the mean headline metric at 0 shots, and the gain over that at other numbers.
SIDE_TASK_CONDITIONS = 7  # for each target task
FEW_SHOT = {
    "passive": {0: 0.76, 10: -0.01, 100: 0.09, 1000: 0.19},
    "question": {0: 0.36, 10: 0.19, 100: 0.40, 1000: 0.55},
    "tense": {0: 0.08, 10: 0.02, 100: 0.09, 1000: 0.66},
}


@dataclass(frozen=True)
class Spread:
    """One metric over a condition's 100 runs."""

    min: float
    q1: float
    median_low: float
    median: float
    median_high: float
    q3: float
    max: float


@dataclass(frozen=True)
class Condition:
    settings: dict[str, Any]
    """Every name in SETTINGS, with None where it does not apply."""
    draft: bool
    """The figures come from a draft of the website, and may differ from the paper's."""
    metrics: dict[str, Spread]


@cache
def mccoy2020() -> tuple[Condition, ...]:
    """The 42 conditions of M20."""
    lines = files("sweeps").joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    found: dict[tuple[str, ...], Condition] = {}
    words = {"": None, "true": True, "false": False}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        settings = {name: words.get(row[name], row[name]) for name in SETTINGS} | {
            "side_tasks": row["side_tasks"]
        }
        condition = found.setdefault(
            tuple(row[n] for n in SETTINGS), Condition(settings, row["draft"] == "true", {})
        )
        condition.metrics[row["metric"]] = Spread(*(float(row[field.name]) for field in fields(Spread)))
    return tuple(found.values())


def published_conditions() -> list[dict[str, Any]]:
    """Each condition of M20 as the settings that apply to it, spelled as in a table of runs."""
    return [COMMON | {k: v for k, v in c.settings.items() if v is not None} for c in mccoy2020()]

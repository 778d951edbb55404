"""Figures reported in the papers, keyed by this project's settings.

M20: R. Thomas McCoy, Robert Frank and Tal Linzen (2020), "Does syntax need to grow on trees?", TACL 8.
M21: Karl Mulligan, Robert Frank and Tal Linzen (2021), "Structure here, bias there", SCiL 4.
Shikhar Murty, Pratyusha Sharma, Jacob Andreas and Christopher Manning (2023), "Grokking of hierarchical structure in
vanilla Transformers", ACL.
Li, Kaufmann, Wattenberg, Alvarez-Melis and Saphra (2025), "Can interpretation predict behavior on unseen data?",
arXiv:2507.06445.

results/derive_published.py computes the tables in published_tables/ from the authors' own per-run results.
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
BAND_RUNS = (6, 8, 10, 14, 20, 30, 50, 100)
BAND_LEVEL = 0.95
MEDIAN_RANK = 38  # the 38th and 63rd of 100 values enclose the true median at least 98.8% of the time

# M20: a GRU with location attention on questions, one run at each of 100 values in the range.
SPEARMAN = {
    ("hidden_size", "gen_first_word"): 0.62,
    ("hidden_size", "test_exact"): -0.56,
    ("learning_rate", "gen_first_word"): 0.42,
}
SPEARMAN_RANGE = {"hidden_size": (60, 357), "learning_rate": (0.0001, 0.00208)}

# M20's released gen file of this condition holds questions, the side task, and their gen scores fit that file.
SCORED_ON_SIDE_TASK = {"task": "tense", "side_tasks": "question:hierarchical", "auxiliaries": True}

M21_TEST_EXACT = 0.97
M21_TEST_PARTIAL = 0.99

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
    "question": {0: 0.36, 5: 0.11, 10: 0.19, 100: 0.40, 1000: 0.55},
    "tense": {0: 0.08, 10: 0.02, 100: 0.09, 1000: 0.66},
}

# Li et al.: the settings that they varied, and those that all their runs share.
LI_GRID = ("layers", "heads", "l2_penalty")
LI_PROTOCOL = {
    "form": "classification",
    "evidence": "ambiguous",
    "shots": 0,
    "train_size": 200_000,
    "test_size": 1000,
    "gen_size": 1000,
    "objective": "language_model",
    "hidden_size": 64,
    "feedforward_size": 256,
    "activation": "gelu_tanh",
    "positions": "learned",
    "scale_embeddings": False,
    "output_bias": False,
    "tied_embeddings": False,
    "initialization": "gpt2",
    "dropout": 0,
    "optimizer": "adam",
    "learning_rate": 0.0001,
    "loss": "mean",
    "batch_size": 8,
    "max_steps": 125_000,
    "patience": None,
    "keep": "last",
}
LI_RUNS = 15  # in each condition
LI_BAND_RUNS = (6, 8, 10, 15, 20, 30)
LI_MEDIAN_RANK = 3  # the 3rd and 13th of 15 values enclose the true median at least 99.2% of the time


@dataclass(frozen=True)
class Spread:
    """One metric over a condition's published runs."""

    min: float
    q1: float
    median_low: float
    median: float
    median_high: float
    q3: float
    max: float


@dataclass(frozen=True)
class Condition:
    """One of M20's conditions, with its published results."""

    settings: dict[str, Any]
    """Every name in SETTINGS, with None where it does not apply."""
    draft: bool
    """The figures come from a draft of the website, and may differ from the paper's."""
    metrics: dict[str, Spread]
    bands: dict[str, dict[int, tuple[float, float]]]
    """For each metric and some numbers of runs, where the median of that many new runs is to be expected."""
    means: dict[str, float]
    """The mean share of each kind of error."""


@dataclass(frozen=True)
class LiCondition:
    """The published `gen_hierarchical` of one of Li et al.'s conditions."""

    spread: Spread
    bands: dict[int, tuple[float, float]]
    pooled_median: float
    """The median of the runs with this depth and penalty, and either number of heads."""


def _spread(row: dict[str, str]) -> Spread:
    return Spread(*(float(row[field.name]) for field in fields(Spread)))


def _bands(row: dict[str, str], counts: tuple[int, ...]) -> dict[int, tuple[float, float]]:
    return {runs: (float(row[f"low_{runs}"]), float(row[f"high_{runs}"])) for runs in counts}


def _rows(name: str) -> list[dict[str, str]]:
    lines = files("hiersweep.sweeps").joinpath(name).read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def _key(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(row[name] for name in SETTINGS)


@cache
def mccoy2020() -> tuple[Condition, ...]:
    """Reads the 42 conditions of M20."""
    found: dict[tuple[str, ...], Condition] = {}
    words = {"": None, "true": True, "false": False}
    for row in _rows("published.csv"):
        settings = {name: words.get(row[name], row[name]) for name in SETTINGS}
        settings["side_tasks"] = row["side_tasks"]  # an empty cell means that there are none
        condition = found.setdefault(_key(row), Condition(settings, row["draft"] == "true", {}, {}, {}))
        condition.metrics[row["metric"]] = _spread(row)
    for row in _rows("published_tables/bands.csv"):
        found[_key(row)].bands[row["metric"]] = _bands(row, BAND_RUNS)
    for row in _rows("published_tables/errors.csv"):
        means = {name: float(value) for name, value in row.items() if name not in SETTINGS and value}
        found[_key(row)].means.update(means)
    return tuple(found.values())


@cache
def grid_medians() -> dict[tuple[str, float, str, str], float | None]:
    """Reads M20's two grid tables, by setting, value, cell and attention. None means that the models did not learn."""
    found = {}
    for row in _rows("published_tables/grids.csv"):
        place = row.pop("setting"), float(row.pop("value"))
        for model, median in row.items():
            cell, attention = model.split()
            found[*place, cell, attention] = float(median) if median else None
    return found


def murty2023() -> list[dict[str, Any]]:
    """Reads the quartiles of gen_hierarchical over 20 seeds, by task, layers and step."""
    rows = _rows("published_tables/murty2023.csv")
    return [{name: value if name == "task" else float(value) for name, value in row.items()} for row in rows]


@cache
def li2025() -> dict[tuple[float, ...], LiCondition]:
    """Reads the 18 conditions of Li et al., by their values of LI_GRID."""
    return {
        tuple(float(row[name]) for name in LI_GRID): LiCondition(
            _spread(row), _bands(row, LI_BAND_RUNS), float(row["pooled_median"])
        )
        for row in _rows("published_tables/li2025.csv")
    }


def published_conditions() -> list[dict[str, Any]]:
    """Gives each condition of M20 as the settings that apply to it, spelled as in a table of runs."""
    return [COMMON | {k: v for k, v in c.settings.items() if v is not None} for c in mccoy2020()]

"""What the analysis is given, and which of its columns are metrics."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from hiersweep.orchestrator.analysis.words import Worked

Row = dict[str, Any]

STATUSES = ("finished", "diverged", "abandoned", "failed", "missing")
LEARNED = (
    0.5  # a run learned the task when its skill, or in a table without one its accuracy, is at least this
)
HIERARCHICAL = 0.5  # and generalized hierarchically when gen_hierarchical is above this

# Each task fills one of these. gen_hierarchical repeats it, except where the targets are linear.
HEADLINES = (
    "gen_hierarchical",
    "gen_first_word",
    "gen_object_np",
    "gen_main_auxiliary",
    "gen_main_verb",
    "gen_pairs",
)
TRAINING_MEASURES = ("dev_exact", "dev_loss", "skill", "steps", "best_step", "shots_seen")


@dataclass
class SweepResults:
    """A sweep's runs, one row for each planned run, and the ways to fetch what is too big for a row."""

    name: str
    description: str
    runs: pl.DataFrame
    by: list[str]
    """The settings that vary, seed excluded. Each combination of their values is a condition."""
    correlate: list[str] = field(default_factory=list)
    quick: bool = False
    curves: Callable[[Sequence[str]], pl.DataFrame] | None = None
    """Given run ids, it loads their curves: run_id, step, the losses, dev_exact and any tracked gen scores."""
    predictions: Callable[[str], pl.DataFrame] | None = None
    """Given a run id, it loads that run's split, source, target and prediction for each example."""
    protocol: Callable[[Row], bool] | None = None
    """Whether a run, its condition aside, follows the paper's protocol at full size."""
    notes: list[str] = field(default_factory=list)
    """The notes stand at the top of the report."""
    gen_sets: list[str] = field(default_factory=list)
    """The names of the gen sets beside the main one."""
    worked: list[Worked] | None = None
    """A sentence for each task. With None, the report chooses among those of the built-in tasks."""
    style: Mapping[str, Any] = field(default_factory=dict)
    """The `metric`, `labels`, `order` and `width` that were asked for."""
    items: Callable[[Sequence[str]], pl.DataFrame] | None = None
    """Given run ids, it loads a row for each run and each gen example that counts.

    The columns are `run_id`, `split`, `item`, `source`, `target`, `rival`, `paradigm` and `prediction`, and each score
    under the name that its mean has for the main gen set, such as `gen_exact`.
    """
    taught_by_data: Callable[[], bool] | None = None
    """Whether data files, or runs that others start from, have deciding examples. No setting shows those."""


def pooling_notes(headlines: Collection[str]) -> list[str]:
    """Gives a note if gen_hierarchical repeats several of these metrics in the runs of one report."""
    if len(headlines) < 2:
        return []
    return [
        f"gen_hierarchical pools different headline metrics here: {', '.join(sorted(headlines))}. A count or a "
        "statistic across tasks mixes them. To keep them apart, report one task and grammar at a time with --where."
    ]


def is_metric(column: str) -> bool:
    """Says whether a column of a table of runs holds a score."""
    return bool(re.fullmatch(r"(test|gen)_\w+", column, re.ASCII)) and column not in ("test_size", "gen_size")

"""The parts of a sweep's page that set our results beside published ones."""

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.published.verdicts import lacking
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import in_words
from hiersweep.orchestrator.report.figures.marks import DRAFT, LI, PUBLISHED
from hiersweep.orchestrator.report.page import Block, Column, Datasets, Text
from hiersweep.orchestrator.report.tables import NOTE, of_conditions, table

_LABEL = Column("condition", "label")
_OUR_MEDIAN = Column("our median", "median", "number", flag="unlearned")
_THEIR_MEDIAN = Column("their median", "published_median", "number")
_VERDICT_COLUMNS = [
    _LABEL,
    _OUR_MEDIAN,
    Column("quartiles", ("q1", "q3"), "range"),
    _THEIR_MEDIAN,
    Column("quartiles", ("published_q1", "published_q3"), "range"),
    Column("runs in their range", ("inside_range", "n"), "ratio"),
    Column("band", ("band_low", "band_high"), "range"),
    Column("verdict", "outcome", "badge"),
]
_ABOUT_THE_BAND = (
    "The band is where their runs put the median of as many new runs as ours, at least 95% of the time. Ours agrees "
    "if it lies in the band, and a verdict needs six runs. Few runs have a wide band, so their agreement says little."
)


def _with_outcomes(rows: list[Row]) -> list[Row]:
    """Gives each row its verdict in words, or the reason why it has none."""
    return [
        row | {"outcome": row["verdict"] or f"none: {row['caveat'] or row['undefined']}"}
        for row in of_conditions(rows)
    ]


def _marks(conditions: Conditions, rows: list[Row], paper: str) -> list[Row]:
    """Gives each published spread, once for every metric that is the same measurement in that condition."""
    marks = []
    for row in rows:
        names = [row["metric"]]
        if paper == LI:
            names += ["gen"]
        elif row["metric"] != "test_exact":
            linear = (conditions.runs_of([row["condition"]])["evidence"] == "linear").any()
            names += ["gen"] if linear else ["gen", "gen_hierarchical"]
        mark = {
            "_condition": row["condition"],
            "_label": row["label"],
            "_state": DRAFT if row.get("draft") else paper,
        }
        mark |= {key: row[key] for key in ("published_q1", "published_median", "published_q3")}
        marks += [mark | {"shown_on": name} for name in names]
    return marks


def add_marks(data: Datasets, conditions: Conditions, statistics: Row) -> None:
    """Adds what the figures draw of the published results. A figure travels alone, so it has only what compares."""
    comparable = {
        key: [row for row in statistics[key] if not (row["caveat"] or row.get("doubtful"))]
        for key in ("published", "published_li", "published_grid", "published_errors")
    }
    marks = _marks(conditions, comparable["published"], PUBLISHED)
    marks += _marks(conditions, comparable["published_li"], LI)
    if marks:
        data["published_marks"] = pl.DataFrame(marks)
    grid = {row["condition"]: row["published_median"] for row in comparable["published_grid"]}
    if grid:
        texts = {c: "(–)" if median is None else f"({median:.2f})" for c, median in grid.items()}
        data["conditions"] = data["conditions"].with_columns(
            _published=pl.col("_condition").replace_strict(texts, default=None)
        )
    theirs: dict[int, Row] = {}
    for row in comparable["published_errors"]:
        named = {"_condition": row["condition"], "_label": f"{row['label']}: McCoy et al."}
        theirs.setdefault(row["condition"], named)[f"{row['metric']}_mean"] = row["published_mean"]
    if theirs:
        ours = data["conditions"].select("_condition", "_label", "runs_below_half_test", "^gen_.*_mean$")
        both = [ours, pl.DataFrame(list(theirs.values()), infer_schema_length=None)]
        data["error_means"] = pl.concat(both, how="diagonal_relaxed").sort("_condition", maintain_order=True)


def mccoy(data: Datasets, conditions: Conditions, statistics: Row) -> list[Block]:
    """Gives the tables of medians and verdicts beside McCoy et al.'s."""
    if absent := lacking(conditions):
        return [Text(f"Nothing is compared, because the table has no column for {', '.join(absent)}.")]
    caption = f"McCoy, Frank and Linzen (2020) ran 100 seeds of each condition. {_ABOUT_THE_BAND}"
    rows = statistics["published"]
    if any(row["draft"] for row in rows):
        caption += " Draft: the figures come from a draft of the authors' website."
    if any(row["doubtful"] for row in rows):
        caption += (
            " Doubtful: their figure appears to have been measured on questions, the side task that was taught, and "
            "ours is measured on tense. That verdict is no test of a replication."
        )
    shown = _with_outcomes(rows)
    for row in shown:
        if row["draft"]:
            row["label"] += " (draft)"
        if row["doubtful"]:
            row["label"] += " (doubtful)"
    headline = [row for row in shown if row["metric"] != "test_exact"]
    test = [row for row in shown if row["metric"] == "test_exact"]
    named = " or ".join(dict.fromkeys(in_words(row["metric"], {}) for row in headline))
    grid = [_LABEL, Column("runs", "n", "count"), _OUR_MEDIAN, _THEIR_MEDIAN, NOTE]
    about_grid = (
        "These are the medians of first-word accuracy beside their grid tables, which have 10 runs in each cell and "
        "no spread. A dash for theirs means that their models did not learn the task."
    )
    return [
        *table(data, "published", headline, _VERDICT_COLUMNS, f"This table compares {named}. {caption}"),
        *table(data, "published_test", test, _VERDICT_COLUMNS, "This one does the same for test accuracy."),
        *table(data, "published_grid", of_conditions(statistics["published_grid"]), grid, about_grid),
    ]


def li(data: Datasets, rows: list[Row]) -> list[Block]:
    """Gives the table of medians and verdicts beside Li et al.'s."""
    columns = [*_VERDICT_COLUMNS, Column("their median, 2 or 4 heads", "published_pooled_median", "number")]
    caption = (
        "This table compares the share of gen strings that a model rejects. Li et al. (2025) have 15 runs of each "
        f"condition. {_ABOUT_THE_BAND} Their runs cross five initializations with three orders, and the band takes "
        "them for independent, so it may be too narrow."
    )
    return table(data, "published_li", _with_outcomes(rows), columns, caption)


def errors(data: Datasets, rows: list[Row]) -> list[Block]:
    """Gives the table of the kinds of error beside McCoy et al.'s."""
    columns = [
        _LABEL,
        Column("kind", "kind"),
        Column("our mean", "mean", "number"),
        Column("their mean", "published_mean", "number"),
        NOTE,
    ]
    named = [row | {"kind": in_words(row["metric"], {})} for row in of_conditions(rows)]
    caption = "These are our mean shares beside those of the 100 runs of McCoy, Frank and Linzen (2020)."
    return table(data, "published_errors", named, columns, caption)


def mulligan(data: Datasets, rows: list[Row]) -> list[Block]:
    """Gives the table of means on the test set beside Mulligan et al.'s."""
    columns = [
        Column("measure", "measure"), Column("runs", "n", "count"), Column("our mean", "mean", "number"),
        Column("their mean", "published_mean", "number"), NOTE,
    ]  # fmt: skip
    caption = (
        "Mulligan, Frank and Linzen (2021) give one mean for all their conditions. Ours ignores the filters."
    )
    return table(
        data,
        "published_test_means",
        [row | {"measure": in_words(row["metric"], {})} for row in rows],
        columns,
        caption,
    )

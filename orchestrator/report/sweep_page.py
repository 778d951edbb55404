"""Puts a sweep's page together."""

from collections.abc import Sequence

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.parts_of_sets import part_scores
from hiersweep.orchestrator.analysis.published.point_estimates import murty_quartiles
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.report import detail_tables, opening, published_tables, tables
from hiersweep.orchestrator.report.examples import curve_bands, sample_curves
from hiersweep.orchestrator.report.figures import layout
from hiersweep.orchestrator.report.figures.charts import FULL
from hiersweep.orchestrator.report.figures.choosing import FigureChooser
from hiersweep.orchestrator.report.page import Datasets, Page, Section

MOST_FILTER_VALUES = 16
_NOT_EXPORTED_WHEN_LARGE = (
    "errors_",
    "relative_clauses",
    "curves_dev",
    "curves_train",
    "curves_extra",
    "run_curves",
)


def _add_curves(conditions: Conditions, axes: list[layout.Axis], data: Datasets) -> str:
    """Adds the learning curves and their quartiles to `data`, and gives a sentence on what was left out."""
    rows, sampled = sample_curves(conditions)
    if rows.is_empty():
        return ""
    shared = ["_condition", "_label", "_colour", "_panel"]
    places = [column for axis in axes for column in (axis.x, axis.group)]
    described = data["runs"].select("run_id", "_seed", "_state", *shared, *places)
    curves = rows.join(described, on="run_id", maintain_order="left")
    data["curves"] = curves
    theirs = murty_quartiles(conditions, curves) if "gen_hierarchical" in curves.columns else []
    # Quartiles need several runs of a condition.
    if theirs or curves["run_id"].n_unique() >= 2 * curves["_condition"].n_unique():
        bands = curve_bands(curves).with_columns(_theirs=False)
        if theirs:
            bands = pl.concat(
                [pl.DataFrame(theirs).with_columns(_theirs=True), bands], how="diagonal_relaxed"
            )
        data["bands"] = bands.cast({"_condition": pl.UInt32}).join(
            data["conditions"].select(shared), on="_condition", maintain_order="left"
        )
        if theirs:  # each condition gets a panel, so that it has its own published curve behind it
            data["bands"] = data["bands"].with_columns(_panel="_label")
    return sampled.strip()


def _baselines(advantages: list[Row]) -> dict[int, int]:
    """Gives, for each condition with side tasks, the one that trains its task alone."""
    return {
        row["condition"]: row["baseline"]
        for row in advantages
        if row["kind"] == "multitask" and row["baseline"] is not None
    }


def sweep_page(
    conditions: Conditions,
    summary: pl.DataFrame,
    statistics: Row,
    width: int = FULL,
    files: Sequence[str] = (),
) -> Page:
    """Puts the page together, with figures `width` pixels wide and links to `files`."""
    results = conditions.results
    total = statistics["runs"]
    axes = layout.find_axes(conditions)
    data = layout.datasets(conditions, summary, axes)
    published_tables.add_marks(data, conditions, statistics)
    sampled = _add_curves(conditions, axes, data)
    for kind, rows in part_scores(conditions, summary).items():
        labelled = rows.join(
            data["conditions"].select("_condition", "_label"), on="_condition", maintain_order="left"
        )
        data[f"by_{kind}"] = labelled
    figures = FigureChooser(conditions, axes, data, width)
    sections = []
    if total["finished"]:
        across = tables.correlations(data, conditions, statistics)
        if not across or statistics["pairwise"]["pairs"]:
            across += tables.pairwise(data, conditions, statistics["pairwise"])
        sections = [
            Section("Results", [*figures.results(), *tables.summary(data, conditions)]),
            Section("Beside McCoy et al. (2020)", published_tables.mccoy(data, conditions, statistics)),
            Section("Beside Li et al. (2025)", published_tables.li(data, statistics["published_li"])),
            Section(
                "Effects of the settings", detail_tables.effects(data, conditions, statistics["effects"])
            ),
            Section(
                "Variance by seed", detail_tables.variance(data, conditions, statistics["variance_shares"])
            ),
            Section("Which rule", [*figures.rules()]),
            Section("By paradigm or label", [*figures.parts(), *detail_tables.parts(data)]),
            Section("Generalization sets", [*figures.gen_sets(), *tables.gen_sets(conditions)]),
            Section("Few-shot gains", tables.few_shot(data, conditions, statistics)),
            Section("Side tasks", [*figures.side_tasks(), *tables.multitask(data, conditions, statistics)]),
            Section(
                "Beside Mulligan et al. (2021)",
                published_tables.mulligan(data, statistics["published_test_means"]),
            ),
            Section(
                "Kinds of error",
                [*figures.errors(), *published_tables.errors(data, statistics["published_errors"])],
            ),
            Section("Hardest examples", detail_tables.items(data, conditions, statistics.get("items"))),
            Section("Tests", across),
        ]
    sections += [
        Section("Learning curves", [*figures.curves(sampled)]),
        Section("What is missing", tables.unfinished(data, conditions)),
        Section("Runs", tables.runs(data, conditions)),
        Section("Example outputs", tables.examples(data, conditions)),
        Section("Shared settings", tables.settings(conditions)),
    ]
    filters = {
        axis: [conditions.shown(axis, row[axis]).replace(",", ", ") or "–" for row in conditions.settings]
        for axis in conditions.axes
    }
    page = Page(
        title=opening.title(conditions),
        source=results.name,
        form=conditions.forms[0],
        baselines=_baselines(statistics["advantages"]),
        description=results.description,
        worked=conditions.worked,
        taught=opening.has_taught_runs(conditions),
        opening=opening.opening(conditions, summary, statistics),
        sections=sections,
        datasets=data,
        tiles=opening.tiles(conditions, summary, total),
        metrics=layout.metrics(conditions),
        conditions=conditions.labels,
        filters={
            name: values for name, values in filters.items() if 1 < len(set(values)) <= MOST_FILTER_VALUES
        },
        files=list(files),
    )
    # An exported figure is read apart from the page, and must carry these warnings itself.
    status = ["Quick runs."] if results.quick else []
    if total["finished"] < total["planned"]:
        status.append(f"{total['finished']:,} of {total['planned']:,} runs finished.")
    for figure in page.figures:
        figure.note = " ".join([figure.note, *status]).strip()
        figure.width = width
        if figures.look.dense and figure.name.startswith(_NOT_EXPORTED_WHEN_LARGE):
            figure.exported = False
            figure.caption += " In a report this large, this figure has no file: save it from here."
    return page

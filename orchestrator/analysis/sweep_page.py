"""Puts a sweep's page together."""

import polars as pl

from orchestrator.analysis import figures, layout, opening, tables
from orchestrator.analysis.conditions import Conditions, show
from orchestrator.analysis.examples import sample_curves
from orchestrator.analysis.page import Block, Page, Section
from orchestrator.analysis.plots import DRAFT, PUBLISHED
from orchestrator.analysis.results import Row

MOST_FILTER_VALUES = 16


def _published_marks(conditions: Conditions, rows: list[Row]) -> pl.DataFrame:
    """Each published spread, once for every metric that is the same measurement in that condition."""
    marks = []
    for row in rows:
        names = [row["metric"]]
        if row["metric"] != "test_exact":
            linear = (conditions.runs_of([row["condition"]])["evidence"] == "linear").any()
            names += ["gen"] if linear else ["gen", "gen_hierarchical"]
        mark = {
            "_condition": row["condition"],
            "_label": row["label"],
            "_state": DRAFT if row["draft"] else PUBLISHED,
        }
        mark |= {key: row[key] for key in ("published_q1", "published_median", "published_q3")}
        marks += [mark | {"shown_on": name} for name in names]
    return pl.DataFrame(marks)


def _curves(conditions: Conditions, axes: list[layout.Axis], data: tables.Data) -> list[Block]:
    rows, sampled = sample_curves(conditions)
    if rows.is_empty():
        return []
    places = [column for axis in axes for column in (axis.x, axis.group)]
    described = data["runs"].select("run_id", "_condition", "_label", "_seed", "_state", *places)
    data["curves"] = rows.join(described, on="run_id", maintain_order="left")
    return [*figures.curves(conditions, axes, data["curves"], sampled)]


def sweep_page(conditions: Conditions, summary: pl.DataFrame, statistics: Row) -> Page:
    results, total = conditions.results, statistics["runs"]
    axes = layout.find_axes(conditions)
    data = layout.datasets(conditions, summary, axes)
    if statistics["published"]:
        data["published_marks"] = _published_marks(conditions, statistics["published"])
    sections = []
    if total["finished"]:
        across = tables.correlations(data, statistics)
        if not across or statistics["pairwise"]["pairs"]:
            across += tables.pairwise(data, statistics["pairwise"])
        sections = [
            Section("Results", [*figures.results(conditions, axes, data), *tables.summary(data)]),
            Section(
                "Beside the published results", tables.published(data, conditions, statistics["published"])
            ),
            Section(
                "Generalization sets", [*figures.gen_sets(conditions, data), *tables.gen_sets(conditions)]
            ),
            Section("Few-shot gains", tables.few_shot(data, statistics["few_shot_gains"])),
            Section("Side tasks", tables.multitask(data, statistics)),
            Section("Kinds of error", [*figures.errors(conditions, axes, data)]),
            Section("Tests", across),
        ]
    sections += [
        Section("Learning curves", _curves(conditions, axes, data)),
        Section("What is missing", tables.unfinished(data, conditions)),
        Section("Runs", tables.runs(data, conditions)),
        Section("Shared settings", tables.settings(conditions)),
    ]
    filters = {
        show(a): [show(row[a]).replace(",", ", ") or "–" for row in conditions.settings]
        for a in conditions.axes
    }
    page = Page(
        title=results.name,
        description=results.description,
        opening=opening.opening(conditions, summary, statistics),
        sections=sections,
        datasets=data,
        tiles=opening.tiles(conditions, total),
        metrics=layout.metrics(conditions),
        conditions=conditions.labels,
        filters={
            name: values for name, values in filters.items() if 1 < len(set(values)) <= MOST_FILTER_VALUES
        },
    )
    # An exported figure is read apart from the page, and must carry these warnings itself.
    status = ["Quick runs."] * results.quick
    if total["finished"] < total["planned"]:
        status.append(f"{total['finished']:,} of {total['planned']:,} runs finished.")
    if total["finished"] > figures.DENSE:
        for figure in page.figures:
            if figure.name.startswith(("errors_", "relative_clauses", "curves_dev", "curves_train")):
                figure.exported = False
                figure.caption += " In a report this large, this figure has no file: save it from here."
    for figure in page.figures:
        figure.note = " ".join([figure.note, *status]).strip()
    return page

"""Puts a search's page together."""

import polars as pl

from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import in_words
from hiersweep.orchestrator.report.opening import for_readers
from hiersweep.orchestrator.report.page import Block, Column, Datasets, Page, Section, TableBlock, Text
from hiersweep.orchestrator.searching import figures, wording
from hiersweep.orchestrator.searching.candidates import COMPLETE, PRUNED, by_task
from hiersweep.orchestrator.searching.confirmation import TAUGHT
from hiersweep.orchestrator.searching.definition import DEFAULT_METRIC, LOST_LOG_ODDS, Search
from hiersweep.orchestrator.searching.halves import REPORTED
from hiersweep.orchestrator.searching.importances import LEAST_CANDIDATES
from hiersweep.orchestrator.searching.loop import Findings
from hiersweep.orchestrator.searching.method import method_blocks
from hiersweep.orchestrator.searching.wording import describe, short_verdict


def frame(rows: list[Row]) -> pl.DataFrame:
    """Makes a table of rows, in which a column may be null in any number of the first."""
    return pl.DataFrame(rows, infer_schema_length=None)


def _drawn(value: float | None) -> float | None:
    """Leaves the log odds of lost runs out of a figure, whose axis they would stretch."""
    return None if value is None or value <= LOST_LOG_ODDS / 2 else value


def _trials(summary: Row, search: Search) -> pl.DataFrame:
    """Gives the table of candidates, which the history and the trade-offs also draw."""
    rows = []
    complete: list[float] = []
    chosen = {finalist["candidate"] for finalist in summary["finalists"]}
    for trial in summary["trials"]:
        if trial["state"] == COMPLETE:
            complete.append(trial["search_figure"])
        gen = trial[f"search_{search.metric}"] or {}
        test = trial[search.constraint] or {}
        is_marked_taught = trial["taught"] and trial["state"] in (COMPLETE, PRUNED)
        row = {name: trial[name] for name in ("candidate", "state", "taught", "seeds")}
        row |= {
            "mark": TAUGHT if is_marked_taught else trial["state"],
            "shown_deciding": "yes" if trial["taught"] else "no",
            "lost": trial["diverged"] + trial["abandoned"],
            "search_figure": _drawn(trial["search_figure"]),
            "settings": describe(trial["settings"]),
            "best_so_far": _drawn(max(complete, default=None)),
            f"lowest_{search.constraint}": min(test.values(), default=None),
            f"min_{search.constraint}": search.minimum,
            "finalist": trial["candidate"] in chosen and _drawn(trial["search_figure"]) is not None,
            "on_front": trial["candidate"] in summary["front"],
        }
        # By place, since a task's name may hold characters that mean something in a Vega field.
        rows.append(row | {f"gen_{place}": _drawn(gen.get(task)) for place, task in enumerate(search.tasks)})
    return figures.with_labels(frame(rows), search)


def _candidate_table(summary: Row, search: Search, trials: pl.DataFrame) -> TableBlock:
    columns = [Column("candidate", "candidate", "count"), Column("state", "state", "badge")]
    if trials["taught"].any():
        columns.append(Column("taught", "shown_deciding"))
    columns.append(Column("seeds", "seeds", "count", flag="lost", flag_title="diverged or abandoned"))
    learning = in_words(search.constraint, {})
    if len(search.tasks) > 1:
        columns.append(Column("worst task", "search_figure", "number"))
        learning = f"lowest {learning}"
    columns += [Column(task, f"gen_{place}", "number") for place, task in enumerate(search.tasks)]
    columns += [Column(learning, f"lowest_{search.constraint}", "number"), Column("settings", "settings")]
    caption = (
        f"Median {search.metric} on the search half: not confirmed. A * marks runs that diverged or were abandoned, "
        f"which count as {wording.lost_value(summary)}."
    )
    return TableBlock("trials", columns, caption)


def _confirmation(found: Findings, summary: Row, data: Datasets) -> list[Block]:
    if not found.confirmations:
        return []
    search = found.planner.search
    beside = [*(column for column in REPORTED if column != search.metric), search.constraint]
    rows = []
    marks: list[Row] = []
    targets = [figures.WORST, *search.tasks] if len(search.tasks) > 1 else list(search.tasks)
    labels = [f"candidate {finalist['candidate']}" for finalist in summary["finalists"]]
    labels[0] += " (headline)"
    for label, finalist, confirmation in zip(labels, summary["finalists"], found.confirmations, strict=True):
        seeds = by_task(confirmation.scores, search.metric) if confirmation.standing else {}
        for place, target in enumerate(targets):
            own = finalist["tasks"].get(target, finalist)
            low, high = own["interval"] or (None, None)
            where = {"label": label, "target": target}
            median = {"value": own[search.metric], "low": low, "high": high}
            marks.append(
                where | {key: _drawn(value) for key, value in median.items()} | {"kind": figures.MEDIAN}
            )
            marks.append(where | {"kind": figures.SEARCHED, "value": _drawn(own["search_figure"])})
            marks += [
                where | {"kind": figures.SEED, "value": _drawn(value)} for value in seeds.get(target, ())
            ]
            row = where | median | {column: own.get(column) for column in ("search_figure", *beside)}
            if not place:
                row |= {"seeds": finalist["seeds"], "verdict": short_verdict(finalist["verdict"])}
            rows.append(row)
    data["marks"] = frame(marks)
    data["finalists"] = frame(rows)
    columns = [
        Column("finalist", "label"),
        Column("task", "target"),
        Column("fresh seeds", "seeds", "count"),
        Column(f"confirmed {in_words(search.metric, {})}", "value", "number"),
        Column("95% interval", ("low", "high"), "range"),
        Column("the search's own figure", "search_figure", "number"),
        *(Column(in_words(column, {}), column, "number") for column in beside),
        Column("verdict", "verdict", "badge"),
    ]
    caption = (
        "Medians over seeds. The intervals come from order statistics and assume no distribution. Each holds for "
        "its own row, on this training set and these held-out sentences."
    )
    if summary["sequential"]:
        caption += " They allow for seeds having been added until the verdict was clear."
    settings = [Text(f"Candidate {f['candidate']}: {describe(f['settings'])}.") for f in summary["finalists"]]
    chart = figures.confirmation(search, labels, targets, figures.limits(data["marks"], ["value"]))
    return [[chart], TableBlock("finalists", columns, caption), *settings]


def _importances(shares: dict[str, dict[str, float]], data: Datasets) -> list[Block]:
    rows: list[Row] = [
        {"target": target, "setting": name, "importance": share}
        for target, own in shares.items()
        for name, share in sorted(own.items(), key=lambda item: -item[1])
    ]
    if not rows:
        return [
            Text(f"Importances need {LEAST_CANDIDATES} scored candidates, of which some learn and stand out.")
        ]
    data["importances"] = frame(rows)
    return [[figures.importance(list(shares), list(dict.fromkeys(row["setting"] for row in rows)))]]


def _tiles(summary: Row) -> list[tuple[str, str]]:
    best = summary["confirmed"]
    tiles = []
    if best and best[summary["metric"]] is not None:
        where = ", on the worst task" if len(summary["tasks"]) > 1 else ""
        tiles.append(
            (f"{best[summary['metric']]:.3f}", f"confirmed {in_words(summary['metric'], {})}{where}")
        )
        if best["interval"]:
            tiles.append(("{:.3f} to {:.3f}".format(*best["interval"]), "its 95% interval"))
        tiles.append((short_verdict(best["verdict"]), "verdict on that score"))
        tiles.append((f"{best['search_figure']:.3f}", "the search's own figure"))
    return [*tiles, (f"{len(summary['trials']):,}", "candidates")]


def search_page(found: Findings, summary: Row, files: list[str]) -> Page:
    """Puts the page together. It links to `files`, which stand beside it."""
    search = found.planner.search
    trials = _trials(summary, search)
    data = {"trials": trials}
    trade_offs = figures.trade_offs(search, trials)
    description = search.description
    if search.quick and description:
        description = f"This is a shrunken trial of another search, whose description reads: {description}"
    page = Page(
        title=f"{search.title}: a search for the highest {in_words(search.metric, {})}",
        lead=" ".join(wording.lead(summary)),
        worked=list(found.worked.values()),
        taught=trials["taught"].any(),
        score="score" if search.metric == DEFAULT_METRIC else in_words(DEFAULT_METRIC, {}),
        files=files,
        description=description,
        opening=[
            *(Text(for_readers(note), warning=True) for note in found.planner.notes),
            *map(Text, wording.headline(summary)),
            *(Text(line, warning=True) for line in wording.cautions(summary)),
        ],
        sections=[
            Section("Confirmation", _confirmation(found, summary, data)),
            Section("History", [Text(wording.extent(summary)), figures.history(search, trials)]),
            Section("Trade-off between tasks", [trade_offs] if trade_offs else []),
            Section("Parameter importances", _importances(summary["importances"], data)),
            Section("Candidates", [_candidate_table(summary, search, trials)]),
            Section("What was searched", method_blocks(found, summary, data)),
        ],
        datasets=data,
        tiles=_tiles(summary),
    )
    if search.quick:
        for figure in page.figures:
            figure.note = f"{figure.note} Quick runs.".strip()
    return page

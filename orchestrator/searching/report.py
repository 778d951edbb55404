"""Writes a search's report, and its winner as a sweep file."""

import io
import re
from dataclasses import asdict
from pathlib import Path

import polars as pl
from ruamel.yaml import YAML

from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.common.outputs import Output
from hiersweep.orchestrator.config.gen_sets import condition_files
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.report.exports import csv_bytes, json_bytes
from hiersweep.orchestrator.report.figures.files import FOLDER, figure_files
from hiersweep.orchestrator.report.output import PAGE
from hiersweep.orchestrator.report.rendering import render_page
from hiersweep.orchestrator.searching.figures import WORST
from hiersweep.orchestrator.searching.halves import REPORTED
from hiersweep.orchestrator.searching.importances import importances
from hiersweep.orchestrator.searching.loop import Findings
from hiersweep.orchestrator.searching.page import frame, search_page
from hiersweep.orchestrator.store.migrations.outputs import search_report_files

WINNER = "winner.yaml"
_TABLES = ("trials.csv", "scores.csv", "search.json")
_FIGURE_FILE = re.compile(
    r"(confirmation|history(_\d+)?|constraint|importances|trade_off_\d+_\d+)\.(png|svg|pdf|vl\.json|csv)"
)


def search_output(out: Path, figures: bool, inputs: tuple[Path, ...] = ()) -> Output:
    """Describes the folder of a search's report, with every file there that the report could replace."""
    names = [PAGE, WINNER, *_TABLES]
    if figures:
        existing = (out / FOLDER).glob("*")
        names += [f"{FOLDER}/{path.name}" for path in existing if _FIGURE_FILE.fullmatch(path.name)]
    return Output(out, "search", names, inputs, unrecorded=search_report_files)


def write_search_report(found: Findings, summary: Row, out: Path, figures: bool = True) -> Path:
    """Writes the report into the folder `out`, and returns the path of index.html."""
    output = search_output(out, figures)
    tasks = found.planner.search.tasks
    shares = {WORST: importances(found)} if len(tasks) > 1 else {}
    shares |= {task: importances(found, task) for task in tasks}
    summary = summary | {"importances": shares}
    files = {
        "trials.csv": csv_bytes(_trials(found, summary)),
        "scores.csv": csv_bytes(_scores(found)),
        "search.json": json_bytes(summary),
    }
    if found.confirmations:
        files[WINNER] = _winner_file(found)
    page = search_page(found, summary, list(files))
    if figures:
        files |= figure_files(page)
    files[PAGE] = render_page(page, files).encode()
    output.write(files)
    return out / PAGE


def _gen_set(gen_set: GenSet) -> Row:
    """Gives a gen set as a sweep file declares it."""
    if gen_set.file:
        return {"file": gen_set.file}
    entry: Row = {"size": gen_set.size}
    if gen_set.depth is not None:
        entry["depth"] = gen_set.depth
    if gen_set.subject:
        entry["subject"] = list(gen_set.subject)
    if gen_set.content:
        [file] = condition_files([gen_set])
        _, _, function = gen_set.content.partition(" ")
        entry["condition"] = f"{file.path}:{function}"
    return entry


def _winner(found: Findings) -> Row:
    """Defines a sweep of exactly the headline's confirmation runs."""
    search = found.planner.search
    best = found.confirmations[0]
    base = found.planner.given(best.candidate.point)
    if "encoder" in base and base["encoder"] == base.get("decoder"):
        base = {"cell": base["encoder"]} | {k: v for k, v in base.items() if k not in ("encoder", "decoder")}
    sweep: Row = {
        "description": f"Candidate {best.candidate.number} of the search {search.title}: {best.verdict}",
        "extensions": [extension.path for extension in search.parts.extensions],
        "metrics": [file.path for file in search.parts.metric_files],
        "gen_sets": {gen_set.name: _gen_set(gen_set) for gen_set in search.gen_sets},
        "base": {name: list(value) if isinstance(value, tuple) else value for name, value in base.items()},
        "grid": {"task": list(search.tasks)},
        "seeds": sorted({score.seed for score in best.scores}),
    }
    return {section: value for section, value in sweep.items() if value}


def _winner_file(found: Findings) -> bytes:
    yaml = YAML(pure=True)
    yaml.default_flow_style = None
    text = io.StringIO()
    text.write("# The seeds are the confirmation's. A sweep scores them on the whole gen set.\n")
    yaml.dump(_winner(found), text)
    return text.getvalue().encode()


def _trials(found: Findings, summary: Row) -> pl.DataFrame:
    search = found.planner.search
    rows = []
    for trial in summary["trials"]:
        row = {
            name: trial[name] for name in ("candidate", "state", "taught", "seeds", "diverged", "abandoned")
        }
        row |= {name: cell_value(trial["settings"], name) for name in search.varied}
        row["search_figure"] = trial["search_figure"]
        for metric in (f"search_{search.metric}", search.constraint):
            row |= {f"{metric}_{task}": (trial[metric] or {}).get(task) for task in search.tasks}
        rows.append(row)
    return frame(rows)


def _scores(found: Findings) -> pl.DataFrame:
    stages = [("search", candidate, candidate.scores) for candidate in found.candidates]
    stages += [("held_out", each.candidate, each.scores) for each in found.confirmations]
    columns = dict.fromkeys([found.planner.search.metric, *REPORTED])
    rows = []
    for half, candidate, scores in stages:
        for score in scores:
            row = {"candidate": candidate.number, "half": half} | asdict(score)
            del row["gen"]
            rows.append(row | {column: score.gen.get(column) for column in columns})
    return frame(rows)

"""Tables as CSV, LaTeX and Markdown, written so that text stays text."""

import codecs
import io
import json
import re

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.labels import cell_text, show
from hiersweep.orchestrator.analysis.results import STATUSES, Row
from hiersweep.orchestrator.analysis.words import SETTLED, in_words
from hiersweep.orchestrator.common.formulas import FORMULA, guard

_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}",
}  # fmt: skip


def csv_bytes(table: pl.DataFrame) -> bytes:
    """Gives a table as CSV. Lists become JSON, and no text can pass for a formula."""
    for name, dtype in table.schema.items():
        if dtype.is_nested():
            cells = [
                None if cell is None else json.dumps(cell, default=str) for cell in table[name].to_list()
            ]
            table = table.with_columns(pl.Series(name, cells, pl.String))
    table = table.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
    table = table.with_columns(pl.selectors.string().str.replace(FORMULA, "'$1"))
    data = table.rename(guard).write_csv().encode()
    # Without the mark, a spreadsheet reads anything but ASCII in its own encoding.
    return data if data.isascii() else codecs.BOM_UTF8 + data


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def json_bytes(data: Row) -> bytes:
    return (json.dumps(data, indent=1, allow_nan=False) + "\n").encode()


def latex(text: str) -> str:
    """Escapes text for LaTeX."""
    return "".join(_LATEX_ESCAPES.get(character, character) for character in show(text))


def markdown(text: str) -> str:
    """Escapes text for Markdown."""
    text = show(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word has no meaning in Markdown, and setting names are full of them.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=.)", lambda m: "\\" + m[0], text)


def _spread(row: Row, metric: str) -> str:
    """Words a metric's median, with its quartiles if there are several runs."""
    if row[f"{metric}_median"] is None:
        return "-"
    if row[f"{metric}_n"] == 1:
        return f"{row[f'{metric}_median']:z.3f}"
    return "{:z.3f} ({:z.3f}, {:z.3f})".format(*(row[f"{metric}_{part}"] for part in ("median", "q1", "q3")))


def _bracket(low: float | None, high: float | None, digits: int) -> str:
    return "-" if low is None else f"[{low:z.{digits}f}, {high:z.{digits}f}]"


def _cells(conditions: Conditions, summary: pl.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Gives the header and the rows that summary.tex and summary.md share."""
    gen = conditions.headline
    header = [*conditions.axes, "finished", "learned", conditions.test_metric, gen, "95% CI", "hierarchical"]
    rows = []
    for row, settings in zip(summary.iter_rows(named=True), conditions.settings, strict=True):
        share = f"{row['hierarchical_runs']}/{row['hierarchical_of']} "
        share += _bracket(row["hierarchical_share_low"], row["hierarchical_share_high"], 2)
        rows.append(
            [
                *(cell_text(axis, settings[axis]) or "-" for axis in conditions.axes),
                f"{row['finished']}/{row['planned']}",
                str(row["learned"]),
                _spread(row, conditions.test_metric),
                _spread(row, gen) + ("*" if row["runs_below_half_test"] else ""),
                _bracket(row[f"{gen}_ci_low"], row[f"{gen}_ci_high"], 3),
                share if row["hierarchical_of"] else "-",
            ]
        )
    if "settled" in summary.columns:
        header.append("settled")
        for cells, settled in zip(rows, summary["settled"], strict=True):
            cells.append(SETTLED[settled])
    return header, rows


def _note(conditions: Conditions, summary: pl.DataFrame) -> str:
    note = (
        "Median (quartiles) over finished runs, "
        f"and the 95% interval of the {conditions.headline} median. "
        f"Learned: {conditions.accuracy} of 0.5 or more. Hierarchical: learned runs with gen_hierarchical above 0.5, "
    )
    if conditions.sampling.special:
        note += f"and the interval of their share. {conditions.sampling.in_words()}"
    else:
        note += "and the Clopper-Pearson interval of their share."
    if summary["runs_below_half_test"].sum():
        note += " * Includes runs that did not learn the task, whose score may be chance."
    left_out = [f"{summary[s].sum():,} {s}" for s in STATUSES if s != "finished" and summary[s].sum()]
    if left_out:
        note += f" Left out: {', '.join(left_out)}."
    if conditions.results.quick:
        note += " Quick runs: not results to report."
    return note


def summary_latex(conditions: Conditions, summary: pl.DataFrame) -> str:
    """Gives summary.tex, a `longtable` of the main columns."""
    header, rows = _cells(conditions, summary)
    results = conditions.results
    title = ": ".join(filter(None, (results.name, results.description.strip().rstrip("."))))
    first, *body = (" & ".join(map(latex, row)) + r" \\" for row in (header, *rows))
    alignment = ("l" * len(conditions.axes) + "rr").ljust(len(header), "l")
    lines = [
        r"% Needs \usepackage{booktabs,longtable}.",
        r"{\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{latex(title)}. {latex(_note(conditions, summary))}}} \\",
        *(r"\toprule", first, r"\midrule", r"\endfirsthead", r"\toprule", first, r"\midrule", r"\endhead"),
        *body,
        r"\bottomrule",
        r"\end{longtable}}",
    ]
    return "\n".join(lines) + "\n"


def _latex_number(value: float | None) -> str:
    if value is None:
        return "--"
    decimals = 0 if abs(value) >= 100 else 2
    return f"{value:z,.{decimals}f}".replace("-", "$-$")


def _footnotes(conditions: Conditions, summary: pl.DataFrame) -> list[str]:
    """Gives the lines below table.tex, each short enough for one column."""
    sampling = conditions.sampling
    notes = []
    if sampling.adaptive:
        notes.append("Adaptive seeds: CIs are confidence sequences.")
    if "settled" in summary.columns and not summary["settled"].all():
        notes.append(r"\dag{} Not settled: wider than was asked for.")
    if sampling.crossed:
        notes.append("CIs allow for shared seeds, and need six of each.")
    if conditions.results.quick:
        notes.append("Quick runs: not results to report.")
    return notes


def paper_table(conditions: Conditions, summary: pl.DataFrame) -> str:
    """Gives table.tex, a `tabular` that needs no package and is as wide as the column or float that holds it."""
    metric = conditions.metric
    rows = []
    for row, label in zip(summary.iter_rows(named=True), conditions.labels, strict=True):
        low = row[f"{metric}_ci_low"]
        high = row[f"{metric}_ci_high"]
        median = _latex_number(row[f"{metric}_median"])
        if row["runs_below_half_test"]:
            median += r"\rlap{*}"
        interval = "--" if low is None else f"[{_latex_number(low)}, {_latex_number(high)}]"
        if row.get("settled") is False:
            interval += r"\rlap{\dag}"
        rows.append(
            [
                latex(label).replace(r"\_", r"\_\allowbreak{}"),
                str(row["finished"]),
                _latex_number(row[f"{conditions.test_metric}_median"]),
                median,
                interval,
            ]
        )
    test = in_words(conditions.test_metric, {})
    title = latex(in_words(metric, conditions.titles))
    lines = [
        f"% {latex(conditions.results.name)}: medians over finished runs. Test is {test}.",
        "% A star marks a condition with runs that did not learn the task.",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}",
        r"\begin{tabular}{@{}p{\dimexpr\linewidth-17em\relax}rrrc@{}}",
        r"\hline",
        rf" & & & \multicolumn{{2}}{{p{{9.5em}}@{{}}}}{{\centering {title}}} \\",
        r"Condition & Runs & Test & Median & 95\% CI \\",
        r"\hline",
        *(r"\raggedright\hangindent=1em " + " & ".join(row) + r" \tabularnewline" for row in rows),
        r"\hline",
    ]
    lines += (rf"\multicolumn{{5}}{{@{{}}l}}{{{note}}} \\" for note in _footnotes(conditions, summary))
    lines.append(r"\end{tabular}}")
    return "\n".join(lines) + "\n"


def summary_markdown(conditions: Conditions, summary: pl.DataFrame) -> str:
    """Gives summary.md, the table of summary.tex in Markdown."""
    header, rows = _cells(conditions, summary)
    first, *body = ("| " + " | ".join(map(markdown, row)) + " |" for row in (header, *rows))
    table = "\n".join([first, "|" + " --- |" * len(header), *body])
    results = conditions.results
    parts = [f"# {markdown(results.name)}", markdown(results.description.strip()), table]
    return "\n\n".join(filter(None, [*parts, markdown(_note(conditions, summary))])) + "\n"

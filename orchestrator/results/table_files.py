"""Reads a table of runs from CSV or Parquet, for `report --table`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from hiersweep.grammar import DataError
from hiersweep.grammar.delimited import find_header, rows_below
from hiersweep.grammar.textfile import read_lines
from hiersweep.orchestrator.analysis.results import (
    HEADLINES,
    STATUSES,
    TRAINING_MEASURES,
    SweepResults,
    is_metric,
    pooling_notes,
)
from hiersweep.orchestrator.common.errors import InputError, bad_input, suggest
from hiersweep.orchestrator.common.formulas import unguard
from hiersweep.orchestrator.config.selection import split_flag
from hiersweep.orchestrator.results.table_cells import (
    BadCell,
    decimal_marks,
    holds_numbers,
    one_spelling,
    typed,
)
from hiersweep.orchestrator.results.table_selection import select_rows
from hiersweep.orchestrator.store.migrations.settings import current_columns
from hiersweep.orchestrator.store.results import COMPLETE

MANY_VALUES = 5  # a numeric column with this many is correlated
SHARES = {*HEADLINES, "test_exact", "test_pos", "gen_exact", "gen_pos", "dev_exact", "skill", "gen_pairs"}
RESERVED = re.compile(
    r"_.*|gen|runs|runs_below_half_test|planned|learned|hierarchical_(runs|of|share.*)|" + "|".join(STATUSES)
)

Place = Callable[[int], str]  # a row's position -> where the user finds it


def read_table(path: str | Path, by: list[str], where: Sequence[str] = ()) -> SweepResults:
    """Reads a table with a row per run.

    `by` names the columns that make up a condition, and `where` is as in `--where`.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV or Parquet file.") from None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: this is a workbook or an archive. Save the sheet as CSV.")
    notes: list[str] = []
    runs, place = _parquet(path) if start == b"PAR1" else _csv(path, notes)
    if runs.is_empty():
        raise InputError(f"{path}: there are no rows below the header. The table needs a row for each run.")
    runs = current_columns(runs)
    by = list(dict.fromkeys(_condition_column(path, runs, name) for name in by))
    runs = _with_one_spelling(path, runs, notes)
    runs = _complete(runs, place, notes)
    _check(runs, place)
    for name in runs.select(by).select(pl.selectors.float()).columns:
        _refuse(
            runs, place, name, runs[name].is_infinite(), "is not finite. Leave the cell empty for no limit"
        )
    for name, _, values in (split_flag(flag, "--where") for flag in where):
        runs = select_rows(str(path), runs, name if name in runs.columns else _name(name), values)
    correlate = [
        name
        for name in by
        if runs[name].dtype.is_numeric()
        and runs[name].drop_nulls().n_unique() >= MANY_VALUES
        and not re.fullmatch(r"shots|run|(.*_)?seed", name)
    ]
    filled = [pl.when(pl.col(m).is_not_null()).then(pl.lit(m)) for m in HEADLINES[1:] if m in runs.columns]
    if filled:
        notes += pooling_notes(set(runs.select(pl.coalesce(filled)).to_series().drop_nulls()))
    return SweepResults(path.stem, "", runs, by, correlate, quick=bool(runs["quick"].any()), notes=notes)


def ended_run_ids(path: str | Path) -> set[str]:
    """Gives the ids of the runs that a table records as ended, other than by a failure."""
    runs = read_table(path, []).runs
    if runs["run_id"].str.starts_with("row ").all():
        raise InputError(f"{path}: there is no run_id column, so its runs cannot be recognized. Add one.")
    return set(runs.filter(pl.col("status").is_in(COMPLETE))["run_id"])


def _name(header: str) -> str:
    """Gives a header as a column name: `Test Exact` is test_exact. Anything stranger is kept as it is."""
    header = unguard(header.strip().lstrip("\ufeff"))
    return re.sub(r"[\s-]+", "_", header.lower()) if re.fullmatch(r"\w[\w\s-]*", header) else header


def _condition_column(path: Path, runs: pl.DataFrame, wanted: str) -> str:
    name = wanted if wanted in runs.columns else _name(wanted)
    if name not in runs.columns:
        raise InputError(
            f"{path}: --by names {wanted!r}, which is not a column. {suggest(name, runs.columns)}"
        )
    if is_metric(name) or name in (*TRAINING_MEASURES, "status"):
        raise InputError(f"{path}: --by names {wanted!r}, which is a result. Name the columns of settings.")
    if RESERVED.fullmatch(name):
        raise InputError(f"{path}: --by names {wanted!r}, a name that the summary uses. Rename the column.")
    if runs[name].dtype.is_nested():
        raise InputError(f"{path}: --by names {wanted!r}, which holds lists. Store it as text.")
    return name


def _parquet(path: Path) -> tuple[pl.DataFrame, Place]:
    try:
        runs = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path}: this Parquet file is damaged ({error}). Write it again.") from None
    if not any(map(is_metric, runs.columns)):
        raise InputError(f"{path}: no column is a metric. Name them as in test_exact and gen_hierarchical.")
    for name, dtype in runs.schema.items():
        if holds_numbers(name) and not dtype.is_numeric() and runs[name].count():
            raise InputError(f"{path}: column {name} holds {dtype}. Store it as numbers.")
    runs = runs.cast({pl.Categorical: pl.String, pl.Enum: pl.String, pl.Decimal: pl.Float64})
    runs = runs.with_columns(pl.selectors.temporal().cast(pl.String), pl.selectors.float().fill_nan(None))
    return runs, lambda row: f"{path}, row {row + 1}"


def _names_a_metric(cells: list[str]) -> bool:
    # A title such as "Test results" would pass for a metric once normalized, so only known ones are.
    return any(is_metric(cell) or _name(cell) in SHARES for cell in cells)


def _holds_units(names: list[str], cells: list[str]) -> bool:
    """Says whether a row has no digit and no status. A percent sign would change what the numbers mean."""
    row = dict(zip(names, cells, strict=False))
    return row.get("status", "").lower() not in STATUSES and not re.search(
        r"(?i)\d|%|percent", "".join(cells)
    )


def _csv_rows(path: Path, notes: list[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Gives the names of the columns, and the line and cells of each run."""
    with bad_input(DataError):
        lines = read_lines(path)
        header = find_header(lines, _names_a_metric)
        if header is None:
            raise InputError(
                f"{path}: found no header with a metric in it. Name the columns as in test_exact and "
                "gen_hierarchical, and separate them with commas, semicolons or tabs."
            )
        rows = list(rows_below(path, lines, header))
    names = [_name(cell) for cell in header.cells]
    while not names[-1]:
        names.pop()
    repeated = [name for name in names if name and names.count(name) > 1]
    if repeated:
        raise InputError(
            f"{path}, line {header.line}: two columns are named {repeated[0]!r}. Rename or remove one."
        )
    while len(rows) > 1 and _holds_units(names, rows[0][1]):
        line, cells = rows.pop(0)
        shown = header.delimiter.join(cells)[:60]
        notes.append(f"{path}, line {line}: {shown!r} looks like a row of units, and is no run.")
    for line, cells in rows:
        if len(cells) < len(names) or any(cells[len(names) :]) or len(cells) != len(rows[0][1]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, starting {cells[0][:40]!r}, under a header of "
                f"{len(names)}. Remove lines that are not runs, and quote any cell that holds {header.delimiter!r}."
            )
    return names, rows


def _decimal_mark(columns: dict[str, list[str]]) -> str | None:
    """Finds whether the table writes a half as 0.5 or as 0,5."""
    # Shares never reach the thousands, so their marks are decimal marks, even in 1,000.
    shares = "".join(cell for name in SHARES & set(columns) for cell in set(columns[name]))
    marks = set(shares) & set(".,")
    if not marks:
        marks = decimal_marks(cell for name in columns if holds_numbers(name) for cell in set(columns[name]))
    return max(sorted(marks, reverse=True), key=shares.count, default=None)


def _csv(path: Path, notes: list[str]) -> tuple[pl.DataFrame, Place]:
    names, rows = _csv_rows(path, notes)

    def place(row: int) -> str:
        return f"{path}, line {rows[row][0]}"

    columns = {name: [cells[i] for _, cells in rows] for i, name in enumerate(names) if name}
    mark = _decimal_mark(columns)
    series = []
    for name, cells in columns.items():
        try:
            series.append(typed(name, cells, mark))
        except BadCell as error:
            raise InputError(
                f"{place(cells.index(error.cell))}: {name} {error.cell[:60]!r} {error}."
            ) from None
    return pl.DataFrame(series), place


def _with_one_spelling(path: Path, runs: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Makes one value of texts that differ only in case or spaces, which would otherwise split a condition."""
    for name in runs.select(pl.selectors.string()).columns:
        if name in ("run_id", "error"):
            continue
        respelt = one_spelling(name, runs[name].drop_nulls().unique(maintain_order=True).to_list())
        if respelt:
            runs = runs.with_columns(runs[name].replace(respelt))
            old, new = next(iter(respelt.items()))
            notes.append(f"{path}: in the column {name}, {old!r} is read as {new!r}.")
    return runs


def _complete(runs: pl.DataFrame, place: Place, notes: list[str]) -> pl.DataFrame:
    """Adds the columns that a table may leave out."""
    scored = runs.select(
        pl.any_horizontal(pl.col(c).is_not_null() for c in runs.columns if is_metric(c) or c in SHARES)
    ).to_series()
    if "status" not in runs.columns and not scored.all():
        notes.append(
            f"{place((~scored).arg_true()[0])}: the row has no metric. Such rows ({(~scored).sum():,}) count as "
            "missing runs. To say otherwise, add a status column."
        )
    defaults = {
        "run_id": pl.format("row {}", pl.int_range(1, pl.len() + 1)),
        "status": pl.when(pl.lit(scored)).then(pl.lit("finished")).otherwise(pl.lit("missing")),
        "quick": pl.lit(False),
    }
    runs = runs.with_columns(
        value.alias(name) for name, value in defaults.items() if name not in runs.columns
    )
    quick = runs["quick"].cast(pl.String).fill_null("false").str.to_lowercase()
    _refuse(runs, place, "quick", ~quick.is_in(["true", "false", "1", "0"]), "should be true or false")
    if "side_tasks" in runs.columns and not runs["side_tasks"].dtype.is_nested():
        runs = runs.with_columns(pl.col("side_tasks").cast(pl.String).fill_null(""))
    if "cell" in runs.columns and not {"encoder", "decoder"} & set(runs.columns):
        runs = runs.with_columns(encoder="cell", decoder="cell")
    return runs.with_columns(
        pl.col("run_id").cast(pl.String).fill_null(defaults["run_id"]),
        pl.col("status").cast(pl.String).str.to_lowercase(),
        quick.is_in(["true", "1"]),
    )


def _check(runs: pl.DataFrame, place: Place) -> None:
    for name in runs.select(pl.selectors.string()).columns[:3]:
        total = runs[name].str.contains(r"(?i)^((grand |sub)?totals?|sum|average|mean|median):?$")
        if total.sum() == 1 and total[-1]:
            _refuse(runs, place, name, total, "looks like a row of totals, not a run. Remove the row")
    known = runs["status"].is_in(STATUSES).fill_null(False)
    _refuse(runs, place, "status", ~known, f"should be one of {', '.join(STATUSES)}")
    repeated = ~runs["run_id"].is_first_distinct()
    _refuse(runs, place, "run_id", repeated, "is there twice, and would count twice. Remove one of the rows")
    for name in sorted(SHARES & set(runs.columns)):
        outside = ~runs[name].cast(pl.Float64).is_between(0, 1)
        _refuse(runs, place, name, outside, "is not between 0 and 1. Write a share as 0.85 or as 85%")


def _refuse(runs: pl.DataFrame, place: Place, column: str, bad: pl.Series, problem: str) -> None:
    """Refuses the table if a row is marked as bad, and names the first such row."""
    if bad.any():
        row = bad.arg_true()[0]
        value = runs[column][row]
        raise InputError(f"{place(row)}: {column} {'' if value is None else value!r} {problem}.")

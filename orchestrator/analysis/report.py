"""Writes a sweep's report: tables, statistics, figures and the page."""

import json
from pathlib import Path

from orchestrator.analysis import comparisons, formats, multitask, published
from orchestrator.analysis.conditions import Conditions
from orchestrator.analysis.results import Results, Row
from orchestrator.analysis.summary import by_condition, totals
from orchestrator.errors import InputError


def statistics(results: Results) -> Row:
    """Everything in statistics.json."""
    return _statistics(Conditions(results))


def _statistics(conditions: Conditions) -> Row:
    results = conditions.results
    return {
        "name": results.name,
        "description": results.description,
        "quick": results.quick,
        "by": conditions.by,
        "headline_metric": conditions.headline,
        "runs": totals(conditions),
        "conditions": [
            {"label": label, "settings": {name: row[name] for name in conditions.by}}
            for label, row in zip(conditions.labels, conditions.table.iter_rows(named=True), strict=True)
        ],
        "correlations": comparisons.correlations(conditions),
        "likelihood_ratio_tests": comparisons.likelihood_ratios(conditions),
        "pairwise": comparisons.pairwise(conditions),
        "advantages": multitask.advantages(conditions),
        "few_shot_gains": multitask.few_shot_gains(conditions),
        "published": published.compare(conditions),
    }


def write_report(results: Results, out: Path, figures: bool = True) -> Path:
    """Writes the report into the folder `out`, and returns the path of index.html."""
    out = Path(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / "index.html").touch()
    except OSError as error:
        raise InputError(
            f"{out}: cannot write the report here ({error.strerror}). Choose another --out."
        ) from None
    conditions = Conditions(results)
    summary = by_condition(conditions)
    found = _statistics(conditions)
    results.runs.write_parquet(out / "runs.parquet")
    formats.write_csv(results.runs, out / "runs.csv")
    formats.write_csv(summary.drop("_condition"), out / "summary.csv")
    for name, text in {
        "summary.tex": formats.summary_latex(conditions, summary),
        "summary.md": formats.summary_markdown(conditions, summary),
        "statistics.json": json.dumps(found, indent=1, allow_nan=False) + "\n",
    }.items():
        (out / name).write_text(text, encoding="utf-8")
    return out / "index.html"

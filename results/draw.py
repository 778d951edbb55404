"""The replication's figures, which are those of the report."""

import hashlib
import io
import json
from pathlib import Path

import vl_convert
from findings import Findings
from PIL import Image, PngImagePlugin

from hiersweep.atomic import replacing
from hiersweep.orchestrator.report.writing import figure_spec

FIGURES = {
    "hidden_size": ("hidden_size", "trend_hidden_size"),
    "learning_rate": ("learning_rate", "trend_learning_rate"),
    "models": ("mccoy", "by_condition"),
    "side_tasks": ("side_tasks", "side_tasks"),
    "few_shot": ("few_shot", "few_shot"),
}
"""For each file, the selection and its report's figure."""
SCALE = 1.25
COLOURS = 64
DIGEST = "runs"  # the text chunk in which a PNG records what it shows


def _digest(findings: Findings, selection: str) -> str:
    shown = findings.runs(selection).select("run_id", "status", "gen_hierarchical", "gen_exact", "test_exact")
    return hashlib.sha256(repr(shown.rows()).encode()).hexdigest()


def stale_figures(findings: Findings, folder: Path) -> list[Path]:
    """Finds the figures that are missing, or were drawn from other runs than the table's."""
    stale = []
    for name, (selection, _) in FIGURES.items():
        path = folder / f"{name}.png"
        if path.exists():
            with Image.open(path) as image:
                if image.info.get(DIGEST) == _digest(findings, selection):
                    continue
        stale.append(path)
    return stale


def draw(findings: Findings, path: Path) -> None:
    """Draws a figure with a small palette, since each version of it stays in the repository's history."""
    selection, figure = FIGURES[path.stem]
    spec = json.loads(figure_spec(findings.results(selection), figure))
    for row in findings.correlations():
        if row["setting"] == selection:
            text = "Spearman {rho:+.2f}; McCoy et al. (2020) {published:+.2f}".format(**row)
            panel = 1 if row["metric"] == "test_exact" else 0
            spec["concat"][panel]["title"] = {"text": text, "orient": "top", "fontSize": 13}
    png = vl_convert.vegalite_to_png(spec, scale=SCALE, allowed_base_urls=[])
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(DIGEST, _digest(findings, selection))
    with replacing(path) as draft:
        image.save(draft, "PNG", optimize=True, pnginfo=chunks)

"""Rewrites the docs' tables and figures that rest on results/runs.csv, and prints each figure beside its criterion.

python results/compare.py [--check]
"""

import re
from pathlib import Path
from typing import Annotated

import criteria
import typer
from blocks import PAGES
from draw import draw, stale_figures
from findings import Findings

from hiersweep.atomic import write_atomically
from hiersweep.orchestrator.cli.running import run
from hiersweep.orchestrator.common.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
END = "<!-- end -->"


def stale_pages(findings: Findings, root: Path) -> dict[Path, str]:
    """Gives the new text of each page whose blocks do not match the runs."""
    stale = {}
    for name, blocks in PAGES.items():
        path = root / name
        before = path.read_text(encoding="utf-8")
        text = before
        for block in blocks:
            start = f"<!-- compare.py: {block.__name__} -->"
            above, _, rest = text.partition(f"{start}\n")
            old, end, below = rest.partition(END)
            if not end or "<!--" in old:
                raise InputError(f"{path} lacks the line {start}, or the {END} after it. Restore them.")
            text = f"{above}{start}\n{block(findings)}{END}{below}"
        if text != before:
            stale[path] = text
    return stale


def _without_markup(text: str) -> str:
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text).replace("**", "")


def compare(
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if a page or a figure is stale.")
    ] = False,
) -> None:
    findings = Findings(ROOT / "results")
    pages = stale_pages(findings, ROOT)
    figures = stale_figures(findings, ROOT / "docs" / "figures")
    stale = ", ".join(str(path.relative_to(ROOT)) for path in [*pages, *figures])
    if check and stale:
        raise InputError(f"These do not match results/runs.csv: {stale}. Run python results/compare.py.")
    for path, text in pages.items():
        write_atomically(path, text.encode())
    for path in figures:
        draw(findings, path)
    for each in criteria.summary(findings):
        line = f"{each.what} [{each.runs} runs]\n  expected: {each.expected}\n  ours: {each.ours}\n  {each.outcome}"
        print(_without_markup(line))
    print(f"Rewrote {stale}." if stale else "The docs match the runs.")


if __name__ == "__main__":
    run(compare)

"""Adds a selection's ended runs to results/runs.csv, with their commit, hardware, CPU seconds, sweep and command.

Their dev accuracy at each evaluation goes to results/curves.csv, with gen_hierarchical where it was tracked, and two
more scores of each passive run go to results/passives.csv. The selection may be half-finished, and may overlap what
the tables hold.

python results/collect.py hidden_size --where hidden_size=60,90 --store STORE
"""

import shlex
from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from passives import passive_scores

from hiersweep.atomic import replacing
from hiersweep.orchestrator.cli import flags
from hiersweep.orchestrator.cli.planning import plan_from_flags
from hiersweep.orchestrator.cli.running import run
from hiersweep.orchestrator.common.outputs import writing
from hiersweep.orchestrator.results.tables import Loader
from hiersweep.orchestrator.store.migrations.settings import current_columns
from hiersweep.orchestrator.store.results import COMPLETE
from hiersweep.orchestrator.store.store import Store

FOLDER = Path(__file__).parent
CURVE_COLUMNS = "run_id", "step", "dev_exact", "gen_hierarchical"


def _read(path: Path) -> pl.DataFrame:
    """Reads a table as text, so that the rows that stay are written again as they were."""
    if not path.exists():
        return pl.DataFrame(schema={"run_id": pl.String})
    return current_columns(pl.read_csv(path, infer_schema=False))


def _put(path: Path, rows: pl.DataFrame, run_ids: list[str]) -> None:
    """Makes `rows` the only rows of these runs."""
    others = _read(path).filter(~pl.col("run_id").is_in(run_ids))
    with replacing(path) as draft:
        pl.concat([others, rows.cast(pl.String)], how="diagonal").write_csv(draft)


def _add_passives(path: Path, loader: Loader, replace: bool) -> None:
    """Scores the passive runs that the table at `path` lacks, whether or not runs.csv holds them already."""
    runs = loader.runs().filter(grammar="mulligan2021", task="passive", status="finished")
    if not replace:
        runs = runs.join(_read(path), on="run_id", how="anti", maintain_order="left")
    if not runs.is_empty():
        scores = pl.concat(passive_scores(loader.predictions([run_id])) for run_id in runs["run_id"])
        _put(path, scores, scores["run_id"].to_list())


def collect(
    name: str,
    overrides: flags.Set = None,
    where: flags.Where = None,
    seeds: flags.Seeds = None,
    cohort: flags.CohortSize = None,
    store: flags.StoreFlag = flags.DEFAULT_STORE,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the rows of runs that are recorded already.")
    ] = False,
    out: Annotated[Path, typer.Option("--out", help="The folder of the tables.")] = FOLDER,
) -> None:
    plan = plan_from_flags(name, overrides, where, seeds, quick=False)
    loader = Loader(Store(store).require(), plan)
    table = out / "runs.csv"
    recorded = set(_read(table)["run_id"])
    runs = loader.runs().filter(pl.col("status").is_in(list(COMPLETE)))
    runs = runs if replace else runs.filter(~pl.col("run_id").is_in(list(recorded)))
    ids = runs["run_id"].to_list()
    facts = [loader.records[run_id].provenance for run_id in ids]
    given = {
        "--set": overrides,
        "--where": where,
        "--seeds": seeds and [str(seeds)],
        "--cohort": cohort and [str(cohort)],
    }
    words = [word for flag, values in given.items() for value in values or () for word in (flag, value)]
    runs = runs.with_columns(
        pl.Series("commit", [fact["commit"] for fact in facts], pl.String),
        pl.Series("hardware", [fact["device"] for fact in facts], pl.String),
        pl.Series("cpu_seconds", [fact.get("cpu_seconds") for fact in facts], pl.Float64).round(1),
        sweep=pl.lit(plan.name),
        command=pl.lit(shlex.join(["hiersweep", "sweep", name, *words])),
    )
    with writing(out):
        _add_passives(out / "passives.csv", loader, replace)
        if ids:
            _put(out / "curves.csv", loader.curves(ids).select(CURVE_COLUMNS), ids)
            _put(table, runs, ids)
    held = len((recorded | set(ids)) & {each.id for each in plan.runs})
    print(f"Wrote {len(ids):,} rows. {table} now holds {held:,} of the selection's {len(plan.runs):,} runs.")


if __name__ == "__main__":
    run(collect)

"""Adds a selection's ended runs to results/runs.csv, each with its commit, hardware, sweep and command.

Their dev accuracy at each evaluation goes to results/curves.csv.

python results/collect.py hidden_size --where hidden_size=60,90 --store STORE
"""

import shlex
from pathlib import Path

import polars as pl

from orchestrator import command as flags
from orchestrator.loading import Loader
from orchestrator.store.store import Store

TABLE = Path(__file__).with_name("runs.csv")
CURVES = TABLE.with_name("curves.csv")


def _append(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """A run that is there already keeps its rows."""
    if path.exists():
        earlier = pl.read_csv(path, schema_overrides=rows.schema)
        rows = pl.concat(
            [earlier, rows.join(earlier, on="run_id", how="anti", maintain_order="left")], how="diagonal"
        )
    rows.write_csv(path)
    return rows


def collect(
    name: str,
    overrides: flags.Set = None,
    where: flags.Where = None,
    seeds: flags.Seeds = None,
    cohort: flags.Cohort = None,
    store: flags.StoreFlag = flags.DEFAULT_STORE,
) -> None:
    plan = flags.plan_from_flags(name, overrides, where, seeds, quick=False)
    loader = Loader(Store(store).require(), plan)
    runs = loader.runs().filter(pl.col("status").is_in(["finished", "diverged"]))
    facts = [loader.records[run_id]["provenance"] for run_id in runs["run_id"]]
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
        sweep=pl.lit(plan.name),
        command=pl.lit(shlex.join(["hiersweep", "sweep", name, *words])),
    )
    _append(CURVES, loader.curves(runs["run_id"]).select("run_id", "step", "dev_exact"))
    print(f"{TABLE} has {len(_append(TABLE, runs))} runs.")


if __name__ == "__main__":
    flags.run(collect)

"""Adds a selection's ended runs to results/runs.csv, each with its commit, hardware, sweep and command.

python results/collect.py hidden_size --where hidden_size=60,90 --store STORE
"""

import shlex
from pathlib import Path

import polars as pl

from orchestrator import command as flags
from orchestrator.loading import Loader
from orchestrator.store.store import Store

TABLE = Path(__file__).with_name("runs.csv")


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
    if TABLE.exists():  # a run that is there already keeps its row
        earlier = pl.read_csv(TABLE, schema_overrides=runs.schema)
        runs = pl.concat([earlier, runs], how="diagonal").unique("run_id", keep="first", maintain_order=True)
    runs.write_csv(TABLE)
    print(f"{TABLE} has {len(runs)} runs.")


if __name__ == "__main__":
    flags.run(collect)

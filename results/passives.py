"""Writes results/passives.csv from the outputs of four passive runs, with padding masked and counted in the loss.

python results/passives.py STORE PADDED_STORE
"""

from pathlib import Path

import polars as pl

import hiersweep
from orchestrator import command

TABLE = Path(__file__).with_suffix(".csv")
WHERE, SEEDS = {"task": "passive", "side_tasks": "none"}, 4
VERB = r" \S+ \S+ \.$"  # a passive ends in its copula, its participle and a full stop


def _rows(store: Path, padding: str) -> pl.DataFrame:
    outputs = hiersweep.load_predictions("side_tasks", store, where=WHERE, seeds=SEEDS).filter(split="gen")
    target, output = pl.col("target"), pl.col("prediction")
    only_verb = (target != output) & (target.str.replace(VERB, "") == output.str.replace(VERB, ""))
    errors = outputs.group_by("run_id").agg(gen_only_verb_wrong=only_verb.mean())
    runs = hiersweep.load_runs("side_tasks", store, where=WHERE, seeds=SEEDS).join(errors, on="run_id")
    scores = "test_exact", "gen_object_np", "gen_exact", "gen_only_verb_wrong"
    return runs.sort("seed").select(pl.lit(padding).alias("padding"), "seed", "steps", *scores)


def passives(store: Path, padded_store: Path) -> None:
    with command.writing(TABLE):
        pl.concat([_rows(store, "masked"), _rows(padded_store, "counted")]).write_csv(TABLE)


if __name__ == "__main__":
    command.run(passives)

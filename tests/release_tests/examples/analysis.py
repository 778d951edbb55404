"""Analysis of your own: python analysis.py [SWEEP [STORE]]"""

import sys

import polars as pl

import hiersweep

sweep = sys.argv[1] if len(sys.argv) > 1 else "demo"
store = sys.argv[2] if len(sys.argv) > 2 else "runs"

# The runs that generalize best, and how long they took to reach their best dev score.
runs = hiersweep.load_runs(sweep, store).filter(status="finished")
columns = ["cell", "hidden_size", "seed", "best_step", "test_exact", "gen_hierarchical"]
print(runs.select(columns).sort("gen_hierarchical", descending=True))

# Does the first word of a gen question depend on how long the sentence is?
gen = hiersweep.load_predictions(sweep, store).filter(split="gen").join(runs, on="run_id")
first_word = [pl.col(side).str.split(" ").list.first() for side in ("prediction", "target")]
print(
    gen.group_by("cell", source_words=pl.col("source").str.split(" ").list.len())
    .agg(first_word=(first_word[0] == first_word[1]).mean(), examples=pl.len())
    .sort("cell", "source_words")
)

"""Whether `order_seed` shifts results, from the rows of results/order_seed.yaml in results/runs.csv.

Every order has the same seeds, so this is a two-way analysis of variance with the seed as a block.
"""

from pathlib import Path

import polars as pl
from scipy import stats


def main() -> None:
    runs = pl.read_csv(Path(__file__).with_name("runs.csv"), infer_schema_length=None)
    runs = runs.filter(sweep="order_seed")
    for metric in ("gen_first_word", "test_exact"):
        by_order = runs.pivot("order_seed", index="seed", values=metric, sort_columns=True).drop("seed")
        values = by_order.to_numpy()
        seeds, orders = values.shape
        residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
        freedom = (seeds - 1) * (orders - 1)
        f = seeds * values.mean(0).var(ddof=1) / ((residuals**2).sum() / freedom)
        print(f"{metric}: F({orders - 1}, {freedom}) = {f:.2f}, p = {stats.f.sf(f, orders - 1, freedom):.3f}")
        for name, column in zip(by_order.columns, values.T, strict=True):
            print(
                f"  order_seed {name}: mean {column.mean():.3f}, standard deviation {column.std(ddof=1):.3f}"
            )


if __name__ == "__main__":
    main()

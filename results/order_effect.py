"""Whether `order_seed` shifts results, from the rows of results/order_seed.yaml in results/runs.csv.

Every order has the same seeds, so this is a two-way analysis of variance with the seed as a block.
"""

from pathlib import Path

import polars as pl
from scipy import stats


def order_table() -> list[list[str]]:
    """A header, each order's mean and standard deviation, and the test."""
    runs = pl.read_csv(Path(__file__).with_name("runs.csv"), infer_schema_length=None)
    runs = runs.filter(sweep="order_seed").sort("order_seed")
    names = runs["order_seed"].unique(maintain_order=True).cast(pl.String)
    columns = [["`order_seed`", *names, "effect of the order"]]
    for metric in ("gen_first_word", "test_exact"):
        values = runs.pivot("order_seed", index="seed", values=metric).drop("seed").to_numpy()
        seeds, orders = values.shape
        residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
        freedom = (seeds - 1) * (orders - 1)
        f = seeds * values.mean(0).var(ddof=1) / ((residuals**2).sum() / freedom)
        test = f"F({orders - 1}, {freedom}) = {f:.2f}, p = {stats.f.sf(f, orders - 1, freedom):.2f}"
        columns.append([f"`{metric}`", *(f"{v.mean():.3f} ± {v.std(ddof=1):.3f}" for v in values.T), test])
    return [list(row) for row in zip(*columns, strict=True)]


def main() -> None:
    for row in order_table():
        print("".join(cell.strip("`").ljust(28) for cell in row).rstrip())


if __name__ == "__main__":
    main()

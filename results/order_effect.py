"""What `order_seed` does, from the runs of results/order_seed.yaml."""

import numpy as np
import polars as pl
from findings import Findings
from formatting import markdown, signed
from scipy import stats

WOBBLE_SIZE = 192
WOBBLE_STEPS = 15_000, 30_000  # from the end of the first steep rise to the earliest stop


def _effect(runs: pl.DataFrame, metric: str) -> str:
    """Gives the range of the orders' means, and tests it. Every order has the same seeds, which are blocks."""
    values = runs.pivot("order_seed", index="seed", values=metric).drop("seed").to_numpy()
    seeds, orders = values.shape
    means = values.mean(0)
    residuals = values - means - values.mean(1, keepdims=True) + values.mean()
    freedom = (seeds - 1) * (orders - 1)
    f = seeds * means.var(ddof=1) / ((residuals**2).sum() / freedom)
    test = f"F({orders - 1}, {freedom}) = {f:.2f}, p = {stats.f.sf(f, orders - 1, freedom):.2f}"
    return f"{means.min():.2f} to {means.max():.2f}; {test}"


def orders(findings: Findings) -> str:
    metrics = "gen_first_word", "test_exact"
    rows = [
        [str(runs["hidden_size"][0]), str(len(runs)), *(_effect(runs, metric) for metric in metrics)]
        for runs in findings.runs("order").partition_by("hidden_size")
    ]
    return markdown(["size", "runs", *(f"`{metric}`" for metric in metrics)], rows)


def wobble(findings: Findings) -> str:
    """Says how far two runs' dev accuracies rise and dip together. Second differences remove the trend."""
    runs = findings.runs("order").filter(hidden_size=WOBBLE_SIZE)
    curves = findings.curves.filter(pl.col("step").is_between(*WOBBLE_STEPS))
    dev = np.array([curves.filter(run_id=run).sort("step")["dev_exact"] for run in runs["run_id"]])
    first, second = np.triu_indices(len(runs), 1)
    together = np.corrcoef(np.diff(dev, n=2))[first, second]
    order, seed = (v[first] == v[second] for v in runs["order_seed", "seed"].to_numpy().T)
    shared = together[order]
    apart = together[~order & ~seed]
    return (
        f"At size {WOBBLE_SIZE}, over steps {WOBBLE_STEPS[0]:,} to {WOBBLE_STEPS[1]:,}, the second differences of dev "
        f"accuracy correlate by {signed(shared.mean())} in\nthe {len(shared)} pairs of runs that share their order, "
        f"and by {signed(apart.mean())} in the {len(apart)} that share neither order nor seed.\n"
    )

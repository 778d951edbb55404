"""Two scores of a passive's outputs that the product does not compute. collect.py puts them in passives.csv."""

import polars as pl

VERB = r" \S+ \S+ \.$"  # a passive ends in its copula, its participle and a full stop
COPULA = r" ((?:is|are)(?:n't)?) "


def passive_scores(predictions: pl.DataFrame) -> pl.DataFrame:
    """Gives each run's score by Mulligan et al.'s released scorer, and its share of errors in the verb alone.

    That scorer asks only that the target hold the predicted copula, and it finds `is` in `isn't`.
    """
    target = pl.col("target")
    output = pl.col("prediction")
    released = target.str.extract(COPULA).str.starts_with(output.str.extract(COPULA)).fill_null(False)
    only_verb = (target != output) & (target.str.replace(VERB, "") == output.str.replace(VERB, ""))
    return (
        predictions.filter(split="gen")
        .group_by("run_id", maintain_order=True)
        .agg(gen_released_scorer=released.mean(), gen_only_verb_wrong=only_verb.mean())
    )

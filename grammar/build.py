"""Builds the dataset that a config describes."""

import numpy as np

from grammar.arrays import same_rows
from grammar.assemble import Rows, assemble, join_rows, make_vocabulary
from grammar.config import DataConfig
from grammar.dataset import SPLITS, Dataset
from grammar.pools import Examples, Recipe, draw_pool
from grammar.settings import recipes, resolve


def build_dataset(config: DataConfig) -> Dataset:
    resolve(config)
    parts = tuple(recipes(config))
    grammar, names = parts[0].grammar, [recipe.name for recipe in parts]
    vocabulary = make_vocabulary(grammar, names, config.brackets)
    pools = [(recipe, draw_pool(recipe, parts[:index])) for index, recipe in enumerate(parts)]
    rows = {
        split: join_rows(
            [_finish(pool[split], recipe, vocabulary) for recipe, pool in pools if split in pool]
        )
        for split in SPLITS
    }
    return assemble(config, grammar, names, rows, "linear" if config.evidence == "linear" else "hierarchical")


def _finish(examples: Examples, recipe: Recipe, vocabulary: list[str]) -> Rows:
    """Adds the end marks and markers."""
    task, stop = recipe.task, vocabulary.index(".")
    marker = np.where(examples.transformed, *map(vocabulary.index, task.markers))
    end_mark = np.where(examples.transformed, vocabulary.index(task.end_mark), stop)
    source = examples.source.followed_by(stop).followed_by(marker)
    differ = ~same_rows(examples.target.tokens, examples.rival.tokens)
    target, rival = examples.target.followed_by(end_mark), examples.rival.followed_by(end_mark)
    return Rows(source, target, rival, differ.astype(np.int8), examples.facts)

"""Builds the dataset that a config describes."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from grammar.config import DataConfig
from grammar.datasets.assemble import Rows, assemble, join_rows, make_vocabulary
from grammar.datasets.dataset import SPLITS, Dataset
from grammar.datasets.from_files import from_tables
from grammar.datasets.pools import Examples, Recipe, draw_pool
from grammar.datasets.settings import check_values, recipes, resolve
from grammar.errors import DataError
from grammar.formats.tables import main_task, read_tables
from grammar.language.arrays import same_rows
from grammar.language.cfg import load_grammar


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Building makes millions of small lasting objects; searching them for cycles would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def build_dataset(config: DataConfig) -> Dataset:
    resolve(config)
    if config.data_files is not None:
        grammar = load_grammar(config.grammar)
        return from_tables(config, grammar, read_tables(config, grammar))
    parts = tuple(recipes(config))
    grammar, names = parts[0].grammar, [recipe.name for recipe in parts]
    vocabulary = make_vocabulary(config, grammar, names)
    pools = [(recipe, draw_pool(recipe, parts[:index])) for index, recipe in enumerate(parts)]
    rows = {
        split: join_rows(
            [_finish(pool[split], recipe, vocabulary) for recipe, pool in pools if split in pool]
        )
        for split in SPLITS
    }
    return assemble(config, grammar, names, rows, "linear" if config.evidence == "linear" else "hierarchical")


@_collector_paused()
def dataset_from_files(
    config: DataConfig, limit: int | None = None, splits: Sequence[str] = ("test", "gen"), infer: bool = True
) -> Dataset:
    """For evaluation: the first `limit` examples of those `splits` whose files exist. The rest are empty.

    With `infer`, the files decide `task` and `brackets`. Shots are never taken out.
    """
    check_values(config)
    if limit is not None and limit < 1:
        raise DataError(f"limit: {limit} leaves no examples. Give 1 or more.")
    grammar = load_grammar(config.grammar)
    tables = read_tables(config, grammar, splits, limit)
    if infer:
        brackets = any(table.bracketed for table in tables.values())
        config = replace(config, task=main_task(config, tables), brackets=brackets)
    return from_tables(replace(config, shots=0), grammar, tables)


def _finish(examples: Examples, recipe: Recipe, vocabulary: list[str]) -> Rows:
    """Adds the end marks and markers."""
    task, stop = recipe.task, vocabulary.index(".")
    marker = np.where(examples.transformed, *map(vocabulary.index, task.markers))
    end_mark = np.where(examples.transformed, vocabulary.index(task.end_mark), stop)
    source = examples.source.followed_by(stop).followed_by(marker)
    differ = ~same_rows(examples.target.tokens, examples.rival.tokens)
    target, rival = examples.target.followed_by(end_mark), examples.rival.followed_by(end_mark)
    return Rows(source, target, rival, differ.astype(np.int8), examples.facts)

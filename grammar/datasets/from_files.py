"""Makes a dataset of a user's files: finds their parses, and which rule their targets follow."""

from typing import NamedTuple

import numpy as np

from grammar.config import DataConfig
from grammar.datasets.assemble import Rows, assemble, join_rows, make_vocabulary
from grammar.datasets.dataset import SPLITS, Dataset
from grammar.errors import DataError
from grammar.formats.tables import Table, task_of, tasks_in
from grammar.language.arrays import ID, PAD, Array, Sentences, same_rows, widen
from grammar.language.cfg import Grammar
from grammar.language.parser import Parser, start_symbols
from grammar.language.templates import Batch, Shape, templates_for
from grammar.tasks.task import Lexicon


class _Analysis(NamedTuple):
    """What the grammar and the rules make of each source, with end marks. Only padding where they cannot."""

    source: Sentences
    hierarchical: Sentences
    linear: Sentences
    shapes: list[Shape | None]


def from_tables(config: DataConfig, grammar: Grammar, tables: dict[str, Table]) -> Dataset:
    tasks = tasks_in(config, tables)
    vocabulary = make_vocabulary(config, grammar, tasks)
    parser = Parser(grammar)
    rows = dict.fromkeys(SPLITS, join_rows([]))
    notes: list[str] = []
    gen_rule = "linear" if config.evidence == "linear" else "hierarchical"
    for split, table in tables.items():
        analysis = _analyse(config, table, grammar, parser, tasks)
        rows[split] = _rows(table, analysis, grammar, vocabulary)
        follows = [same_rows(table.target.tokens, rule.tokens) for rule in analysis[1:3]]
        known = rows[split].rules_differ != PAD
        notes += _note(table, ~known, f"outside the grammar {grammar.name} or its rules")
        notes += _note(table, known & ~follows[0] & ~follows[1], "with a target that neither rule gives")
        no_tree = ~(_has_tree(rows[split].source) & _has_tree(rows[split].target))
        if config.brackets and no_tree.any():
            raise DataError(
                f"{table.where(int(no_tree.argmax()))}: brackets need a parse, and {grammar.name} "
                "gives none here. Write the brackets in the file, or extend the grammar."
            )
        if split == "gen":
            gen_rule = _gen_rule(table, follows, rows[split].rules_differ == 1, gen_rule)
            rows[split] = _with_rival(rows[split], analysis, gen_rule, grammar, config)
    dataset = assemble(config, grammar, tasks, rows, gen_rule)
    dataset.notes += notes
    if gen_rule == "neither":
        dataset.notes.append(f"{tables['gen'].path} follows no one rule, so gen_hierarchical is left out.")
    return dataset


def _analyse(
    config: DataConfig, table: Table, grammar: Grammar, parser: Parser, tasks: list[str]
) -> _Analysis:
    size, stop = len(table.lines), grammar.ids["."]
    blank = Sentences(np.full((size, 1), PAD, dtype=ID), np.full((size, 1), PAD, dtype=ID))
    source = hierarchical = linear = blank
    names = {marker: task_of(config, marker, tasks) for marker in sorted(table.distinct_markers)}
    starts = {marker: start_symbols(grammar, name) for marker, name in names.items()}
    sentences = zip(table.source.tokens.tolist(), table.source.lengths.tolist(), table.markers, strict=True)
    shapes = [parser.parse(words[:length], starts[marker]) for words, length, marker in sentences]
    for marker, name in names.items():
        task = config.task_named(name)
        templates = templates_for(grammar, name, task)
        mask = np.array([m == marker and bool(s) for m, s in zip(table.markers, shapes, strict=True)])
        parsed = [shape for shape, chosen in zip(shapes, mask.tolist(), strict=True) if chosen and shape]
        if not parsed:
            continue
        batch = Batch(parsed, parser.places(templates.classes(parsed), table.source.tokens[mask]))
        source = source.where(mask, templates.source(batch).followed_by(stop))
        if marker == task.markers[0]:
            fits = templates.fit(parsed)
            mask[mask], batch, end = fits, batch.take(np.flatnonzero(fits)), grammar.ids[task.end_mark]
            outputs = [
                templates.apply(rule, batch).followed_by(end) for rule in (task.hierarchical, task.linear)
            ]
        else:
            words = table.source.tokens[mask]
            outputs = [Sentences(words, widen(source.depths[mask], words.shape[1]))] * 2
        hierarchical, linear = hierarchical.where(mask, outputs[0]), linear.where(mask, outputs[1])
    return _Analysis(source, hierarchical, linear, shapes)


def _rows(table: Table, analysis: _Analysis, grammar: Grammar, vocabulary: list[str]) -> Rows:
    source = _with_trees(table.source, analysis.source, analysis.source.lengths > 0)
    target = table.target
    for output in (source, analysis.hierarchical, analysis.linear):
        target = _with_trees(target, output, same_rows(target.tokens, output.tokens))
    # A target that differs from a rule's output only in the choice of words still has that output's tree.
    lexicon = Lexicon({label: list(words) for label, words in grammar.classes.items()})
    tags = np.unique([lexicon.tag.get(word, "") for word in grammar.words], return_inverse=True)[1]
    tags = np.append(tags, PAD)
    for output in (analysis.hierarchical, analysis.linear):
        target = _with_trees(target, output, same_rows(tags[target.tokens], tags[output.tokens]))
    marker_ids = {marker: vocabulary.index(marker) for marker in table.distinct_markers}
    source = source.followed_by(np.array([marker_ids[marker] for marker in table.markers]))
    differ = ~same_rows(analysis.hierarchical.tokens, analysis.linear.tokens)
    rules_differ = np.where(analysis.hierarchical.lengths > 0, differ, PAD).astype(np.int8)
    return Rows(source, target, target.resized(0), rules_differ, {})


def _has_tree(sentences: Sentences) -> Array:
    return np.asarray(sentences.depths[:, 0] != PAD)


def _with_trees(sentences: Sentences, donor: Sentences, allowed: Array) -> Sentences:
    """Rows that have no tree yet take the donor's."""
    donated = widen(donor.depths, sentences.depths.shape[1])
    taken = allowed & ~_has_tree(sentences)
    return Sentences(sentences.tokens, np.where(taken[:, None], donated, sentences.depths))


def _gen_rule(table: Table, follows: list[Array], deciding: Array, stated: str) -> str:
    if not deciding.any():
        return stated
    hierarchical, linear = (bool(rule[deciding].any()) for rule in follows)
    if hierarchical == linear:
        return "neither"
    if hierarchical and stated == "linear":
        raise DataError(
            f"evidence is linear, but {table.path} follows the hierarchical rule. Remove evidence."
        )
    return "hierarchical" if hierarchical else "linear"


def _with_rival(rows: Rows, analysis: _Analysis, gen_rule: str, grammar: Grammar, config: DataConfig) -> Rows:
    """Rivals and facts are given for all examples or for none, so that no metric covers a hidden subset."""
    if gen_rule == "neither" or (rows.rules_differ == PAD).any():
        return rows
    followed, rival = analysis.hierarchical, analysis.linear
    if gen_rule == "linear":
        followed, rival = rival, followed
    if not np.array_equal(followed.lengths, rows.target.lengths):
        return rows._replace(rival=rival)
    templates = templates_for(grammar, config.task, config.task_named(config.task))
    return rows._replace(rival=rival, facts=templates.facts([shape for shape in analysis.shapes if shape]))


def _note(table: Table, mask: Array, what: str) -> list[str]:
    if not mask.any():
        return []
    first = table.lines[int(mask.argmax())]
    return [f"{table.path}: {int(mask.sum()):,} of {len(mask):,} examples {what}, the first on line {first}."]

"""A summary of a dataset, with the checks that a new task should pass."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

from hiersweep.grammar.config import CLASSIFICATION, SENTENCES
from hiersweep.grammar.dataset import Dataset, Split
from hiersweep.grammar.language.arrays import PAD, Array
from hiersweep.grammar.metrics.metric import REGISTERED
from hiersweep.grammar.metrics.scoring import Metrics, telling_apart


def describe(dataset: Dataset, metrics: Metrics = REGISTERED) -> dict[str, Any]:
    """Summarizes a dataset in values that JSON can hold.

    `train_is_ambiguous` and `gen_decides` are None where sentences without a parse hide the answer.
    """
    splits = {}
    sentences = {}
    for name, (owner, split) in dataset.named_splits().items():
        if owner.form == SENTENCES:
            sentences[name] = set(owner.written(split))
        else:
            sentences[name] = {" ".join(words) for words in owner.sentences(split.source)}
        transformed = _marked(
            owner, split, [marker for pair in owner.markers.values() for marker in pair[:1]]
        )
        splits[name] = {
            "examples": len(split),
            "transformed_share": float(transformed.mean())
            if len(split) and _has_markers(owner, split)
            else None,
            "dropped": dataset.dropped.get(name, 0),
            "repeats": len(split) - len(sentences[name]),
            "source_length": _lengths(split.source, owner.plain),
            "target_length": _lengths(split.target, owner.plain and owner.form != CLASSIFICATION),
            "rules_differ": int((_rules_differ(split) == 1).sum()),
            "rules_unknown": int((_rules_differ(split) == PAD).sum()),
            "has_trees": split.target_tree is not None
            and (split.source_tree is not None or owner.form == SENTENCES),
            "with_unknown_word": 0 if split.has_unknown is None else int(split.has_unknown.sum()),
            "groups": dict(Counter(filter(None, split.groups or ()))),
            "labels": dict(Counter(owner.texts(split.target))) if owner.labels else {},
        }
    train = dataset.splits["train"]
    evidence = training_evidence(dataset)
    return {
        "task": dataset.task,
        "form": dataset.form,
        "tasks": list(dataset.markers),
        "vocabulary_size": len(dataset.vocabulary),
        "splits": splits,
        "shots": int(train.is_shot.sum()),
        "train_is_ambiguous": _all_are(evidence, 0),
        "train_deciding_examples": int((evidence == 1).sum()),
        "gen_decides": _gen_decides(dataset, metrics),
        "gen_rule": dataset.gen_rule if len(dataset.splits["gen"]) else None,
        "shared": {f"{a}/{b}": len(sentences[a] & sentences[b]) for a, b in combinations(sentences, 2)},
        "notes": dataset.notes,
    }


def training_evidence(dataset: Dataset, task: str | None = None) -> Array:
    """Says whether the rules differ on each transformed training example of a task or the target, shots aside."""
    train = dataset.splits["train"]
    return _rules_differ(train)[
        _marked(dataset, train, dataset.markers[task or dataset.task][:1]) & ~train.is_shot
    ]


def _gen_decides(dataset: Dataset, metrics: Metrics) -> bool | None:
    """Says whether every gen example tells the rules apart, by the same test as gen_hierarchical applies."""
    answers = _rules_differ(dataset.splits["gen"])
    if dataset.gen_rule == "hierarchical" and not dataset.bundled:
        answers = np.where(answers == PAD, PAD, telling_apart(dataset, metrics))
    return _all_are(answers, 1)


def _has_markers(dataset: Dataset, split: Split) -> bool:
    return not dataset.plain and split.written is None


def _marked(dataset: Dataset, split: Split, markers: list[str]) -> Array:
    if split.written is not None:  # Text has no markers.
        return np.full(len(split), False)
    return np.isin(split.last_source_words, [dataset.vocabulary.index(marker) for marker in markers])


def _rules_differ(split: Split) -> Array:
    return np.full(len(split), PAD) if split.rules_differ is None else split.rules_differ


def _all_are(answers: Array, value: int) -> bool | None:
    """Says whether all answers are `value`, which is 0 or 1. It gives None if unknown ones could change that."""
    if (answers == 1 - value).any():
        return False
    return True if len(answers) and (answers == value).all() else None


def _lengths(rows: Array, has_hidden_end: bool) -> dict[str, float] | None:
    lengths = (rows != PAD).sum(axis=1)
    if has_hidden_end:
        lengths -= 1  # The separator or the end token is no word of the user's.
    if not rows.size:
        return None
    return {"min": int(lengths.min()), "mean": float(lengths.mean()), "max": int(lengths.max())}

"""How much better than a trivial model a run is, which says whether it has learned its task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hiersweep import grammar
from hiersweep.grammar.config import CLASSIFICATION, SENTENCES, TRANSFORMATION
from hiersweep.grammar.language.arrays import PAD
from hiersweep.orchestrator.store.records import Record
from hiersweep.setting import Settings

PERPLEXITY = "test_perplexity"
_HIGHEST_LOSS = 600
"""Past this many nats a word, a perplexity is about to overflow a float."""


def _words(split: grammar.Split) -> np.ndarray:
    return split.target[split.target != PAD]


def perplexity_counts(split: grammar.Split, log_probs: Sequence[float | None]) -> dict[str, list[float]]:
    """Gives the perplexity per word of a test split as a numerator and a denominator, if it is finite."""
    known = [value for value in log_probs if value is not None]
    if not known or len(known) < len(split):
        return {}
    words = len(_words(split))
    loss = -math.fsum(known) / words
    if loss > _HIGHEST_LOSS:
        return {}
    return {PERPLEXITY: [math.exp(loss) * words, words]}


def _training_counts(dataset: grammar.Dataset) -> np.ndarray:
    return np.bincount(_words(dataset.splits["train"]), minlength=len(dataset.vocabulary))


def unigram_perplexity(dataset: grammar.Dataset, split: grammar.Split) -> float:
    """Gives the perplexity of a model that knows only the training set's word counts, each raised by one."""
    counts = _training_counts(dataset) + 1
    return math.exp(-np.log(counts / counts.sum())[_words(split)].mean())


def _classifier_skill(dataset: grammar.Dataset, split: str, accuracy: float) -> float:
    trivial_error = float((_words(dataset.splits[split]) != _training_counts(dataset).argmax()).mean())
    if not trivial_error:  # The split has one label only, so nothing can do better than the trivial model.
        return accuracy
    # Rounded, so that exactly half of the errors is not found to be just short of a half.
    return max(0.0, round(1 - (1 - accuracy) / trivial_error, 12))


def _language_model_skill(dataset: grammar.Dataset, split: str, perplexity: float) -> float:
    return max(0.0, 1 - perplexity / unigram_perplexity(dataset, dataset.splits[split]))


def dev_skill(dataset: grammar.Dataset, dev_exact: float | None, dev_loss: float | None) -> float:
    """Gives the share of a trivial model's error that these scores of the dev set remove."""
    if dataset.form == SENTENCES:
        if dev_loss is None or dev_loss > _HIGHEST_LOSS:
            return 0.0
        return _language_model_skill(dataset, "dev", math.exp(dev_loss))
    if dataset.form == CLASSIFICATION:
        return _classifier_skill(dataset, "dev", dev_exact or 0.0)
    return dev_exact or 0.0


def is_hopeless(
    settings: Settings, dataset: grammar.Dataset, curve: Sequence[Mapping[str, Any]], step: int
) -> bool:
    """Says whether a run is to be abandoned at this step. Only its dev scores have a say."""
    if "abandon_step" not in settings:
        return False
    late = [row["step"] for row in curve if row["step"] >= settings["abandon_step"]]
    if late != [step]:  # Only the first evaluation from that step on decides.
        return False
    skills = (dev_skill(dataset, row["dev_exact"], row["dev_loss"]) for row in curve)
    return all(skill < settings["abandon_below"] for skill in skills)


def skill_over_baseline(dataset: grammar.Dataset, record: Record) -> float | None:
    """Gives the share of a trivial model's error that a finished run removes, or None for a transformation.

    A language model is measured against a unigram model, and a classifier against the commonest label.
    """
    if dataset.form == TRANSFORMATION:
        return None
    if dataset.form == SENTENCES and len(dataset.splits["test"]):
        return _language_model_skill(dataset, "test", record.metrics.get(PERPLEXITY, math.inf))
    if "test_exact" in record.metrics:
        return _classifier_skill(dataset, "test", record.metrics["test_exact"])
    return dev_skill(dataset, record.dev_exact, record.dev_loss)

"""A trained model with its vocabulary, from the store or from one of the authors' folders."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load

import grammar
from models import authors
from models.config import PAD, PARSES, START, halves
from models.decoding import predict
from models.examples import Buckets
from models.stack import Stack
from orchestrator.errors import InputError, suggest
from orchestrator.execution.finishing import architecture_for, examples
from orchestrator.scoring import run_of
from orchestrator.store import tables
from orchestrator.store.store import Store


@dataclass(frozen=True)
class Trained:
    stack: Stack
    ids: dict[str, int]
    words: list[str]
    language: str | None = None
    """The grammar that it was trained on, if that is known."""

    def predict(self, dataset: grammar.Dataset, prefix: str) -> dict[str, list[str]]:
        """The outputs for the test and gen sets. The dataset numbers its words in its own way."""
        architecture, outputs = self.stack.architecture, {}
        renumber = np.array([self.ids.get(word, START) for word in dataset.vocabulary] + [PAD])
        for name in ("test", "gen"):
            given = examples(dataset.splits[name])
            if not len(given):
                continue
            for word in (dataset.vocabulary[i] for i in np.unique(given.source) if i != PAD):
                if word not in self.ids:
                    raise InputError(
                        f"{prefix}: the {name} set has {word!r}, which the model's vocabulary lacks. "
                        "Use data of its own task."
                    )
            limited = architecture.attention != "none" or architecture.decoder == "transformer"
            if limited and (longest := int(given.lengths.max())) > architecture.slots:
                raise InputError(
                    f"{prefix}: the {name} set has a source of {longest} tokens, and the model has "
                    f"{architecture.slots} slots. Drop such sources with --set max_source_length={architecture.slots}."
                )
            trees = (
                (architecture.encoder == "tree", given.source_tree),
                (architecture.decoder == "tree", given.target_tree),
            )
            if architecture.parses == "correct" and any(needed and tree is None for needed, tree in trees):
                raise InputError(
                    f"{prefix}: a tree model needs parses, and the {name} set has none. "
                    "Use files without brackets, of the grammar's language."
                )
            given = replace(given, source=renumber[given.source], target=renumber[given.target])
            rows = predict(self.stack, Buckets(given, architecture, self.stack.device))[0]
            outputs[name] = [" ".join(self.words[i] for i in row if i != PAD) for row in rows.tolist()]
        return outputs


def from_folder(folder: Path, vocabulary: Path | None, parses: str | None, slots: int) -> Trained:
    if not vocabulary:
        raise InputError(f"{folder} holds only weights. Name the authors' index.txt with --vocabulary.")
    parses = parses or ("right_branching" if "TreeRB" in folder.resolve().name else "correct")
    if parses not in PARSES:
        raise InputError(f"--parses {parses}: not known. {suggest(parses, PARSES)}")
    try:
        stack = authors.load(folder, slots, parses)
    except authors.CheckpointError as error:
        raise InputError(str(error)) from None
    ids, words = grammar.read_vocabulary(vocabulary, stack.architecture.vocabulary)
    if len(words) > stack.architecture.vocabulary:
        raise InputError(
            f"{vocabulary} has ids up to {len(words) - 1}, and the model has {stack.architecture.vocabulary} words. "
            "Use the file that it was trained with."
        )
    return Trained(stack, {word.lower(): index for word, index in ids.items()} | ids, words)


def from_store(run_id: str, location: str) -> Trained:
    if not re.fullmatch(r"[0-9a-f]{16}", run_id):
        raise InputError(
            f"{run_id!r} is no file, folder or run id. Ids have 16 hexadecimal digits and are in runs.csv."
        )
    store = Store(location).require()
    record = store.results.records([run_id]).get(run_id)
    if not record or record["status"] != "finished":
        raise InputError(
            f"{store.files.show('')} has no finished run {run_id}. Check --store, or see `hiersweep status`."
        )
    if not (weights := store.results.content(record, tables.WEIGHTS)):
        raise InputError(f"Run {run_id} was stored with --no-weights. Train it again in another store.")
    run = run_of(record)
    for half in {run.settings["encoder"], run.settings["decoder"]} - halves().keys():
        raise InputError(
            f"Run {run_id} uses the cell {half!r}. Name the file that defines it with --extension."
        )
    dataset = store.dataset(run.data_key, run.data)
    stack = Stack(architecture_for(run, dataset), [run.config.hidden_size], torch.device("cpu"))
    stack.parameters.load([load(weights)])
    return Trained(
        stack, {word: i for i, word in enumerate(dataset.vocabulary)}, dataset.vocabulary, run.data.grammar
    )

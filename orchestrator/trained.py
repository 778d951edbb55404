"""A trained model with its vocabulary, from the store or from one of the authors' folders."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load

import grammar
from models import authors
from models.config import PAD, START
from models.families.tree import PARSES
from models.family import ModelError
from models.stacking.examples import Buckets
from models.stacking.stack import Stack
from models.training.decoding import predict
from orchestrator.console import tell
from orchestrator.errors import InputError, suggest
from orchestrator.execution.finishing import examples
from orchestrator.spec.documents import digest
from orchestrator.spec.extensions import Extension
from orchestrator.spec.parts import BUILT_IN, Parts, load_parts
from orchestrator.spec.runs import data_identity
from orchestrator.store import tables
from orchestrator.store.records import Record, extension_file
from orchestrator.store.store import Store


@dataclass(frozen=True)
class Trained:
    stack: Stack
    ids: dict[str, int]
    words: list[str]
    trained_on: dict[str, str]
    """Its grammar and task, if they are known."""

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
            most = architecture.family.longest_source(architecture)
            if most and (longest := int(given.lengths.max())) > most:
                raise InputError(
                    f"{prefix}: the {name} set has a source of {longest} tokens, and the model has "
                    f"{most} slots. Drop such sources with --set max_source_length={most}."
                )
            if side := architecture.unparsed(given.source_tree, given.target_tree):
                raise InputError(
                    f"{prefix}: a tree model needs parses, and the {name} set has a {side} without one. "
                    "Use files without brackets, of the grammar's language."
                )
            given = replace(given, source=renumber[given.source], target=renumber[given.target])
            try:
                rows = predict(self.stack, Buckets(given, architecture, self.stack.device))[0]
            except ModelError as error:
                raise InputError(f"{prefix}: {error}") from None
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
    return Trained(stack, {word.lower(): index for word, index in ids.items()} | ids, words, {})


def _own_parts(store: Store, record: Record, given: Parts) -> Parts:
    """The given parts, with the run's own model, tasks and metrics in place of any that have their names."""
    if record.extensions is None:
        with suppress(grammar.DataError, KeyError):
            if digest(data_identity(record.run(given).data, given)) != record.data_key:
                tell([
                    f"Run {record.run_id} was stored without the source of its extensions, and was made with other "
                    "extension, grammar or data files than these. Name its own extensions with --extension."
                ])  # fmt: skip
        return given
    sources = [store.results.content(record, extension_file(i)) or b"" for i in range(len(record.extensions))]
    own = load_parts([*map(Extension, record.extensions, map(bytes.decode, sources))])
    others = {file.digest for file in given.extensions} - {file.digest for file in own.extensions}
    note = f"Run {record.run_id} keeps the extensions that made it. --extension adds only what those lack."
    tell([note] if own.extensions and others else [])
    tasks = {name: task for name, task in own.tasks.items() if task is not BUILT_IN.tasks.get(name)}
    families, metrics = {**given.families, **own.families}, {**given.metrics, **own.metrics}
    return replace(given, families=families, tasks={**given.tasks, **tasks}, metrics=metrics)


def from_store(run_id: str, location: str, given: Parts) -> tuple[Trained, Parts]:
    """Loads a stored run's model, which runs the code of the extensions that were stored with it."""
    if not re.fullmatch(r"[0-9a-f]{16}", run_id):
        raise InputError(
            f"{run_id!r} is no file, folder or run id. Ids have 16 hexadecimal digits and are in runs.csv."
        )
    store = Store(location).require()
    record = store.results.records([run_id]).get(run_id)
    if not record or record.status != "finished":
        raise InputError(
            f"{store.files.show('')} has no finished run {run_id}. Check --store, or see `hiersweep status`."
        )
    if not (weights := store.results.content(record, tables.WEIGHTS)):
        raise InputError(f"Run {run_id} was stored with --no-weights. Train it again in another store.")
    run = record.run(parts := _own_parts(store, record, given))
    for name in {run.settings["encoder"], run.settings["decoder"]} - parts.families.keys():
        raise InputError(
            f"Run {run_id} uses the cell {name!r}. Name the file that defines it with --extension."
        )
    dataset = store.dataset(run.data_key, run.data, keep=False)
    stack = Stack(run.architecture_for(dataset), [run.hidden_size], torch.device("cpu"))
    stack.parameters.load([load(weights)])
    ids = {word: i for i, word in enumerate(dataset.vocabulary)}
    return Trained(
        stack, ids, dataset.vocabulary, {name: run.settings[name] for name in ("grammar", "task")}
    ), parts

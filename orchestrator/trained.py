"""A trained model with its vocabulary, from the store or from one of the authors' folders."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.numpy import load

import grammar
from models import authors
from models.families.tree import PARSES
from models.family import ModelError
from models.stacking.examples import Buckets
from models.stacking.stack import Stack
from models.training.decoding import predict
from orchestrator.console import tell
from orchestrator.errors import InputError, suggest
from orchestrator.predicting import Unreadable, examples, readable, texts
from orchestrator.spec.documents import digest
from orchestrator.spec.extensions import Extension
from orchestrator.spec.parts import BUILT_IN, Parts, load_parts
from orchestrator.spec.runs import Run, data_identity
from orchestrator.store import tables
from orchestrator.store.records import Record, extension_file
from orchestrator.store.store import Store


@dataclass(frozen=True)
class Trained:
    stack: Stack
    ids: dict[str, int]
    words: list[str]
    trained_on: dict[str, Any]
    """Its grammar, task and markers, if they are known."""

    def predict(self, dataset: grammar.Dataset, name: str) -> list[str]:
        """The outputs for a split."""
        architecture = self.stack.architecture
        given = examples(readable(dataset, name, self.ids, architecture))
        try:
            return texts(
                dataset, self.words, predict(self.stack, Buckets(given, architecture, self.stack.device))[0]
            )
        except ModelError as error:
            raise Unreadable(f"cannot be read: {error}") from None


def stack_of(store: Store, run: Run, record: Record) -> tuple[Stack, list[str]] | None:
    """A finished run's model and its words, or None if it was stored without weights."""
    if not (weights := store.results.content(record, tables.WEIGHTS)):
        return None
    dataset = store.dataset(run.data_key, run.data, keep=False)
    stack = Stack(run.architecture_for(dataset), [run.hidden_size], torch.device("cpu"))
    stack.parameters.load([load(weights)])
    return stack, dataset.vocabulary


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
    run = record.run(parts := _own_parts(store, record, given))
    for name in {run.settings["encoder"], run.settings["decoder"]} - parts.families.keys():
        raise InputError(
            f"Run {run_id} uses the cell {name!r}. Name the file that defines it with --extension."
        )
    if not (loaded := stack_of(store, run, record)):
        raise InputError(f"Run {run_id} was stored with --no-weights. Train it again in another store.")
    stack, words = loaded
    trained_on = {name: run.settings[name] for name in ("grammar", "task", "markers") if name in run.settings}
    return Trained(stack, {word: i for i, word in enumerate(words)}, words, trained_on), parts

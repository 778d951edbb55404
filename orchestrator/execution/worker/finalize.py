"""Turns the runs that have ended into what the store keeps: predictions, metrics, curve and weights."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

from hiersweep import grammar
from hiersweep.grammar.config import SENTENCES
from hiersweep.models.family import ModelError
from hiersweep.models.stacking.examples import Buckets
from hiersweep.models.stacking.parameters import Weights
from hiersweep.models.stacking.stack import Stack
from hiersweep.models.training import order
from hiersweep.models.training.decoding import Tick, predict
from hiersweep.models.training.state import RunState
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.worker.attaching import attach_if_repeated
from hiersweep.orchestrator.inference.decoding import Unreadable, examples, log_odds, split_outputs, texts
from hiersweep.orchestrator.inference.likelihoods import sentence_outputs
from hiersweep.orchestrator.inference.outputs import Outputs, known_values, outputs_table
from hiersweep.orchestrator.results.scores import headline_of, run_scores
from hiersweep.orchestrator.results.skill import skill_over_baseline
from hiersweep.orchestrator.store import tables
from hiersweep.orchestrator.store.datasets import gen_set_key
from hiersweep.orchestrator.store.records import Record
from hiersweep.orchestrator.store.snapshots import REPEAT_OF
from hiersweep.orchestrator.store.store import Store
from hiersweep.orchestrator.store.user_code import code_files


def _curve(state: RunState) -> bytes:
    columns = tables.SCHEMAS[tables.CURVE].names
    return tables.encode(tables.CURVE, {name: [point.get(name) for point in state.curve] for name in columns})


def _shots_seen(run: Run, dataset: grammar.Dataset, steps: int) -> int | None:
    """Counts the disambiguating examples that the run met in so many steps."""
    if not run.settings["shots"]:
        return None
    train = dataset.splits["train"]
    met = order.seen(
        examples(train).lengths,
        run.protocol.batch_size,
        run.protocol.order_seed,
        run.config.seed_of_steps,
        steps,
    )
    return int((met & train.is_shot).sum())


@dataclass(frozen=True)
class _Written:
    """The word ids that a model wrote for a split. The store's writer turns them into text, while training goes on."""

    ids: np.ndarray
    words: Sequence[str]
    """The words that those ids stand for."""
    log_odds: np.ndarray | None


@dataclass(frozen=True)
class Decoded:
    """What a finished run's weights give. The rest of its scoring needs no device."""

    splits: dict[str, _Written | Outputs]
    gen_sets: dict[str, bytes]
    """The tables of predictions on further gen sets, by the names of their files."""


def _decode_split(
    stack: Stack, dataset: grammar.Dataset, name: str, tick: Tick
) -> Sequence[_Written | Outputs]:
    if dataset.form == SENTENCES:
        return sentence_outputs(stack, dataset, name, tick)
    split = dataset.splits[name]
    written = predict(stack, Buckets(examples(split), stack.architecture, stack.device), tick)
    odds = log_odds(stack, split, dataset.gen_rule, tick)
    words = stack.network.words(dataset.vocabulary)
    return [_Written(ids, words, None if odds is None else odds[i]) for i, ids in enumerate(written)]


def _as_text(dataset: grammar.Dataset, decoded: _Written | Outputs) -> Outputs:
    if isinstance(decoded, Outputs):
        return decoded
    return Outputs(texts(dataset, decoded.words, decoded.ids), known_values(decoded.log_odds))


def _scored_weights(run: Run, state: RunState) -> Weights:
    return state.weights if run.protocol.keep == "last" else state.best_weights


def decode(
    ended: Sequence[tuple[Run, RunState]],
    dataset: grammar.Dataset,
    device: torch.device,
    tick: Tick,
    store: Store,
) -> dict[str, Decoded]:
    """Decodes those of the runs that have finished, in one stack, and returns the results by run id."""
    ended = [(run, state) for run, state in ended if state.ended == "finished"]
    if not ended:
        return {}
    architecture = ended[0][0].architecture_for(dataset)
    stack = Stack(architecture, [run.config.hidden_size for run, _ in ended], device)
    stack.parameters.load([_scored_weights(run, state) for run, state in ended])
    splits = {
        name: _decode_split(stack, dataset, name, tick)
        for name in ("test", "gen")
        if len(dataset.splits[name])
    }
    ids = {word: i for i, word in enumerate(dataset.vocabulary)}
    sets = {gen_set_key(run, gen_set): (run, gen_set) for run, _ in ended for gen_set in run.gen_sets}
    set_tables = {}
    for key, (run, gen_set) in sets.items():
        # After one of these, loading the run tries again, and says why.
        with suppress(Unreadable, ModelError, grammar.DataError):
            own = store.datasets.gen_set(run, gen_set)
            found = split_outputs(stack, dataset.vocabulary, ids, own, "gen", tick)
            set_tables[tables.gen_set_file(key)] = [outputs_table(own, {"gen": each}) for each in found]
    return {
        run.id: Decoded(
            {name: each[i] for name, each in splits.items()},
            {name: each[i] for name, each in set_tables.items()},
        )
        for i, (run, _) in enumerate(ended)
    }


def finish(
    store: Store,
    run: Run,
    state: RunState,
    dataset: grammar.Dataset,
    decoded: Decoded | None,
    provenance: dict[str, Any],
    keep_weights: bool,
) -> None:
    """Scores a run and stores it. One that diverged or was abandoned is not decoded, and keeps only its curve."""
    extensions = run.parts.extensions
    names = [Path(extension.path).name for extension in extensions]
    record = Record(
        run.id, str(state.ended), run.settings, run.data_key, provenance, state.step, extensions=names
    )
    contents = code_files(run)
    contents[tables.CURVE] = _curve(state)
    is_repeat = REPEAT_OF in run.settings
    if decoded:
        outputs = {name: _as_text(dataset, each) for name, each in decoded.splits.items()}
        contents |= decoded.gen_sets
        contents[tables.PREDICTIONS] = outputs_table(dataset, outputs)
        if keep_weights and is_repeat:
            store.snapshots.write(run.id, "scored", save(_scored_weights(run, state)))
        elif keep_weights:
            contents[tables.WEIGHTS] = save(_scored_weights(run, state))
            # A last evaluation off the usual beat is one that a longer run would not have made.
            if run.lineage and state.step and state.step % run.protocol.eval_every == 0:
                store.checkpoints.keep_last(run.lineage, run.id, state)
        last = run.protocol.keep == "last"
        record = replace(
            record,
            best_step=state.best_step,
            dev_exact=state.curve[-1]["dev_exact"] if last else state.best_exact,
            dev_loss=state.curve[-1].get("dev_loss") if last else state.best_loss,
            shots_seen=_shots_seen(run, dataset, state.step if last else state.best_step),
            headline=headline_of(dataset.form, dataset.target_task),
            **run_scores(store, run, dataset, outputs),
        )
        record = replace(record, skill_over_baseline=skill_over_baseline(dataset, record))
    if is_repeat:
        attach_if_repeated(store, record, contents)
    store.results.commit(record, contents)
    if is_repeat:  # Only now, or a worker that is lost in between would resume without them.
        store.snapshots.discard({run.id: -1})

"""Turns the runs that have ended into what the store keeps: predictions, metrics, curve and weights."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save

import grammar
from models import order
from models.config import Architecture
from models.decoding import Tick, log_probabilities, predict
from models.examples import Buckets, Examples
from models.stack import Stack
from models.state import RunState
from models.trainer import Probe
from orchestrator.scoring import scores
from orchestrator.spec.runs import Run
from orchestrator.store import tables
from orchestrator.store.store import Store

TRACKED_EXAMPLES = 500


def examples(split: grammar.Split) -> Examples:
    return Examples(split.source, split.target, split.source_tree, split.target_tree)


def architecture_for(run: Run, dataset: grammar.Dataset) -> Architecture:
    longest = max(int(examples(split).lengths.max(initial=0)) for split in dataset.splits.values())
    return run.architecture(len(dataset.vocabulary), longest)


def generalization_probe(
    dataset: grammar.Dataset, architecture: Architecture, device: torch.device
) -> Probe | None:
    """Scores evenly spaced gen examples, the same ones at every evaluation."""
    gen = dataset.splits["gen"]
    if not len(gen):
        return None
    rows = np.unique(np.linspace(0, len(gen) - 1, TRACKED_EXAMPLES).astype(int))
    sample = Buckets(examples(gen)[rows], architecture, device)

    def probe(stack: Stack) -> list[float | None]:
        counts = (
            grammar.score(dataset, "gen", output, rows).get("gen_hierarchical")
            for output in predict(stack, sample)
        )
        return [count.hits / count.total if count else None for count in counts]

    return probe


def log_odds(stack: Stack, dataset: grammar.Dataset, tick: Tick | None = None) -> np.ndarray | None:
    """Runs × gen examples: log P(hierarchical output) − log P(linear output).

    None for a tree decoder, which is given each output's shape and so does not choose between the two.
    """
    gen = dataset.splits["gen"]
    if (
        gen.rival is None
        or not len(gen)
        or stack.architecture.decoder == "tree"
        or dataset.gen_rule == "neither"
    ):
        return None
    target, rival = (
        log_probabilities(
            stack,
            Buckets(Examples(gen.source, output, gen.source_tree), stack.architecture, stack.device),
            tick,
        )
        for output in (gen.target, gen.rival)
    )
    odds = target - rival if dataset.gen_rule == "hierarchical" else rival - target
    return odds if gen.rules_differ is None else np.where(gen.rules_differ == 1, odds, np.float32("nan"))


def _base_record(run: Run, state: RunState, provenance: dict[str, Any]) -> dict[str, Any]:
    known = {"run_id": run.id, "status": state.ended, "settings": run.settings, "data_key": run.data_key}
    return known | {"steps": state.step, "provenance": provenance}


def _curve(state: RunState) -> bytes:
    return tables.encode(
        tables.CURVE,
        {name: [point[name] for point in state.curve] for name in tables.SCHEMAS[tables.CURVE].names},
    )


def _shots_seen(run: Run, dataset: grammar.Dataset, steps: int) -> int | None:
    train = dataset.splits["train"]
    if not run.settings["shots"]:
        return None
    met = order.seen(
        examples(train).lengths, run.protocol.batch_size, run.protocol.order_seed, run.config.seed, steps
    )
    return int((met & train.is_shot).sum())


def finish(
    store: Store,
    ended: Sequence[tuple[Run, RunState]],
    dataset: grammar.Dataset,
    device: torch.device,
    provenance: Mapping[str, dict[str, Any]],
    keep_weights: bool,
    tick: Tick,
    wanted: Container[str],
) -> None:
    """Scores the runs together, and stores those that are `wanted`. Each has its own provenance."""
    for run, state in ended:
        if state.ended == "diverged" and run.id in wanted:
            store.results.commit(_base_record(run, state, provenance[run.id]), {tables.CURVE: _curve(state)})
    ended = [(run, state) for run, state in ended if state.ended == "finished"]
    if not ended:
        return
    architecture, last = architecture_for(ended[0][0], dataset), ended[0][0].protocol.keep == "last"
    kept = [state.weights if last else state.best_weights for _, state in ended]
    stack = Stack(architecture, [run.config.hidden_size for run, _ in ended], device)
    stack.parameters.load(kept)
    splits = {name: dataset.splits[name] for name in ("test", "gen") if len(dataset.splits[name])}
    outputs = {
        name: predict(stack, Buckets(examples(split), architecture, device), tick)
        for name, split in splits.items()
    }
    odds = log_odds(stack, dataset, tick)
    shared: dict[str, list[Any]] = {
        "split": [name for name, split in splits.items() for _ in range(len(split))]
    } | {
        side: [text for split in splits.values() for text in dataset.texts(getattr(split, side))]
        for side in ("source", "target")
    }
    for place, (run, state) in enumerate(ended):
        if run.id not in wanted:
            continue
        tick()
        counts = {
            k: v for name in splits for k, v in grammar.score(dataset, name, outputs[name][place]).items()
        }
        own_odds = (
            [] if odds is None else [value if np.isfinite(value) else None for value in odds[place].tolist()]
        )
        predictions: dict[str, list[Any]] = shared | {
            "prediction": [text for name in splits for text in dataset.texts(outputs[name][place])],
            "log_odds": [None] * (len(shared["split"]) - len(own_odds)) + own_odds,
        }
        contents = {
            tables.CURVE: _curve(state),
            tables.PREDICTIONS: tables.encode(tables.PREDICTIONS, predictions),
        }
        if keep_weights:
            contents[tables.WEIGHTS] = save(kept[place])
            # A last evaluation off the usual beat is one that a longer run would not have made.
            if run.lineage and state.step % run.protocol.eval_every == 0:
                store.checkpoints.keep_last(run.lineage, run.id, state)
        kept_step = state.step if last else state.best_step
        record = (
            _base_record(run, state, provenance[run.id])
            | scores(counts, own_odds)
            | {
                "best_step": state.best_step,
                "dev_exact": state.curve[-1]["dev_exact"] if last else state.best_exact,
                "shots_seen": _shots_seen(run, dataset, kept_step),
            }
        )
        store.results.commit(record, contents)

"""Finds bad data and unfit models before any run is trained."""

from collections.abc import Iterable, Sequence

import grammar
import models
from models.family import ModelError
from orchestrator.console import tell
from orchestrator.data_notes import data_notes
from orchestrator.errors import InputError
from orchestrator.spec.runs import Run
from orchestrator.store.store import Store


def built(store: Store, run: Run) -> grammar.Dataset:
    try:
        store.create()
        return store.dataset(run.data_key, run.data)
    except grammar.DataError as error:
        raise InputError(str(error)) from None


def _one_of_each(runs: Iterable[Run]) -> Iterable[Run]:
    """A run for each dataset and model, with those of a dataset together."""
    distinct = {(run.data_key, run.architecture(), run.hidden_size): run for run in runs}
    return sorted(distinct.values(), key=lambda run: run.data_key)


def tell_of_data(store: Store, runs: Sequence[Run]) -> None:
    try:
        store.create()
        tell(data_notes(store, runs, keep=True))
    except grammar.DataError as error:
        raise InputError(str(error)) from None


def check_data(store: Store, runs: Sequence[Run]) -> None:
    """Builds the datasets that come from the user's files: faults show now, and workers need only the store."""
    own = {key for key, run in {run.data_key: run for run in runs}.items() if grammar.named_files(run.data)}
    for run in _one_of_each(run for run in runs if run.data_key in own):
        dataset = built(store, run)
        for name, split in dataset.splits.items():
            if len(split) and (side := run.architecture().unparsed(split.source_tree, split.target_tree)):
                raise InputError(
                    f"A tree model needs parses, and the {name} set has a {side} without one. Put brackets in the "
                    "file, name a grammar that covers it, or set parses: right_branching."
                )


def check_models(store: Store | None, runs: Sequence[Run]) -> None:
    """Tries the user's cells and modules. Without a store that is on made-up lengths, and builds no data."""
    families = runs[0].parts.families if runs else {}
    own = {name for name, f in families.items() if f != models.BUILT_IN.get(name) or not f.stacks}
    for run in _one_of_each(run for run in runs if own & {run.settings["encoder"], run.settings["decoder"]}):
        architecture, longest = run.architecture(), (8, 8)
        if store and not architecture.family.stacks:
            dataset = built(store, run)
            architecture, longest = run.architecture_for(dataset), dataset.longest
        try:
            for family in dict.fromkeys(architecture.sides.values()):
                tell(family.check(architecture, run.hidden_size, longest))
        except ModelError as error:
            raise InputError(str(error)) from None

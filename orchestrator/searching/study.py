"""The study in Optuna's own storage, for optuna-dashboard. It is a mirror: the search never reads it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from hiersweep.atomic import replacing
from hiersweep.orchestrator.common.console import say
from hiersweep.orchestrator.searching.candidates import Candidate
from hiersweep.orchestrator.searching.definition import Search
from hiersweep.orchestrator.searching.sampling import (
    CONSTRAINT,
    distributions_of,
    objective_names,
    objectives,
)
from hiersweep.orchestrator.store.databases import sqlite_address
from hiersweep.orchestrator.store.store import Store


def _trial(
    candidate: Candidate, search: Search, distributions: Mapping[str, BaseDistribution]
) -> FrozenTrial:
    standing = candidate.standing
    notes: dict[str, Any] = {
        "candidate": candidate.number,
        "state": candidate.state,
        "seeds": candidate.seeds,
        "taught": candidate.taught,
    }
    own = {name: distributions[name] for name in candidate.point}
    known: dict[str, Any] = {"params": candidate.point, "distributions": own}
    if not standing:
        return optuna.create_trial(state=TrialState.FAIL, user_attrs=notes, **known)
    for task in search.tasks:
        notes |= {
            f"{task} {search.metric} (search half)": standing.gen[task],
            f"{task} {search.constraint}": standing.test[task],
        }
    return optuna.create_trial(
        state=TrialState.COMPLETE if candidate.has_all_seeds else TrialState.PRUNED,
        values=objectives(standing, search),
        constraints={CONSTRAINT: standing.shortfall},
        user_attrs=notes,
        **known,
    )


def _content(trial: FrozenTrial) -> tuple[Any, ...]:
    return trial.params, trial.distributions, trial.user_attrs


class StudyMirror:
    """Copies candidates to Optuna's storage. One that may get more seeds stands as PRUNED, never as RUNNING."""

    def __init__(self, search: Search, store: Store) -> None:
        self._search = search
        self._path = store.mirrors / "optuna.db"
        self.name = f"{search.title} {search.key[:8]}"
        self.url = f"sqlite:///{quote(str(self._path))}"
        self._storage: optuna.storages.RDBStorage | None = None
        self._warned = False

    def sync(self, candidates: Sequence[Candidate]) -> None:
        distributions = distributions_of(self._search, candidates)
        try:
            self._sync([_trial(candidate, self._search, distributions) for candidate in candidates])
        except Exception as error:  # whatever is wrong with the database, the search goes on
            if not self._warned:
                cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
                say(
                    f"{self._path} is not being updated ({cause}). Delete it, and the next command rebuilds it."
                )
            self._warned = True

    def _open(self) -> optuna.Study:
        if not self._storage:
            if not self._path.exists():  # it takes its name only once its tables are all there
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._path) as draft:
                    optuna.storages.RDBStorage(sqlite_address(draft)).engine.dispose()
            self._storage = optuna.storages.RDBStorage(sqlite_address(self._path))
        names = objective_names(self._search)
        study = optuna.create_study(
            storage=self._storage,
            study_name=self.name,
            directions=["maximize"] * len(names),
            load_if_exists=True,
        )
        with warnings.catch_warnings(action="ignore"):
            study.set_metric_names([f"{name} (search half, not confirmed)" for name in names])
        return study

    def _sync(self, trials: list[FrozenTrial]) -> None:
        """Adds the new trials. A study that no longer begins as these do is made again."""
        study = self._open()
        kept = study.get_trials(deepcopy=False)
        in_order = all(trial.user_attrs.get("candidate") == trial.number for trial in kept)
        pairs = zip(kept, trials, strict=False)
        if not in_order or any(_content(a) != _content(b) for a, b in pairs):
            optuna.delete_study(study_name=self.name, storage=self._storage or self.url)
            study = self._open()
            kept = []
        study.add_trials(trials[len(kept) :])

"""Tiny real searches."""

import json
from pathlib import Path

import optuna

from hiersweep.orchestrator.execution.driver import Driver
from hiersweep.orchestrator.searching.loop import run_search
from hiersweep.orchestrator.searching.points import Planner
from hiersweep.orchestrator.searching.reading import adjust, read_search
from hiersweep.orchestrator.store.store import Store
from tests.helpers import IN_PROCESS, TINY

BASE = TINY | {"max_steps": 30, "eval_every": 30, "gen_size": 60, "test_size": 5, "dev_size": 5}
SECTIONS = {
    "space": {"learning_rate": {"from": 0.01, "to": 0.2, "log": True}, "cell": ["srn", "gru"]},
    "tasks": ["question"],
    "min_test_exact": 0,
    "seeds": 2,
    "prune": {"after": 1, "keep": 0.75},
    "budget": 12,
    "batch": 3,
    "confirm": {"candidates": 2, "seeds": 2},
}


def search_file(folder, base=None, name="tiny", **sections):
    """JSON is YAML."""
    path = Path(folder) / f"{name}.yaml"
    path.write_text(json.dumps({"base": BASE | (base or {})} | SECTIONS | sections, indent=1))
    return path


def planner_of(path, **flags):
    planner = Planner(adjust(read_search(path), **flags))
    planner.check()
    return planner


def search(path, store, options=IN_PROCESS, **flags):
    with Driver(store if isinstance(store, Store) else Store(store), options) as driver:
        return run_search(planner_of(path, **flags), driver)


def mirrored(store):
    """The trials of the one study in Optuna's storage."""
    url = f"sqlite:///{store}/optuna.db"
    [name] = optuna.get_all_study_names(url)
    trials = optuna.load_study(study_name=name, storage=url).trials
    return [(t.number, t.state.name, t.params, t.values, t.constraints, t.user_attrs) for t in trials]

"""Reads a search's file, and applies the user's flags to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hiersweep.grammar.config import SENTENCES
from hiersweep.grammar.tasks.task import NO_TASK
from hiersweep.orchestrator.common.errors import InputError, suggest
from hiersweep.orchestrator.common.limits import MAX_RUNS
from hiersweep.orchestrator.config.documents import Node, read_document, spelled
from hiersweep.orchestrator.config.gen_sets import read_gen_sets
from hiersweep.orchestrator.config.parts import load_parts
from hiersweep.orchestrator.config.quick import SEEDS
from hiersweep.orchestrator.config.runs import expand_cell
from hiersweep.orchestrator.config.selection import single_values
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.config.sweeps import Given, Reader, read_files, read_sections
from hiersweep.orchestrator.searching.definition import (
    DEFAULT_METRIC,
    EARLY_STOP,
    FOLDER,
    PARETO,
    WORST_TASK,
    Search,
)
from hiersweep.orchestrator.searching.space import read_spaces
from hiersweep.orchestrator.store.records import LEARNED

_SECTIONS = (
    "description", "extensions", "metrics", "gen_sets", "base", "space", "tasks", "metric", "objective",
    "min_test_exact", "min_skill", "seeds", "budget", "batch", "prune", "confirm", "sampler_seed",
)  # fmt: skip
_RESERVED = {"seed": "Give `seeds`, a count.", "task": "List the tasks under `tasks`.", "label": "Remove it."}
_REQUIRED = {"space": "{cell: [gru, lstm]}", "budget": "40"}  # each with an example
_QUICK_BUDGET = 4
_QUICK_BATCH = 2


def _count(nodes: Mapping[str, Node], key: str, default: int, least: int = 1) -> int:
    if key not in nodes:
        return default
    return nodes[key].whole(f"`{key}` is a whole number from {least} up, unquoted.", least)


def _share(nodes: Mapping[str, Node], key: str, default: float, allow_zero: bool) -> float:
    if key not in nodes:
        return default
    value = nodes[key].value
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= 1 or (value == 0 and not allow_zero):
        start = "from" if allow_zero else "above"
        raise nodes[key].refuse(f"`{key}` is a share {start} 0 and up to 1, such as 0.5.")
    return float(value)


def _word(node: Node, known: tuple[str, ...]) -> str:
    word = spelled(node.value, known)
    if word not in known:
        raise node.refuse(suggest(str(word), known))
    return str(word)


def _tasks(document: Node, node: Node | None, base: Given, reader: Reader) -> tuple[str, ...]:
    """Reads `tasks`, or else takes the one task out of `base`."""
    if node is None and "task" in base.values:
        node = Node(base.values.pop("task"), base.places.pop("task"))
    if node is None:
        raise InputError(
            f"{document.place}: there is no `tasks`. Add one, such as `tasks: [question, tense]`."
        )
    items = [node] if isinstance(node.value, str) else node.items("Write `tasks: [question, tense]`.")
    return tuple(dict.fromkeys(_word(item, (*reader.parts.tasks, NO_TASK)) for item in items))


def _metric(node: Node | None) -> str:
    if node is None:
        return DEFAULT_METRIC
    name = str(node.value).strip().lower()
    if not name.startswith("gen_") or name == "gen_variation":
        raise node.refuse(
            "`metric` is one column that scores gen examples, such as gen_exact, so that half of them can be held out."
        )
    return name


def _min_skill(sections: Mapping[str, Node], base: Given, spaces: Sequence[Given]) -> float | None:
    """Reads `min_skill`, which is also the default constraint where a candidate may have no test_exact."""
    if "min_skill" in sections and "min_test_exact" in sections:
        raise sections["min_skill"].refuse(
            "A search has one constraint. Remove `min_skill` or `min_test_exact`."
        )
    forms = [form for space in spaces if "form" in space.values for form in space.values["form"].values]
    has_sentences = SENTENCES in (base.values.get("form"), *forms)
    if "min_skill" in sections or (has_sentences and "min_test_exact" not in sections):
        return _share(sections, "min_skill", LEARNED, allow_zero=True)
    return None


def _refuse_reserved(base: Given, spaces: Sequence[Given]) -> None:
    for given in (base, *spaces):
        for setting, place in given.places.items():
            if setting in _RESERVED:
                raise InputError(f"{place}: a search sets `{setting}` itself. {_RESERVED[setting]}")
            if setting in EARLY_STOP and given is not base:
                raise InputError(
                    f"{place}: {setting} is a rule of the search, and no choice. Put it in `base`."
                )


def read_search(name: str | Path) -> Search:
    """Reads a bundled search by its name, or a search file."""
    path, document, notes = read_document(name, "search", FOLDER)
    sections = read_sections(
        document, "A search has sections such as `base:`, `space:` and `budget:`.", _SECTIONS
    )
    for key, example in _REQUIRED.items():
        if key not in sections:
            raise InputError(f"{document.place}: there is no `{key}`. Add one, such as `{key}: {example}`.")
    folder = path.parent
    extensions = read_files(sections, "extensions", folder)
    reader = Reader(load_parts(extensions, read_files(sections, "metrics", folder, after=extensions)), folder)
    base = reader.settings(sections["base"]) if "base" in sections else Given()
    spaces = read_spaces(sections["space"], reader)
    tasks = _tasks(document, sections.get("tasks"), base, reader)
    _refuse_reserved(base, spaces)
    prune = read_sections(sections.get("prune"), "Write `prune: {after: 2, keep: 0.5}`.", ("after", "keep"))
    confirm = read_sections(
        sections.get("confirm"), "Write `confirm: {candidates: 3, seeds: 20}`.", ("candidates", "seeds")
    )
    seeds = _count(sections, "seeds", 5)
    first_seeds = _count(prune, "after", math.ceil(seeds / 3))
    if first_seeds > seeds:
        raise prune["after"].refuse(f"A candidate has only {seeds} seeds. Lower `after`, or raise `seeds`.")
    objective = _word(sections["objective"], (WORST_TASK, PARETO)) if "objective" in sections else WORST_TASK
    return Search(
        name=path.stem,
        description=str(sections["description"].value).strip() if "description" in sections else "",
        base=base,
        spaces=spaces,
        tasks=tasks,
        objective=objective,
        min_test_exact=_share(sections, "min_test_exact", 0.9, allow_zero=True),
        seeds=seeds,
        budget=_count(sections, "budget", 0),
        batch=_count(sections, "batch", 8),
        first_seeds=first_seeds,
        keep=_share(prune, "keep", 0.5, allow_zero=False),
        finalists=_count(confirm, "candidates", 3),
        fresh_seeds=_count(confirm, "seeds", 20),
        sampler_seed=_count(sections, "sampler_seed", 0, least=0),
        parts=reader.parts,
        notes=tuple(notes),
        metric=_metric(sections.get("metric")),
        metric_place=sections.get("metric", document).place,
        gen_sets=read_gen_sets(sections["gen_sets"], folder) if "gen_sets" in sections else {},
        min_skill=_min_skill(sections, base, spaces),
    )


def _quick(search: Search) -> Search:
    """Shrinks a search. Such short runs learn nothing, so the constraint goes too, or nothing would be confirmed."""
    return replace(
        search,
        quick=True,
        min_test_exact=0.0,
        min_skill=None if search.min_skill is None else 0.0,
        seeds=min(search.seeds, SEEDS),
        first_seeds=1,
        budget=min(search.budget, _QUICK_BUDGET),
        batch=min(search.batch, _QUICK_BATCH),
        finalists=min(search.finalists, 2),
        fresh_seeds=min(search.fresh_seeds, SEEDS),
    )


def _without(space: Given, fixed: set[str]) -> Given:
    free = {name: each for name, each in space.values.items() if expand_cell({name: 0}).keys() - fixed}
    return Given(free, space.places)


def _override(search: Search, overrides: Mapping[str, Any]) -> Search:
    """Applies `--set`. A setting that is overridden leaves the spaces."""
    layer = single_values(search.parts, overrides)
    if "seed" in layer.values:
        raise InputError(f"--set: a search sets `seed` itself. {_RESERVED['seed']}")
    search = replace(search, set_flags={name: cell_value(layer.values, name) for name in layer.values})
    if "task" in layer.values:
        task = _word(Node(layer.values.pop("task"), "--set"), (*search.parts.tasks, NO_TASK))
        search = replace(search, tasks=(task,))
    fixed = set(expand_cell(layer.values))
    spaces = tuple(_without(space, fixed) for space in search.spaces)
    if not any(space.values for space in spaces):
        raise InputError("--set fixes every setting of the space. Leave one free, or run a sweep instead.")
    return replace(search, spaces=spaces, overrides=layer)


def adjust(
    search: Search, overrides: Mapping[str, Any] | None = None, budget: int | None = None, quick: bool = False
) -> Search:
    """Gives the search as `--set`, `--budget` and `--quick` change it."""
    if budget is not None and budget < 1:
        raise InputError(f"--budget {budget}: give a count of candidates from 1 up.")
    search = _override(_quick(search) if quick else search, overrides or {})
    search = replace(search, budget=budget or search.budget)
    if search.most_runs > MAX_RUNS:
        raise InputError(
            f"{search.name} may need {search.most_runs:,} runs; the limit is {MAX_RUNS:,}. Lower the budget or "
            "the seeds."
        )
    return search

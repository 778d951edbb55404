"""The `gen_sets` of a sweep, and those that lie beside a run's data files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hiersweep import grammar
from hiersweep.grammar.datasets.gen_sets import GenSet, checked_gen_set
from hiersweep.grammar.errors import MAX_NESTING, MAX_SPLIT_SIZE
from hiersweep.grammar.formats.locating import locate as locate_files
from hiersweep.grammar.tasks.syntax import SHAPES
from hiersweep.orchestrator.common.errors import InputError, suggest
from hiersweep.orchestrator.config.documents import Node, spelled
from hiersweep.orchestrator.config.extensions import Extension, executed, executed_files, read_extensions
from hiersweep.orchestrator.config.paths import locate
from hiersweep.orchestrator.config.user_code.fingerprints import fingerprint

_KEYS = ("depth", "subject", "condition", "size", "file")
_WANTED = "Write `gen_sets: {deep: {depth: 3, size: 1000}}`, or `gen_sets: {long: {file: long.tsv}}`."
MOST_GEN_SETS = 100


def read_gen_sets(node: Node, folder: Path) -> dict[GenSet, str]:
    """Returns each gen set with the place where it was written."""
    found: dict[GenSet, str] = {}
    for key, child in node.mapping(_WANTED).items():
        name = str(key).lower().removeprefix("gen_")
        if not re.fullmatch(r"[a-z0-9_]+", name) or any(name == other.name for other in found):
            raise InputError(
                f"{child.place}: {key!r} cannot name a gen set. Use letters, digits and _, once each."
            )
        if len(found) == MOST_GEN_SETS:
            raise InputError(f"{child.place}: this is past the limit of {MOST_GEN_SETS} gen sets. Use fewer.")
        given = {"file": child} if isinstance(child.value, str | Path) else child.mapping(_WANTED, _KEYS)
        found[_gen_set(name, given, folder)] = child.place
    return found


def _gen_set(name: str, given: dict[str, Node], folder: Path) -> GenSet:
    file = given.pop("file", None)
    if file:
        if given:
            key, other = next(iter(given.items()))
            raise InputError(
                f"{other.place}: {key} has no effect on a file, which is read whole. Remove one of them."
            )
        return GenSet(name, file=str(locate(folder, str(file.value))))
    values: dict[str, Any] = {}
    for key, least, most in (("size", 1, MAX_SPLIT_SIZE), ("depth", 0, MAX_NESTING)):
        wanted = f"`{key}` is one whole number from {least} to {most:,}."
        if key in given:
            values[key] = given[key].whole(wanted, least)
            if values[key] > most:
                raise given[key].refuse(wanted)
    if subject := given.get("subject"):
        items = subject.items("Name the shapes of the subject.") if subject.is_list else [subject]
        for item in items:
            if spelled(item.value, SHAPES) not in SHAPES:
                raise item.refuse(f"That is no shape of a subject. {suggest(str(item.value), SHAPES)}")
        values["subject"] = tuple(sorted({spelled(item.value, SHAPES) for item in items}))
    if "condition" in given:
        values["condition"], values["content"] = _condition(given["condition"], folder)
    return GenSet(name, **values)


def _condition(node: Node, folder: Path) -> tuple[Callable[..., Any], str]:
    """Returns the function, and a digest of its code and of the user's code that it uses."""
    if callable(node.value):
        return node.value, fingerprint(node.value, f"{node.place}: this condition").digest
    file, _, name = (part.strip() for part in str(node.value).rpartition(":"))
    if not file:
        raise node.refuse("Write `condition: FILE.py:FUNCTION`, for a function of a sentence's tree.")
    (extension,) = read_extensions([locate(folder, file)], folder)
    function = getattr(executed([extension])[0].module, name, None)
    if not callable(function):
        raise InputError(f"{node.place}: {file} has no function {name!r}. Define it, or correct the name.")
    return function, f"{extension.digest} {name}"


def condition_files(gen_sets: Iterable[GenSet]) -> tuple[Extension, ...]:
    """Returns the user's files that hold the conditions of these gen sets."""
    known = executed_files()
    digests = dict.fromkeys(gen_set.content.partition(" ")[0] for gen_set in gen_sets)
    return tuple(known[digest] for digest in digests if digest in known)


def gen_sets_of(
    config: grammar.DataConfig, declared: Sequence[GenSet]
) -> Iterator[tuple[GenSet, str | None]]:
    """Yields the declared gen sets and those beside the data files, each with any reason why it cannot be made."""
    beside = locate_files(config).gen_sets if config.data_files else {}
    for gen_set in declared:
        path = beside.pop(gen_set.name, None)
        if path and gen_set.file != str(path):
            raise InputError(
                f"gen_sets: the file {path} has the name {gen_set.name} already. Rename one of them."
            )
    for gen_set in (*declared, *(GenSet(name, file=str(path)) for name, path in beside.items())):
        try:
            yield checked_gen_set(config, gen_set), None
        except grammar.DataError as error:
            yield gen_set, str(error)

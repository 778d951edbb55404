"""Gathers the declared settings in one table, and reads their values as people type them."""

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from hiersweep import models
from hiersweep.grammar.config import DATA as DATA
from hiersweep.models.family import Family
from hiersweep.models.settings import MODEL, TRAINING
from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config.documents import spelled
from hiersweep.orchestrator.config.numerals import THOUSANDS
from hiersweep.setting import Setting
from hiersweep.setting import Settings as Settings

_LABEL = Setting(
    str,
    None,
    "A case's name in tables and figures. It is no part of the id.",
    nullable=True,
    free_text=True,
    optional=True,
    identifies=False,
)
_COLUMNS = re.compile(
    "run_id|status|quick|steps|best_step|dev_exact|shots_seen|error|data|versions|runs|planned|learned|gen"
    "|dev_loss|extra_loss|skill|finished|diverged|abandoned|failed|missing|(test|gen|)_.*"
)
"""The names that tables and ids use for something else, which a model's own setting cannot have."""
_NULLS = ("none", "null")


@cache
def _converter(kind: type) -> Callable[[Any], Any]:
    # Few values need converting, and a dry run is a tenth faster without this import.
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python


def _converted(value: Any, kind: type) -> Any:
    """The value as this type, such as 3 for "3". A value that cannot be converted stays as it is."""
    if value is None:
        return None
    if isinstance(value, kind):
        return kind(value)  # YAML's reader gives subclasses of the plain types
    if kind is int and isinstance(value, float) and value.is_integer():  # as a range's values are
        return int(value)
    try:
        return _converter(kind)(value)
    except ValueError:
        return value


def _as_list(value: Any, words: Sequence[Any]) -> Any:
    """Reads a list of words, each of which may be TASK:RULE. Text is cut at its commas."""
    if value is None:
        return []
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return value
    pairs = (item.partition(":") for item in value if item and item.lower() not in _NULLS)
    return [spelled(task, words) + colon + rule.lower() for task, colon, rule in pairs]


def _as_meant(setting: Setting, value: Any, words: Sequence[Any]) -> Any:
    """Reads a value as people type it: in any letter case, with `None` for null, or with thousands separators."""
    if setting.free_text and isinstance(value, str | int) and not isinstance(value, bool):
        return str(value).strip() or None
    if setting.kind is list:
        return _as_list(value, words)
    if value is None or (isinstance(value, str) and value.lower() in _NULLS):
        if "none" in words:
            return "none"
        if setting.nullable:
            return None
    if setting.kind is int and isinstance(value, str) and THOUSANDS.fullmatch(value):
        return value.replace(",", "")
    return spelled(value, words)


def coerce(name: str, setting: Setting, value: Any, place: str, words: Iterable[str] = ()) -> Any:
    """The value in its setting's type. `words` are values that it may have, which are checked later."""
    if setting.set_by and not place.startswith("--where"):
        raise InputError(f"{place}: {name} only shows what {setting.set_by} chose. Set {setting.set_by}.")
    value = _as_meant(setting, value, (*setting.choices, *words, *setting.words))
    if isinstance(value, list | tuple | range | Mapping) and setting.kind is not list:
        raise InputError(
            f"{place}: {name} cannot be {reprlib.repr(value)}. Several values go under a sweep's `grid`, or a "
            "search's `space`."
        )
    if isinstance(value, bool) and setting.kind is not bool:
        raise InputError(f"{place}: {name} cannot be {value}. It is not a true-or-false setting.")
    value = _converted(value, setting.kind)
    if problem := setting.problem(name, value):
        raise InputError(f"{place}: {problem}")
    if value is None:
        return None
    if setting.kind is list:
        return tuple(sorted(value) if setting.unordered else value)
    return setting.kind(value)


def _widened(shared: Setting, own: Setting) -> Setting:
    """The shared setting, with room for the values of one more family. Each family checks its own at planning."""
    choices: tuple[Any, ...] = ()
    if shared.choices and own.choices:
        choices = tuple(dict.fromkeys(shared.choices + own.choices))
    most = None
    if shared.most is not None and own.most is not None:
        most = max(shared.most, own.most)
    return replace(shared, choices=choices, most=most, nullable=shared.nullable or own.nullable)


def with_families(general: Mapping[str, Setting], families: Mapping[str, Family]) -> dict[str, Setting]:
    """These settings, and then the families' own. Families that give one name share that setting."""
    found = dict(general)
    for family_name, family in families.items():
        for name, own in family.settings.items():
            shared = found.get(name, replace(own, by_family=True))
            if name in general:
                fits = own.kind is shared.kind or {own.kind, shared.kind} == {int, float}
            else:
                fits = own.kind is shared.kind and not _COLUMNS.fullmatch(name)
                found[name] = _widened(shared, own)
            if not fits:
                raise InputError(
                    f"The model {family_name}: {name} already means something else. Rename that argument."
                )
    return found


SETTINGS = with_families(DATA | MODEL, models.BUILT_IN) | TRAINING | {"label": _LABEL}
"""The built-in settings, in the order of a table's columns."""
PATHS = tuple(name for name, setting in SETTINGS.items() if setting.is_data_file)
PER_RUN = tuple(name for name, setting in SETTINGS.items() if setting.per_run)


def cell_value(settings: Settings, name: str) -> Any:
    """A resolved setting as it stands in a table: null where it does not apply, and a list joined by commas."""
    value = settings.get(name)
    return ",".join(value) if isinstance(value, list | tuple) else value

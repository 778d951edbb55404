"""Reads YAML 1.2 files, and knows the line of everything in them."""

import codecs
import reprlib
import warnings
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.scalarbool import ScalarBoolean

from orchestrator.errors import InputError, suggest
from orchestrator.limits import MAX_ALIASES, MAX_FILE_BYTES, MAX_NESTING


def bundled(folder: str = "") -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(str(files("sweeps"))) / folder).glob("*.yaml"))}


def find(name: str | Path, what: str, folder: str = "") -> Path:
    """A bundled file by its name, or the user's by its path."""
    known = bundled(folder)
    if str(name) in known:
        return known[str(name)]
    if (path := Path(name).expanduser()).is_file():
        return path
    raise InputError(f"There is no bundled {what} or file named {str(name)!r}. {suggest(str(name), known)}")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: larger than the limit of {MAX_FILE_BYTES:,} bytes. Use ranges, or split it."
        )
    try:
        text = raw.decode(
            "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: byte {raw[error.start]:#x} is not UTF-8. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(text: str, origin: str) -> None:
    aliases = depth = 0
    for event in YAML(pure=True).parse(text):
        aliases += isinstance(event, events.AliasEvent)
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        if aliases > MAX_ALIASES or depth > MAX_NESTING:
            raise InputError(
                f"{origin}, line {event.start_mark.line + 1}: more than {MAX_ALIASES} aliases or "
                f"{MAX_NESTING} levels of nesting. Put shared settings in `base`."
            )


def parse(text: str, origin: str) -> Any:
    try:
        _check_size(text, origin)
        with warnings.catch_warnings(action="ignore"):
            return YAML(pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and "\n" in text else ""
        problem = str(getattr(error, "problem", None) or error).splitlines()[0][:200]
        remedy = (
            "Give each key once."
            if "duplicate key" in problem
            else "Check brackets, quotes and indentation (no tabs)."
        )
        raise InputError(f"{origin}{line}: not valid YAML: {problem}. {remedy}") from None


class Node:
    """A value of a document, with the place where it stands."""

    def __init__(self, value: Any, origin: str, line: int | None = None) -> None:
        self.value: Any = bool(value) if isinstance(value, ScalarBoolean) else value
        self._origin, self._line = origin, line

    @classmethod
    def read(cls, path: Path) -> "Node":
        return cls(parse(read_text(path), str(path)), str(path))

    @property
    def place(self) -> str:
        return self._origin if self._line is None else f"{self._origin}, line {self._line + 1}"

    def refuse(self, wanted: str) -> InputError:
        return InputError(
            f"{self.place}: found {'nothing' if self.value is None else reprlib.repr(self.value)}. {wanted}"
        )

    def _child(self, key: Any) -> "Node":
        lines = getattr(getattr(self.value, "lc", None), "data", None) or {}
        return Node(self.value[key], self._origin, lines[key][0] if key in lines else self._line)

    def mapping(self, wanted: str, keys: Iterable[str] | None = None) -> dict[str, "Node"]:
        if not isinstance(self.value, Mapping):
            raise self.refuse(wanted)
        children = {key: self._child(key) for key in self.value}
        for key, child in children.items():
            if keys is not None and key not in keys:
                raise InputError(f"{child.place}: {key!r} is not known here. {suggest(str(key), keys)}")
        return children

    def items(self, wanted: str) -> list["Node"]:
        if not isinstance(self.value, list | tuple | range) or not self.value:
            raise self.refuse(wanted)
        return [self._child(i) for i in range(len(self.value))]

    def whole(self, wanted: str, least: int = 1) -> int:
        if not isinstance(self.value, int) or isinstance(self.value, bool) or self.value < least:
            raise self.refuse(wanted)
        return int(self.value)

"""A researcher's own Python files, which add cells and tasks to the registries."""

import linecache
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from grammar import TASKS
from models.cells import CELLS
from orchestrator.errors import InputError
from orchestrator.spec.documents import read_text
from orchestrator.spec.runs import digest

_active: list[tuple["Extension", ...]] = [()]
_displaced: list[tuple[dict, str, object]] = []


@dataclass(frozen=True)
class Extension:
    """It travels as source, so workers need no copy of the file."""

    path: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "Extension":
        return cls(str(path), read_text(path))

    @property
    def digest(self) -> str:
        return digest(self.source)

    def _execute(self) -> None:
        module = sys.modules[f"hiersweep_extension_{self.digest}"] = ModuleType(
            f"hiersweep_extension_{self.digest}"
        )
        module.__file__ = self.path
        linecache.cache[self.path] = (
            len(self.source),
            None,
            self.source.splitlines(keepends=True),
            self.path,
        )
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except Exception as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == self.path
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise InputError(
                f"{self.path}, line {line}: {type(error).__name__}: {error}. Mend the extension."
            ) from None


def activate(extensions: tuple[Extension, ...]) -> None:
    """Make these the only extensions in force, so that none affects a run whose id does not cover it."""
    if _active[0] == extensions and (extensions or not _displaced):
        return
    while _displaced:
        registry, name, earlier = _displaced.pop()
        if earlier is None:
            registry.pop(name, None)
        else:
            registry[name] = earlier
    registries: list[dict] = [CELLS, TASKS]
    before = [dict(registry) for registry in registries]
    _active[0] = ()
    try:
        for extension in extensions:
            extension._execute()
    finally:
        for registry, old in zip(registries, before, strict=True):
            _displaced.extend(
                (registry, name, old.get(name)) for name in registry if registry[name] is not old.get(name)
            )
    _active[0] = extensions

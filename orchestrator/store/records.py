"""The record that commits a run to the store."""

import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hiersweep.orchestrator.config.documents import digest
from hiersweep.orchestrator.config.parts import BUILT_IN, Parts
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.config.settings import PATHS, PER_RUN
from hiersweep.orchestrator.store.migrations import unchecked
from hiersweep.orchestrator.store.migrations.settings import current_settings

LEARNED = 0.5
"""A run has learned its task if its skill is at least this."""
_OPENING = b'{"checksum": "%08x", '
"""A record's text opens with the CRC-32 of all that follows."""
_OPENING_LENGTH = len(_OPENING % 0)


@dataclass(frozen=True)
class Record:
    """What the store knows of one training of a run, which is called an attempt."""

    run_id: str
    status: str
    """It is `finished`, `diverged`, `abandoned` or `failed`. Only a finished run has metrics."""
    settings: dict[str, Any]
    data_key: str
    provenance: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    best_step: int | None = None
    dev_exact: float | None = None
    dev_loss: float | None = None
    skill_over_baseline: float | None = None
    """This is the `skill` of a language model or a classifier, which takes its training set to work out."""
    shots_seen: int | None = None
    error: str | None = None
    traceback: str | None = None
    headline: str | None = None
    """This names the column that gen_hierarchical repeats, if that was recorded."""
    extensions: list[str] | None = None
    """These are their names, if they were kept. Their sources are the run's files extension-0.py and so on."""
    metrics: dict[str, float] = field(default_factory=dict)
    counts: dict[str, list[float]] = field(default_factory=dict)
    """Each metric has a numerator and a denominator here."""
    metrics_version: int | None = None
    metric_versions: dict[str, Any] = field(default_factory=dict)
    folder: str = ""
    files: dict[str, list[int]] = field(default_factory=dict)
    """Each file in the folder has its length and its CRC-32 here."""
    lost: list[str] | None = None
    """These files were damaged and have been dropped, and only training the run again would make them."""
    path: str = ""
    """The record was read from this path."""

    def run(self, parts: Parts = BUILT_IN) -> Run:
        shared = {name: value for name, value in self.settings.items() if name not in (*PER_RUN, *PATHS)}
        return Run(
            self.run_id, self.settings, self.data_key, None, parts, condition=digest([shared, self.data_key])
        )

    @property
    def skill(self) -> float | None:
        """The share of a trivial model's error that the run removes, on the test set or else on the dev set.

        For a transformation that is its exact match, since a trivial model writes no sentence right.
        """
        if self.skill_over_baseline is not None:
            return self.skill_over_baseline
        return self.metrics.get("test_exact", self.dev_exact)

    @property
    def learned(self) -> bool | None:
        return None if self.skill is None else self.skill >= LEARNED

    @property
    def attempt(self) -> str:
        return attempt(self.path)

    def without(self, names: Collection[str]) -> "Record":
        """Gives the record without these files. A run may lack its weights and the predictions for its gen sets."""
        lost = {name for name in names if not name.startswith(("weights.", "predictions-"))}
        files = {name: check for name, check in self.files.items() if name not in names}
        return replace(self, files=files, lost=sorted(lost.union(self.lost or ())) or None)

    def encode(self, padding: int = 0) -> bytes:
        """Gives the text of the record, with so many spaces at its end."""
        stored = {name: value for name, value in vars(self).items() if value is not None and name != "path"}
        rest = json.dumps(stored, allow_nan=False).encode().removeprefix(b"{") + b" " * padding
        return _OPENING % zlib.crc32(rest) + rest

    @classmethod
    def decode(cls, data: bytes, path: str) -> "Record":
        """Reads a record, or raises ValueError if it was changed. It passes over fields that it does not know."""
        stored = json.loads(data)
        if not isinstance(stored, dict):
            raise ValueError("this is no record")
        if "checksum" not in stored:
            stored = unchecked.record_fields(stored)
        elif not data.startswith(_OPENING % zlib.crc32(data[_OPENING_LENGTH:])):
            raise ValueError("its checksum differs")
        run_id, _, status, *_ = path.rpartition("/")[2].split(".")
        if (stored["run_id"], stored["status"]) != (run_id, status):
            raise ValueError("it has the name of another record")
        stored["settings"] = current_settings(stored["settings"])
        stored["path"] = path
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})


def attempt(path: str) -> str:
    """Gives a record's path without its length. That stays when files are dropped from the run or added to it."""
    return path.rsplit(".", 2)[0]


def extension_file(index: int) -> str:
    return f"extension-{index}.py"

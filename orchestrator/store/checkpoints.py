"""Runs in progress, and the last states from which longer runs can continue."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orchestrator.errors import StoreError
from orchestrator.store.files import Files, age, is_stamp, stamp

if TYPE_CHECKING:
    from models.state import RunState

_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Checkpoint:
    """One run's. Those of a cohort share a folder, and one marker commits them all at once."""

    name: str
    run_id: str
    values: dict[str, Any]
    crc: int
    cpu_seconds: float | None = None
    """What the run's training has cost so far, if that was recorded."""

    @property
    def step(self) -> int:
        return self.values["step"]


def _encode(state: "RunState") -> tuple[bytes, dict[str, Any]]:
    from safetensors.numpy import save

    arrays, values = state.flatten()
    return save(arrays), values


def _decode(data: bytes, values: dict[str, Any]) -> "RunState":
    from safetensors.numpy import load

    from models.state import RunState

    return RunState.unflatten(load(data), json.loads(json.dumps(values)))


class Checkpoints:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._markers: dict[str, list[Checkpoint]] = {}

    def save(
        self,
        states: dict[str, "RunState"],
        folder: str = "checkpoints",
        cpu_seconds: Mapping[str, float | None] | None = None,
    ) -> str:
        name, runs = stamp(), {}
        try:
            for run_id, state in states.items():
                data, values = _encode(state)
                self._files.write(f"{folder}/states/{name}/{run_id}.safetensors", data)
                runs[run_id] = {"values": values, "crc": zlib.crc32(data)}
                if cpu_seconds:
                    runs[run_id]["cpu_seconds"] = cpu_seconds[run_id]
            self._files.seal(f"{folder}/markers/{name}", "json", json.dumps(runs).encode())
        except StoreError:
            self._files.delete(f"{folder}/states/{name}", folder=True)
            raise
        return name

    def _read(self, folder: str, tries: int = 3) -> list[Checkpoint]:
        markers = {}
        for file in self._files.sealed(f"{folder}/markers"):
            try:
                if file.path in self._markers:
                    markers[file.path] = self._markers[file.path]
                elif file.whole:
                    runs = json.loads(self._files.read(file.path))
                    markers[file.path] = [
                        Checkpoint(file.parts[0], run_id, **run) for run_id, run in runs.items()
                    ]
            except ValueError:  # damaged: an older one serves
                continue
            except FileNotFoundError:  # replaced since the listing, by one that it may have missed
                if tries:
                    self._markers |= markers
                    return self._read(folder, tries - 1)
        self._markers = markers
        return sorted((each for group in markers.values() for each in group), key=lambda c: (c.step, c.name))

    def latest(self) -> dict[str, Checkpoint]:
        return self._newest(self._read("checkpoints"))

    def members(self, name: str) -> list[Checkpoint]:
        """The runs that were checkpointed together, in their cohort's order, as `latest` last saw them."""
        return [each for group in self._markers.values() for each in group if each.name == name]

    def _newest(self, checkpoints: list[Checkpoint]) -> dict[str, Checkpoint]:
        damaged = set(self._files.names("checkpoints/damaged")) if checkpoints else set()
        return {c.run_id: c for c in checkpoints if f"{c.name}-{c.run_id}" not in damaged}

    def load(self, checkpoint: Checkpoint, folder: str = "checkpoints") -> "RunState | None":
        """None if its file is gone or damaged."""
        try:
            data = self._files.read(f"{folder}/states/{checkpoint.name}/{checkpoint.run_id}.safetensors")
        except FileNotFoundError:
            return None
        return _decode(data, checkpoint.values) if zlib.crc32(data) == checkpoint.crc else None

    def discard(self, checkpoint: Checkpoint) -> None:
        """Set a damaged checkpoint aside, so that it does not outrank the run's next ones, which are less far."""
        self._files.write(f"checkpoints/damaged/{checkpoint.name}-{checkpoint.run_id}", b"")

    def delete(self, name: str) -> None:
        for file in self._files.sealed("checkpoints/markers"):
            if file.parts[0] == name:
                self._files.delete(file.path)
        self._files.delete(f"checkpoints/states/{name}", folder=True)

    def tidy(self, complete: set[str]) -> None:
        """Delete the checkpoints that no run needs, and those that were never committed."""
        committed = self._read("checkpoints")
        needed = {c.name for c in self._newest(committed).values() if c.run_id not in complete}
        names = {checkpoint.name for checkpoint in committed}
        left = {
            n for n in self._files.names("checkpoints/states") if is_stamp(n) and age(n) > _ABANDONED_SECONDS
        }
        for name in (names | left) - needed:
            self.delete(name)

    def keep_last(self, lineage: str, run_id: str, state: "RunState") -> None:
        self.save({run_id: state}, f"lineages/{lineage[:2]}/{lineage}")

    def continuation(self, lineage: str, max_steps: int) -> "RunState | None":
        """The last state of the longest finished run of this lineage that is shorter than `max_steps`."""
        folder = f"lineages/{lineage[:2]}/{lineage}"
        shorter = [checkpoint for checkpoint in self._read(folder) if checkpoint.step < max_steps]
        state = self.load(shorter[-1], folder) if shorter else None
        if state:
            state.ended = None
        return state

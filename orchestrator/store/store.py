"""Opens a store, and keeps its datasets and its list of sweeps."""

import json
import os
from pathlib import Path

import grammar
from orchestrator.errors import InputError
from orchestrator.spec.documents import digest
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.datasets import Datasets
from orchestrator.store.files import Files, stamp
from orchestrator.store.leases import Leases
from orchestrator.store.results import Results

FORMAT = 1
_MARK = "hiersweep-format-"


class Store:
    """Opening one writes nothing."""

    def __init__(self, location: str | Path) -> None:
        self.files = Files(location)
        self.results, self.checkpoints, self.leases = (
            Results(self.files),
            Checkpoints(self.files),
            Leases(self.files),
        )
        formats = [name.removeprefix(_MARK) for name in self.files.names("") if name.startswith(_MARK)]
        self.exists = bool(formats)
        if unknown := [version for version in formats if version != str(FORMAT)]:
            raise InputError(
                f"{self.files.show('')} has store format {unknown[0]}, and this release reads {FORMAT}. "
                "Upgrade hiersweep."
            )
        self.datasets = Datasets(self.files)

    def create(self) -> None:
        if not self.exists:
            self.files.write(f"{_MARK}{FORMAT}", b"")
            self.exists = True

    def require(self) -> "Store":
        if not self.exists:
            raise InputError(
                f"There is no store at {self.files.show('')}. Run a sweep first, or name one with --store."
            )
        return self

    @property
    def mirrors(self) -> Path:
        """The local folder for the databases that mirror this store."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return self.files.folder or cache / "hiersweep" / digest(self.files.show(""))

    def dataset(self, key: str, config: grammar.DataConfig, keep: bool = True) -> grammar.Dataset:
        """The stored dataset. If there is none it is built now, and with `keep` also stored."""
        return self.datasets.get(key, config, keep)

    def note_sweep(self, title: str, run_ids: list[str]) -> None:
        """Remember which runs a sweep asked for, so that `status` can tell what it lacks."""
        content = {"title": title, "runs": run_ids}
        key = digest(content)
        if not any(file.whole and file.parts[0] == key for file in self.files.sealed("sweeps")):
            self.files.seal(f"sweeps/{key}.{stamp()}", "json", json.dumps(content).encode())

    def sweeps(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        paths = [file.path for file in self.files.sealed("sweeps") if file.whole]
        for content in map(json.loads, self.files.each(self.files.read, paths)):
            found.setdefault(content["title"], set()).update(content["runs"])
        return dict(sorted(found.items()))

"""Ended runs: their files, and the record written last that commits them."""

import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from hiersweep.orchestrator.common.console import tell
from hiersweep.orchestrator.common.errors import REPAIR, Damaged, StoreError
from hiersweep.orchestrator.store import bundles
from hiersweep.orchestrator.store.files import NAMES_PER_REQUEST, Files, Sealed, stamp
from hiersweep.orchestrator.store.records import Record, attempt

COMPLETE = ("finished", "diverged", "abandoned")
_SHARDS = 256
_FEW_SHARDS = 4
_MOST_PAGES = 32
"""Pages come one after another, so a longer listing is split by shards, which are listed many at a time."""


@dataclass(frozen=True, slots=True)
class Entry:
    """What a record's name says, without reading it."""

    status: str
    path: str

    @property
    def stamp(self) -> str:
        return self.path.split(".")[1]


def run_folder(run_id: str) -> str:
    """Gives the folder that has a folder of files for each attempt at a run."""
    return f"runs/{run_id[:2]}/{run_id}"


def choose(files: Iterable[Sealed]) -> dict[str, Entry]:
    """Picks for each run its first complete attempt, or else its last failure, or else a cut-off record.

    A killed command may leave two records of one attempt. The shorter comes first, and names no file that is gone.
    """
    chosen: dict[str, Entry] = {}
    for file in files:
        run_id, _, status = file.parts
        earlier = chosen.get(run_id)
        if not earlier or (file.whole and earlier.status not in COMPLETE):
            chosen[run_id] = Entry(status if file.whole else "cut off", file.path)
    return chosen


def by_run(files: Iterable[Sealed]) -> dict[str, list[Sealed]]:
    """Groups records by their run."""
    groups: dict[str, list[Sealed]] = {}
    for file in files:
        groups.setdefault(file.parts[0], []).append(file)
    return groups


class EndedRuns:
    """The runs of a store that have ended, in whatever way."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.damage: dict[str, str] = {}
        """Each damaged record that was met has a note here, by its path."""

    def record_files(self, run_ids: Iterable[str] | None = None) -> list[Sealed]:
        """Lists every record of these runs, or of all runs, whether or not it is the one that counts."""
        if run_ids is None:
            found = self._files.sealed("records")
        else:
            wanted = set(run_ids)
            found = [file for file in self._shards_of(wanted) if file.parts[0] in wanted]
        return [file for file in found if len(file.parts) == 3]

    def _shards_of(self, run_ids: Collection[str]) -> list[Sealed]:
        """Lists the shards that hold these runs. On object storage it lists all, if that takes fewer requests."""
        shards = sorted({f"records/{run_id[:2]}" for run_id in run_ids})
        found: list[Sealed] = []
        if len(shards) > _FEW_SHARDS and not self._files.folder:
            # Ids are spread evenly, so one shard tells the size of the store.
            found = self._files.sealed(shards.pop())
            if len(found) * _SHARDS / NAMES_PER_REQUEST < min(len(shards), _MOST_PAGES):
                return self._files.sealed("records")
        for listing in self._files.each(self._files.sealed, shards):
            found += listing
        return found

    def index(self, run_ids: Iterable[str] | None = None) -> dict[str, Entry]:
        """Gives the entry that counts for each of these runs, or for all runs."""
        return choose(self.record_files(run_ids))

    def complete(self, run_ids: Iterable[str]) -> set[str]:
        return {run_id for run_id, entry in self.index(run_ids).items() if entry.status in COMPLETE}

    def commit(self, record: Record, contents: dict[str, bytes]) -> None:
        """Writes a run's files, and then its record."""
        run_id = record.run_id
        folder = f"{run_folder(run_id)}/{stamp()}"
        try:
            for name, data in contents.items():
                self._files.write(f"{folder}/{name}", data)
        except StoreError:
            self._files.delete(folder, folder=True)
            raise
        checks = {name: [len(data), zlib.crc32(data)] for name, data in contents.items()}
        data = replace(record, folder=folder, files=checks).encode()
        self._seal(f"records/{run_id[:2]}/{run_id}.{stamp()}.{record.status}", data)

    def _seal(self, stem: str, data: bytes) -> str:
        # A record has its checksum inside, since its name must stay when its files change.
        return self._files.seal(stem, "json", data, checksum=False)

    def rewrite(self, record: Record, listed: Collection[Sealed]) -> None:
        """Commits an attempt again, in place of the records that it has among the `listed` ones."""
        taken = {file.path for file in listed}
        padding = 0
        data = record.encode()
        # A record is never written over, since a kill would then leave none at all.
        while f"{record.attempt}.{len(data)}.json" in taken:
            padding += 1
            data = record.encode(padding)
        self.remove_twins(self._seal(record.attempt, data), listed)

    def remove_twins(self, path: str, listed: Collection[Sealed]) -> None:
        """Removes the other records of this record's attempt, of those that are `listed`."""
        for file in listed:
            if file.path != path and attempt(file.path) == attempt(path):
                self._files.remove(file.path)

    def sound(self, listed: Iterable[Sealed]) -> list[Record]:
        """Reads these records, and leaves out the damaged ones without a note."""
        found = []
        for file in listed:
            with suppress(Damaged):
                found.append(self.read(file.path))
        return found

    def damaged_files(self, record: Record) -> list[str]:
        """Reads all the files of a run, and names those that are missing, cut off or changed."""
        return [name for name in record.files if not self._is_sound(record, name)]

    def _is_sound(self, record: Record, name: str) -> bool:
        try:
            self.content(record, name)
        except Damaged:
            return False
        return True

    def read(self, path: str) -> Record:
        """Reads one record, or raises Damaged."""
        return self._read(path)[0]

    def _read(self, path: str) -> tuple[Record, bytes]:
        try:
            data = self._files.unseal(path)
            return Record.decode(data, path), data
        except (ValueError, FileNotFoundError, Damaged):
            raise Damaged(
                f"{self._files.show(path)} is damaged, so that run counts as missing. {REPAIR}"
            ) from None

    def record(self, entry: Entry) -> Record:
        return self.read(entry.path)

    def _read_or_note(self, path: str) -> tuple[Record, bytes] | None:
        try:
            return self._read(path)
        except Damaged as error:
            tell([self.damage.setdefault(path, str(error))])
            return None

    def records(self, run_ids: Iterable[str] | None = None) -> dict[str, Record]:
        """Reads the records that count for these runs, or for all. A damaged one is left out, with a note."""
        paths = {run: entry.path for run, entry in self.index(run_ids).items() if entry.status != "cut off"}
        bundled = not self._files.folder and len(paths) >= bundles.WORTHWHILE
        found: dict[str, Record] = {}
        if bundled:
            for path, copy in bundles.read(self._files, set(paths.values())).items():
                with suppress(ValueError):  # the record itself may be sound
                    found[path] = Record.decode(copy, path)
        unread = [path for path in paths.values() if path not in found]
        contents = {}
        for record, data in filter(None, self._files.each(self._read_or_note, unread)):
            found[record.path] = record
            contents[record.path] = data
        if bundled and len(contents) >= bundles.WORTHWHILE:
            bundles.write(self._files, contents)
        return {run_id: found[path] for run_id, path in paths.items() if path in found}

    def newer(self, run_ids: Iterable[str], before: Mapping[str, Entry]) -> dict[str, Record]:
        """Reads the records that have come since that index was made."""
        return self.records([run for run, entry in self.index(run_ids).items() if entry != before.get(run)])

    def remove(self, run_ids: Iterable[str]) -> None:
        """Deletes these runs' records, and then their files."""
        wanted = set(run_ids)
        files = self.record_files(wanted)
        counting = {entry.path for entry in choose(files).values()}
        # The record that counts goes last, so that no other takes its place.
        self._files.each(self._files.remove, {file.path for file in files} - counting)
        self._files.each(self._files.remove, counting)
        self._files.each(lambda run: self._files.delete(run_folder(run), folder=True), wanted)

    def content(self, record: Record, name: str) -> bytes | None:
        """Reads one of a run's files. It gives None if the run has none of that name, and may raise Damaged."""
        if name in (record.lost or ()):
            raise Damaged(
                f"Run {record.run_id} has lost its {name}. Restore it with `hiersweep store copy`, or have the run "
                f"trained again after `hiersweep store delete {record.run_id}`."
            )
        if name not in record.files:
            return None
        path = f"{record.folder}/{name}"
        with suppress(FileNotFoundError):
            data = self._files.read(path)
            if [len(data), zlib.crc32(data)] == record.files[name]:
                return data
        raise Damaged(f"{self._files.show(path)} is missing, cut off or changed. {REPAIR}")

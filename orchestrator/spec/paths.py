"""Resolves the paths that sweep files and flags name, also on a cluster that was sent copies of the files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Located = dict[tuple[Path, str], Path]
"""What a path, as written, means in a folder."""

_redirected: Located = {}
_recordings: list[Located] = []


def locate(folder: Path, written: str) -> Path:
    key = folder.resolve(), written
    path = _redirected.get(key) or (folder / Path(written).expanduser()).resolve()
    for found in _recordings:
        found[key] = path
    return path


@contextmanager
def recording() -> Iterator[Located]:
    """Collects every path that is located meanwhile."""
    _recordings.append({})
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def redirect(located: Mapping[tuple[Path, str], Path]) -> None:
    _redirected.update(located)

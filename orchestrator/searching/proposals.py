"""Keeps each proposed point in the store, before it is trained.

Later commands take it from there. So a new release of Optuna, or a failed run that has since succeeded, cannot send
a resumed search down another path.
"""

import json
from collections.abc import Sequence

from hiersweep.orchestrator.common.console import tell
from hiersweep.orchestrator.common.errors import Damaged, InputError
from hiersweep.orchestrator.searching.candidates import Candidate
from hiersweep.orchestrator.searching.points import Planner
from hiersweep.orchestrator.searching.sampling import Sampler
from hiersweep.orchestrator.searching.space import Point
from hiersweep.orchestrator.store.files import stamp
from hiersweep.orchestrator.store.store import Store


class Proposals:
    """The points of one search, from the store or else from the sampler."""

    def __init__(self, planner: Planner, store: Store) -> None:
        self._planner = planner
        self._store = store
        self._sampler = Sampler(planner.search, self._is_new)
        self._seen: set[tuple[str, ...]] = set()
        self._folder = f"searches/{planner.search.key}"
        self._noted: dict[str, list[str]] = {}
        """The files of each candidate's point, by its number, earliest first."""
        for file in store.files.sealed(self._folder):
            if file.whole:
                self._noted.setdefault(file.parts[0], []).append(file.path)

    def propose(self, candidates: Sequence[Candidate]) -> Point | None:
        """Gives the point that follows these candidates, or None when no new one is left."""
        number = len(candidates)
        point = self._noted_point(number)
        if point is None:
            point = self._sampler.propose(candidates)
            if point is None:
                return None
            self._store.create()
            self._store.files.seal(f"{self._folder}/{number}.{stamp()}", "json", json.dumps(point).encode())
        self._seen.add(self._planner.identity(point))
        return {name: point[name] for name in self._planner.search.varied if name in point}

    def _noted_point(self, number: int) -> Point | None:
        """Gives the point that an earlier command noted. A damaged one is proposed again, and noted anew."""
        for path in self._noted.get(str(number), ()):
            try:
                point = json.loads(self._store.files.unseal(path))
            except (Damaged, FileNotFoundError) as error:
                tell([str(error)])
                continue
            return point if self._is_new(point) else None
        return None

    def _is_new(self, point: Point) -> bool:
        try:
            return self._planner.identity(point) not in self._seen
        except InputError:  # such as attention with a tree
            return False

"""Successive halving: which candidate gets seeds next.

It is the asynchronous kind of Li et al. (2020), with one change. Results are taken in the order in which their seeds
were granted, and not as they arrive. So timing decides nothing, and a search that resumes makes the same choices.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hiersweep.orchestrator.searching.candidates import COMPLETE, PRUNED, Candidate, ranked
from hiersweep.orchestrator.searching.definition import Search
from hiersweep.orchestrator.searching.halves import Score
from hiersweep.orchestrator.searching.space import Point

Propose = Callable[[Sequence[Candidate]], Point | None]
"""A function that gives a new point after these candidates, or None when there is none left."""


class Grant(NamedTuple):
    """The seeds that a candidate gets in one round."""

    candidate: Candidate
    seeds: range


class Halving:
    """Keeps a batch of grants in training. Each one that ends makes room for a promotion or for a new candidate."""

    def __init__(self, search: Search, propose: Propose) -> None:
        self._search = search
        self._rounds = search.rounds
        self._propose = propose
        self.candidates: list[Candidate] = []
        self.pending: deque[Grant] = deque()
        """The grants whose results are awaited, the oldest first. The search has ended when there is none."""
        self.exhausted = False
        """Whether the spaces ran out of new points before the budget did."""
        self._fill()

    def record(self, scores: Sequence[Score]) -> None:
        """Takes the scores of the oldest grant."""
        self.pending.popleft().candidate.add_round(scores, self._search)
        self._fill()

    def likely(self) -> list[Grant]:
        """Gives the grants that may come next: those of the best waiting candidates, and then of the pending."""
        pending = self._pending_numbers()
        waiting = [each for each in self.candidates if each.state == PRUNED and each.number not in pending]
        best = ranked(((each, each.standing) for each in waiting), self._search)[: self._search.batch]
        grants = [self._grant(each) for each in best]
        for candidate, _ in self.pending:
            later = self._rounds[len(candidate.standings) + 1 :]
            grants += [Grant(candidate, seeds) for seeds in later[:1]]
        return grants

    def _pending_numbers(self) -> set[int]:
        return {grant.candidate.number for grant in self.pending}

    def _grant(self, candidate: Candidate) -> Grant:
        return Grant(candidate, self._rounds[len(candidate.standings)])

    def _fill(self) -> None:
        while len(self.pending) < self._search.batch:
            candidate = self._promoted() or self._newcomer() or self._promoted(closing=True)
            if not candidate:
                return
            self.pending.append(self._grant(candidate))

    def _newcomer(self) -> Candidate | None:
        if self.exhausted or len(self.candidates) == self._search.budget:
            return None
        point = self._propose(self.candidates)
        if point is None:
            self.exhausted = True
            return None
        self.candidates.append(Candidate(len(self.candidates), point))
        return self.candidates[-1]

    def _promoted(self, closing: bool = False) -> Candidate | None:
        """Finds a candidate that ranks in the best `keep` share of the round that it has just ended.

        When the search is `closing`, a round that has no more results to come also lets enough go on to be finalists.
        """
        search = self._search
        pending = self._pending_numbers()
        for ended in range(len(self._rounds) - 1, 0, -1):
            field = [
                (each, each.standings[ended - 1]) for each in self.candidates if len(each.standings) >= ended
            ]
            places = math.floor(round(search.keep * len(field), 9))
            if closing and self._is_short_of_finalists(ended):
                places = len(field)
            for candidate in ranked(field, search)[:places]:
                if len(candidate.standings) == ended and candidate.number not in pending:
                    return candidate
        return None

    def _is_short_of_finalists(self, ended: int) -> bool:
        """Says whether this round is over, and too few candidates that went on from it still meet the constraint."""
        if any(len(grant.candidate.standings) < ended for grant in self.pending):
            return False
        pending = self._pending_numbers()
        gone_on = [each for each in self.candidates if len(each.standings) > ended or each.number in pending]
        return sum(each.state in (COMPLETE, PRUNED) for each in gone_on) < self._search.finalists

"""Runs a search: successive halving, and then the confirmation.

Every command goes through it from the first candidate. What the store holds costs no training, which is all there
is to resuming and extending.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from hiersweep.orchestrator.analysis.words import Worked
from hiersweep.orchestrator.common.console import count, say
from hiersweep.orchestrator.config.plans import Plan
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.driver import Driver
from hiersweep.orchestrator.execution.feed import HaveEnded
from hiersweep.orchestrator.results.scores import headline_of
from hiersweep.orchestrator.results.worked_example import worked_example
from hiersweep.orchestrator.searching.candidates import COMPLETE, DID_NOT_LEARN, Candidate, leaders
from hiersweep.orchestrator.searching.confirmation import TAUGHT, Confirmation
from hiersweep.orchestrator.searching.halves import Half, Scorer
from hiersweep.orchestrator.searching.halving import Grant, Halving
from hiersweep.orchestrator.searching.points import Planner
from hiersweep.orchestrator.searching.proposals import Proposals
from hiersweep.orchestrator.searching.study import StudyMirror

_SECONDS_BETWEEN_NEWS = 60.0


@dataclass
class Findings:
    """What a search has found so far, and the counts of its runs."""

    planner: Planner
    study: StudyMirror
    candidates: list[Candidate] = field(default_factory=list)
    confirmations: list[Confirmation] = field(default_factory=list)
    """They stand in the order in which the search ranked them. The first is the headline, whatever the others score."""
    trained: int = 0
    reused: int = 0
    failed: int = 0
    exhausted: bool = False
    interrupted: bool = False
    worked: dict[str, Worked] = field(default_factory=dict)
    """A sentence for each task, in the form of the headline candidate."""


class _Loop:
    """The `RunChooser` of a search."""

    def __init__(self, planner: Planner, driver: Driver) -> None:
        self._planner = planner
        self._search = planner.search
        self._store = driver.store
        self._mirror = driver.mirror
        self._halving = Halving(self._search, Proposals(planner, self._store).propose)
        self._scorers = {half: Scorer(self._store, half, self._search) for half in Half}
        self._granted: dict[tuple[int, range], list[Run]] = {}
        self._conditions: dict[str, Candidate] = {}
        self._news_due = 0.0
        self.found = Findings(planner, StudyMirror(self._search, self._store))

    def plan(self, runs: list[Run]) -> Plan:
        return self._planner.plan(runs)

    def advance(self, have_ended: HaveEnded) -> list[Run]:
        pending = self._halving.pending
        progressed = False
        while pending and have_ended(self._runs(pending[0])):
            self._halving.record(self._scorers[Half.SEARCH].scores(self._runs(pending[0])))
            progressed = True
        if progressed:
            self.found.candidates = [each for each in self._halving.candidates if each.standings]
            self.found.exhausted = self._halving.exhausted
        if progressed and (not pending or time.monotonic() >= self._news_due):
            self._tell_news()
        if pending:
            return [run for grant in pending for run in self._runs(grant)]
        if progressed:
            self._choose_finalists()
        return [run for each in self.found.confirmations for run in self._confirm(each, have_ended)]

    def ahead(self) -> list[Run]:
        if self._halving.pending:
            return [run for grant in self._halving.likely() for run in self._runs(grant)]
        # A verdict is seldom more than twice as many seeds away, and the finalists take turns.
        later = [
            self._fresh_runs(each, each.unused_seeds[: each.seeds + 2 * len(each.next_seeds)])
            for each in self.found.confirmations
            if each.next_seeds
        ]
        return [run for turn in zip_longest(*later) for run in turn if run]

    def _runs(self, grant: Grant) -> list[Run]:
        """Gives a grant's runs. They may be abandoned, unless the store already has them whole."""
        candidate, seeds = grant
        if (candidate.number, seeds) not in self._granted:
            stoppable = self._planner.stoppable_runs(candidate.point, seeds)
            whole = self._planner.runs(candidate.point, seeds)
            stored = self._store.results.complete(run.id for run in (*stoppable, *whole))
            runs = [
                other if other.id in stored and run.id not in stored else run
                for run, other in zip(stoppable, whole, strict=True)
            ]
            for run in runs:
                self._scorers[Half.SEARCH].check_metric(run)
            self._conditions |= {run.condition: candidate for run in (*stoppable, *whole)}
            self._granted[candidate.number, seeds] = runs
        return self._granted[candidate.number, seeds]

    def _fresh_runs(self, confirmation: Confirmation, seeds: Sequence[int]) -> list[Run]:
        return [run for seed in seeds for run in self._planner.runs(confirmation.candidate.point, [seed])]

    def _choose_finalists(self) -> None:
        search = self._search
        chosen = leaders(self.found.candidates, search)[: search.finalists]
        self.found.confirmations = [Confirmation(search, candidate) for candidate in chosen]
        if chosen:
            say(
                f"Confirming {count(len(chosen), 'candidate')} on up to {count(search.fresh_seeds, 'fresh seed')}."
            )

    def _confirm(self, confirmation: Confirmation, have_ended: HaveEnded) -> list[Run]:
        """Scores a finalist's fresh runs on the held-out half, and gives those that it still waits for."""
        while confirmation.next_seeds:
            runs = self._fresh_runs(confirmation, confirmation.next_seeds)
            if not have_ended(runs):
                return runs
            confirmation.scores += self._scorers[Half.HELD_OUT].scores(runs)
        return []

    def _tell_news(self) -> None:
        self._news_due = time.monotonic() + _SECONDS_BETWEEN_NEWS
        self.update_mirrors()
        candidates = self.found.candidates
        text = f"Tried {len(candidates):,} of {count(self._search.budget, 'candidate')}."
        best = leaders(candidates, self._search)
        if best and best[0].standing:
            text += f" Best so far: candidate {best[0].number}, {best[0].standing.worst:.3f} (not confirmed)."
        say(text)

    def update_mirrors(self) -> None:
        """Updates Optuna's study, and has MLflow rank last the candidates that were rejected, with the reason."""
        self.found.study.sync(self.found.candidates)
        if not self._mirror:
            return
        reasons: dict[int, str | None] = {}
        for candidate in self.found.candidates:
            if candidate.state != COMPLETE:
                reasons[candidate.number] = candidate.state
            else:
                reasons[candidate.number] = TAUGHT if candidate.taught else None
        for confirmation in self.found.confirmations:
            if not confirmation.next_seeds and confirmation.verdict == DID_NOT_LEARN:
                reasons[confirmation.candidate.number] = DID_NOT_LEARN
        self._mirror.judge(
            {key: reasons[each.number] for key, each in self._conditions.items() if each.number in reasons}
        )

    def find_worked_examples(self) -> None:
        found = self.found
        shown = found.confirmations[0].candidate if found.confirmations else found.candidates[0]
        for run in self._planner.runs(shown.point, [0]):
            task = run.settings["task"]
            example = worked_example(self._store, run, headline_of(run.data.form, run.data.task_named(task)))
            if example:
                found.worked[task] = example


def run_search(planner: Planner, driver: Driver) -> Findings:
    loop = _Loop(planner, driver)
    outcome = driver.train_from(loop)
    loop.update_mirrors()
    found = loop.found
    found.trained = outcome.trained
    found.reused = outcome.reused
    found.failed = outcome.failed
    found.interrupted = outcome.interrupted
    if not found.interrupted:
        loop.find_worked_examples()
    return found

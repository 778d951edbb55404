"""Trains one job's cohort: claims its runs, resumes them, checkpoints, and stores each as it ends."""

import gc
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import torch
from threadpoolctl import ThreadpoolController

import grammar
from models.backends import backend
from models.engine import vector_bits
from models.state import RunState
from models.trainer import Cohort
from orchestrator.errors import StoreError
from orchestrator.execution import finishing
from orchestrator.execution.accounting import CpuAccount
from orchestrator.execution.failures import record_failure
from orchestrator.execution.jobs import Job
from orchestrator.execution.packing import even_parts, run_cost
from orchestrator.execution.provenance import processor, provenance
from orchestrator.scoring import run_of
from orchestrator.spec.extensions import activate
from orchestrator.spec.runs import Run
from orchestrator.store.leases import Lease
from orchestrator.store.store import Store

_THREAD_POOLS = ThreadpoolController()
_SLICE_SECONDS = 0.5
_FIRST_CHECKPOINT_SECONDS = 10.0

_open = lru_cache(maxsize=1)(Store)  # a reused worker keeps its last dataset


def _ray_node() -> str | None:
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().get_node_id() if ray and ray.is_initialized() else None


class _Stopped(Exception):
    pass


class Worker:
    def __init__(self, job: Job, stop: Callable[[], bool] | None = None) -> None:
        self.job, self.store = job, _open(job.store)
        self.device = torch.device("cuda" if job.gpu and torch.cuda.is_available() else "cpu")
        self._lease = Lease(job.session, dict.fromkeys((run.id for run in job.runs), 0))
        self._asked_to_stop, self._stopping, self._over = stop, threading.Event(), threading.Event()
        self._gpu = self.device.type == "cuda"
        if job.gpu and not self._gpu:
            self._note(f"torch cannot use the GPUs of {self._lease.host}, so that node trains on its cores.")

    def work(self) -> None:
        """Errors of training are recorded as failed runs. Only a StoreError is raised."""
        store = self.store
        if store.leases.stop_requested(self.job.session):
            return
        store.leases.renew(self._lease)
        heart = threading.Thread(target=self._beat, daemon=True)
        try:
            taken = store.leases.held_by_others(self.job.session, before=self._lease.name)
            runs = self._missing([run for run in self.job.runs if run.id not in taken])
            self._lease = replace(self._lease, steps=dict.fromkeys((run.id for run in runs), 0))
            heart.start()
            if runs:
                self._prepare_and_train(runs)
        except _Stopped:
            pass
        finally:
            self._over.set()
            if heart.is_alive():
                heart.join()
            store.leases.release(self._lease)

    def _missing(self, runs: Sequence[Run]) -> list[Run]:
        complete = self.store.results.complete(run.id for run in runs)
        return [run for run in runs if run.id not in complete]

    def _beat(self) -> None:
        while not self._over.wait(1.0 if self.store.files.folder else 4.0):
            try:
                self.store.leases.renew(self._lease)
                if self.store.leases.stop_requested(self.job.session):
                    self._stopping.set()
            except StoreError:  # the next checkpoint reports it, if it lasts
                continue

    def _tick(self) -> None:
        if self._stopping.is_set() or (self._asked_to_stop and self._asked_to_stop()):
            raise _Stopped

    def _note(self, text: str) -> None:
        if text not in self._lease.notes:
            self._lease = replace(self._lease, notes=[*self._lease.notes, text])

    def _prepare_and_train(self, runs: list[Run]) -> None:
        try:
            activate(self.job.extensions)
            dataset = self.store.dataset(runs[0].data_key, runs[0].data)
            most = len(runs)
            if self._gpu and not self.job.options.cohort:
                torch.cuda.empty_cache()
                free, total = torch.cuda.mem_get_info()
                most = run_cost(runs[0]).cohort_size(
                    int(0.8 * min(free, total * self.job.options.gpu_fraction)), gpu=True
                )
        except StoreError:
            raise
        except Exception:
            for run in runs:
                record_failure(self.store, run, traceback.format_exc())
            return
        for part in even_parts(runs, -(-len(runs) // most)):
            self._train_or_split(part, dataset)

    def _train_or_split(self, runs: list[Run], dataset: grammar.Dataset) -> None:
        """A cohort that fails, for want of memory or otherwise, goes on in halves, so that one run stops no other."""
        try:
            self._train(runs, dataset)
            return
        except (StoreError, _Stopped):
            raise
        except Exception as error:
            trace, kind = traceback.format_exc(), type(error).__name__
        gc.collect()
        if len(runs) == 1:
            record_failure(self.store, runs[0], trace)
            return
        self._note(f"A cohort met {kind} and goes on in halves.")
        for half in even_parts(runs, 2):
            if left := self._missing(half):
                self._train_or_split(left, dataset)

    def _with_companions(self, runs: list[Run]) -> list[Run]:
        """Adds the stored runs that ended together with some of these, whose worker was lost while storing them.

        They are scored in one stack, and a stack without the others might round differently.
        """
        latest, own = self.store.checkpoints.latest(), {run.id: run for run in runs}
        names = {latest[run].name if run in latest else None for run in own}
        if None in names or len(names) > 1 or not any(latest[run].values["ended"] for run in own):
            return runs
        cohort = self.store.checkpoints.members(latest[runs[0].id].name)
        stored = self.store.results.records(
            c.run_id for c in cohort if c.values["ended"] and c.run_id not in own
        )
        known = {
            run: run_of(record) for run, record in stored.items() if record["status"] == "finished"
        } | own
        whole = [known[c.run_id] for c in cohort if c.run_id in known]
        return whole if len(whole) == len(known) else runs

    def _resume(self, runs: list[Run]) -> list[RunState]:
        checkpoints, states = self.store.checkpoints, []
        latest = checkpoints.latest()
        for run in runs:
            state = None
            while run.id in latest and not (state := checkpoints.load(latest[run.id])):
                self._note(
                    f"A checkpoint of run {run.id} is cut off or damaged, so that run goes back further."
                )
                checkpoints.discard(latest[run.id])
                latest = checkpoints.latest()
            if not state and run.lineage:
                state = checkpoints.continuation(run.lineage, run.settings["max_steps"])
            states.append(state or RunState())
        return states

    def _train(self, runs: list[Run], dataset: grammar.Dataset) -> None:
        wanted = {run.id for run in runs}
        if len(runs) == len(self._lease.steps):  # not a part that was cut off to save memory
            runs = self._with_companions(runs)
        first, options = runs[0], self.job.options
        torch.set_num_threads(1)
        _THREAD_POOLS.limit(limits=1)  # numpy's BLAS too: more threads would round differently
        torch.backends.cuda.matmul.allow_tf32 = first.settings["tf32"]
        architecture, states = finishing.architecture_for(first, dataset), self._resume(runs)
        trained_by = backend(architecture, self.device.type)
        account = CpuAccount(runs, self.store.checkpoints.latest(), padded=trained_by == "torch")
        probe = (
            finishing.generalization_probe(dataset, architecture, self.device)
            if first.settings["track_generalization"]
            else None
        )
        train, dev = (finishing.examples(dataset.splits[name]) for name in ("train", "dev"))
        cohort = Cohort(
            architecture, first.protocol, [run.config for run in runs], train, dev, self.device, states, probe
        )
        device = torch.cuda.get_device_name() if self._gpu else processor()
        packing = {"runs": [run.id for run in runs], "started_at_steps": [state.step for state in states]}
        unstored, saved = dict(enumerate(runs)), None

        def checkpoint() -> None:
            nonlocal saved
            cohort.sync()
            earlier = saved
            saved = self.store.checkpoints.save(
                {run.id: states[i] for i, run in unstored.items()}, cpu_seconds=account.seconds
            )
            if earlier:
                self.store.checkpoints.delete(earlier)

        began = time.monotonic()
        due = began + min(options.checkpoint_seconds, _FIRST_CHECKPOINT_SECONDS)
        try:
            while unstored:
                self._tick()
                ended = [i for i in unstored if states[i].ended]
                if not ended:
                    with account.charging(states):
                        ended = cohort.advance(_SLICE_SECONDS, self._tick)
                self._lease = replace(
                    self._lease,
                    steps=self._lease.steps | {run.id: states[i].step for i, run in unstored.items()},
                )
                if cohort.stepper and cohort.stepper.graphed and cohort.stepper.graphed.failure:
                    self._note(
                        f"CUDA graph capture failed, so training runs eagerly: {cohort.stepper.graphed.failure}"
                    )
                # Checkpointing before a run leaves lets a restart rebuild the very cohort that went on.
                if time.monotonic() >= due or (ended and len(unstored) > 1):
                    checkpoint()
                    due = time.monotonic() + min(
                        options.checkpoint_seconds, max(time.monotonic() - began, 1.0)
                    )
                if ended:
                    facts = provenance(
                        device=device,
                        gpu=os.environ.get("CUDA_VISIBLE_DEVICES") if self.job.gpu else None,
                        products=trained_by,
                        vector_bits=vector_bits() if trained_by == "native" else None,
                        node=_ray_node(),
                        packing=packing,
                        seconds=time.monotonic() - began,
                        notes=self._lease.notes,
                    )
                    leaving = [(runs[i], states[i]) for i in ended]
                    each = {run.id: facts | {"cpu_seconds": account.seconds[run.id]} for run, _ in leaving}
                    finishing.finish(
                        self.store, leaving, dataset, self.device, each, options.weights, self._tick, wanted
                    )
                    for i in ended:
                        del unstored[i]
                        states[i].weights = states[i].best_weights = states[i].mean = states[i].square = {}
        except _Stopped:
            if any(state.step for state in states):
                checkpoint()
            raise
        if saved:
            self.store.checkpoints.delete(saved)

"""A Ray cluster that is already running."""

import socket
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from orchestrator.console import count, say
from orchestrator.errors import InputError
from orchestrator.execution.backends import Round
from orchestrator.execution.capacity import Capacity
from orchestrator.execution.fitness import code_digest, objection
from orchestrator.execution.jobs import Job
from orchestrator.execution.nodes import HEAD, Nodes, Resources, declared_workers, room
from orchestrator.execution.options import Options
from orchestrator.execution.tuning import TuneBackend, import_ray
from orchestrator.store.store import Store

_TOKEN = (
    "Put the cluster's token, which is in ~/.ray/auth_token on its head, in the same file here or in "
    "RAY_AUTH_TOKEN."
)


def _launch_configuration() -> dict[str, Any]:
    """Runs on the head, where `ray up` leaves this file. Ray has no call that tells the node types."""
    path = Path("~/ray_bootstrap_config.yaml").expanduser()
    config = YAML(typ="safe").load(path) if path.exists() else None
    wanted = ("max_workers", "head_node_type", "available_node_types")
    return {key: value for key, value in (config or {}).items() if key in wanted}


class RayCluster(TuneBackend):
    def __init__(self, options: Options, store: Store, session: str, stop: threading.Event) -> None:
        super().__init__(options)
        self._store, self._session, self._stop = store, session, stop
        self._declared: list[Resources] = []
        self._last = Capacity(1, options.device == "cuda")
        self._starved = False

    def start(self) -> None:
        if self._store.files.folder and "working_dir_files" in self._store.files.folder.parts:
            raise InputError(
                f"--store {self._store.files.location}: this is inside the job's working directory, which Ray "
                "deletes. Give an absolute path on a shared disk, or an s3:// or gs:// URI."
            )
        self._connect()
        heads = [node for node in self._live() if HEAD in node["Resources"]]
        self._declared = declared_workers(next(iter(self._ask(heads, _launch_configuration)), {}))
        live = self._live()
        nodes = Nodes([node["Resources"] for node in live], self._declared)
        capacity = nodes.capacity(self.options)
        if not capacity.slots and not nodes.awaited:
            raise InputError(
                "--device cuda: no node of the cluster has a GPU and a core, nor has any node type that it may "
                "start. Add such a node, declare `resources` for its type, or use --device cpu."
                if capacity.gpu
                else "No node of the cluster has a core to train on, nor has any node type that it may start. "
                "Add a worker, or declare `resources` for its type."
            )
        able = [node for node in live if room(node["Resources"], self.options, capacity.gpu).slots]
        self._store.leases.greet(self._session)
        facts = self._store.files.location, self._session, code_digest(), self.options.device
        if problem := next(filter(None, self._ask(able, objection, *facts)), None):
            raise InputError(problem)
        if capacity.slots:
            kind = "GPUs" if capacity.gpu else "cores"
            say(
                f"Cluster: {count(len(live), 'node')} now, up to {count(capacity.slots, 'cohort')} at a time on {kind}."
            )

    def _connect(self) -> None:
        address = self.options.cluster or ""
        given = f"--address {address}" if self.options.address else f"RAY_ADDRESS={address}"
        alone = "`--address local` trains on this machine alone."
        if "://" in address:
            raise InputError(
                f"{given}: a sweep runs on one of the cluster's nodes, not through a URL. Send it there with "
                f"`ray job submit -- hiersweep sweep ...`. {alone}"
            )
        ray = self._ray = import_ray()
        try:
            found = ray._private.services.canonicalize_bootstrap_address(address)
            host, _, port = found.rpartition(":")
            socket.create_connection(
                (host.strip("[]"), int(port)), timeout=10
            ).close()  # Ray would try for minutes
        except (OSError, ValueError, OverflowError):
            raise InputError(
                f"{given}: no Ray cluster answers there. Give auto on one of its nodes, or its head's HOST:PORT. "
                f"{alone}"
            ) from None
        try:
            ray.init(address=found, log_to_driver=False, configure_logging=False)
        except ray.exceptions.AuthenticationError:
            raise InputError(
                f"{given}: the cluster's token is missing here, or is another. {_TOKEN}"
            ) from None
        except (OSError, RuntimeError) as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(
                f"{given}: cannot join the cluster ({cause}). Run the command on one of its nodes, with the same "
                "Ray and Python, or send it there with `ray job submit`."
            ) from None

    def _live(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def _ask(self, nodes: list[dict[str, Any]], function: Any, *arguments: Any) -> list[Any]:
        """Call a function on each node. One that is lost meanwhile gives no answer."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray, answers = self._ray, []
        task = ray.remote(num_cpus=0, max_retries=0)(function)
        asked = {
            task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(*arguments): node["NodeManagerHostname"]
            for node in nodes
        }
        while asked and not self._stop.is_set():
            for ready in ray.wait(list(asked), timeout=0.2)[0]:
                host = asked.pop(ready)
                try:
                    answers.append(ray.get(ready))
                except ray.exceptions.RayTaskError as error:
                    raise InputError(
                        f"Node {host} cannot run hiersweep ({str(error).strip().splitlines()[-1]}). Install it "
                        "in the Python that runs Ray there."
                    ) from None
                except ray.exceptions.RayError:
                    continue
        return answers

    def capacity(self) -> Capacity:
        live = [node["Resources"] for node in self._live()]
        capacity = Nodes(live, self._declared).capacity(self.options)
        if capacity.slots:  # without any, trials wait for a node to come back
            self._last = capacity
        starved = not any(room(node, self.options, self._last.gpu).slots for node in live)
        if starved and not self._starved:
            say(
                f"Waiting for a node with a {'GPU' if self._last.gpu else 'core'}. `ray status` shows what is coming."
            )
        self._starved = starved
        return self._last

    def run(self, jobs: Sequence[Job], stop: threading.Event) -> Round:
        return super().run([replace(job, code=code_digest()) for job in jobs], stop)

    def close(self) -> None:
        super().close()
        self._store.leases.part(self._session)

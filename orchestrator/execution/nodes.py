"""What a cluster offers: the nodes that it has, and those that its autoscaler may add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.execution.capacity import Capacity, cpu_capacity
from orchestrator.execution.options import Options

HEAD = "node:__internal_head__"
Resources = Mapping[str, float]


def declared_workers(config: Mapping[str, Any]) -> list[Resources]:
    """Each worker that a `ray up` configuration allows. Empty resources: known only once the node is up."""
    most, workers = config.get("max_workers", 0), []
    for name, kind in config.get("available_node_types", {}).items():
        allowed = kind.get("max_workers", 0 if name == config.get("head_node_type") else most)
        workers += [kind.get("resources") or {}] * min(allowed, most)
    workers.sort(key=lambda node: (-node.get("GPU", 0), -node.get("CPU", 0)))
    return workers[:most]


def room(node: Resources, options: Options, gpu: bool) -> Capacity:
    """Every cohort takes a core, and on a GPU its share of one GPU too."""
    cores = int(node.get("CPU", 0))
    if gpu:
        return Capacity(min(cores, int(node.get("GPU", 0)) * int(1 / options.gpu_fraction)), gpu=True)
    return cpu_capacity(cores, node.get("memory", 2**31 * cores)) if cores else Capacity(0)


@dataclass(frozen=True)
class Nodes:
    live: Sequence[Resources]
    declared: Sequence[Resources] = ()

    @property
    def awaited(self) -> bool:
        """Whether machines are still to join whose resources nobody has declared."""
        return not all(self.declared) and len(self.declared) > sum(HEAD not in node for node in self.live)

    def capacity(self, options: Options) -> Capacity:
        """Of the cluster at its largest, so that pending trials make it grow. It may have no slots."""
        gpu = options.device == "cuda" or (
            options.device == "auto"
            and any(room(node, options, True).slots for node in (*self.live, *self.declared))
        )
        grown = [*(node for node in self.live if HEAD in node), *self.declared]
        rooms = [[room(node, options, gpu) for node in nodes] for nodes in (self.live, grown)]
        slots = max(sum(each.slots for each in group) for group in rooms)
        memory = min(
            (each.memory for group in rooms for each in group if each.slots), default=Capacity.memory
        )
        return Capacity(min(slots, options.workers or slots), gpu, memory)

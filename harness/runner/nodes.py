"""The nodes and devices that workers run on. cluster/allocation.py has the same for a job."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Protocol, cast

from harness.backends import backend_of
from harness.results.records import StackRole
from harness.runner.forking import ForkServers
from harness.runner.interleaving import PairResult, PairSpec, interleave
from harness.runner.journal import Journal
from harness.runner.ranks import RankLayout, RankSlot
from harness.runner.worker import LocalWorker, Worker, WorkerContext, WorkerSpec, server_spec
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack
from harness.stack.probing import Probe, device_fault, probe
from harness.util.errors import StackError

NODE_VARIABLE = "HARNESS_NODE"
"""On a cluster this is part of each mask, so that a mask names one device of the whole run."""
MAX_ON_A_DEVICE = 26
"""The most workers that share one GPU, as in JAX's own CI on an H100."""


def device_masks(stack: Fingerprint, env: Mapping[str, str], jobs: int) -> list[dict[str, str]]:
    """The variables of each worker that may run at once: one to a GPU, and at most `jobs`."""
    return backend_of(stack).masks(len(stack.devices), env, jobs)


class NodeLostError(Exception):
    """A node has stopped answering. Any call to it, or to one of its workers, may raise this."""

    def __init__(self, node: "Node", why: str) -> None:
        super().__init__(why)
        self.node = node


class Node(Protocol):
    def start(self, spec: WorkerSpec) -> Worker: ...

    def expect(self, specs: Sequence[WorkerSpec]) -> None:
        """Do in the background what makes these workers start sooner."""

    def check(self, context: WorkerContext, mask: Mapping[str, str]) -> Future[str]:
        """Why a fresh process cannot compute on the device any more, or '' if it can."""

    def cores(self) -> list[int]: ...

    def interleave(
        self, workers: Sequence[Worker], pair_spec: PairSpec, tick: Callable[[], None]
    ) -> PairResult:
        """Interleave two of its workers until both end. `tick` must read their events."""


class LocalNode:
    """The machine that this process is on."""

    def __init__(self) -> None:
        self.servers = ForkServers()

    def start(self, spec: WorkerSpec) -> Worker:
        return LocalWorker(spec, self.servers)

    def expect(self, specs: Sequence[WorkerSpec]) -> None:
        for server in filter(None, map(server_spec, specs)):
            self.servers.start(server)

    def check(self, context: WorkerContext, mask: Mapping[str, str]) -> Future[str]:
        answer: Future[str] = Future()
        answer.set_result(device_fault(context.stack, context.fingerprint, mask))
        return answer

    def cores(self) -> list[int]:
        return sorted(os.sched_getaffinity(0))

    def interleave(
        self, workers: Sequence[Worker], pair_spec: PairSpec, tick: Callable[[], None]
    ) -> PairResult:
        return interleave(cast(Sequence[LocalWorker], workers), pair_spec, tick)


@dataclass(frozen=True, eq=False)
class Slot:
    """Room for one worker."""

    node: Node
    mask: dict[str, str]
    prefix: tuple[str, ...] = ()
    """The start of its command, which binds it to a part of the node."""
    shared: bool = False
    """Other slots have the same GPU."""


def with_sharing(slots: list[Slot], wanted: int, stack: Fingerprint) -> list[Slot]:
    """Repeat the slots of whole devices until there are enough, if those can be shared."""
    if wanted <= len(slots) or stack.on_cpu or backend_of(stack).why_not_shared(stack):
        return slots
    count = min(wanted, MAX_ON_A_DEVICE * len(slots))
    return [replace(slots[number % len(slots)], shared=True) for number in range(count)]


class Machine:
    """The nodes that a run may use: here, only the controller's own."""

    def __init__(self) -> None:
        self.local = LocalNode()
        self.home = Slot(self.local, {})
        """The controller's own node, where a launcher can be called."""

    def probe(self, stack: Stack, backend: str, journal: Journal, role: StackRole) -> Probe:
        return probe(stack, backend)

    def slots(self, context: WorkerContext) -> list[Slot]:
        """One for each worker that may run at once."""
        masks = device_masks(context.fingerprint, context.stack.env, context.request.jobs)
        slots = [Slot(self.home.node, mask) for mask in masks]
        return with_sharing(slots, context.request.jobs, context.fingerprint)

    def whole_nodes(self) -> list[Slot]:
        """One for each node, with all its devices. The first does all the timing."""
        return [self.home]

    def layout(self, context: WorkerContext) -> RankLayout:
        """The place of each rank, for a suite that starts ranks."""
        stack = context.fingerprint
        count = max(context.request.jobs, 2) if stack.on_cpu else len(stack.devices)
        masks = device_masks(stack, context.stack.env, count)
        return RankLayout([[RankSlot(mask) for mask in masks]], context.request.seed)

    def leave_out(self, node: Node, why: str, journal: Journal) -> None:
        """Stop using a node. Raises StackError if it was the last."""
        raise StackError(why)

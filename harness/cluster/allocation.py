"""The nodes of the current job: checks them, divides them into slots, and drops faulty ones."""

import os
import platform
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from harness.cluster import SCHEDULERS
from harness.cluster.launchers import RANK_VARIABLES, launch_command
from harness.cluster.remote import RemoteNode
from harness.config.settings import Config
from harness.results import records
from harness.results.changes import stack_changes
from harness.results.records import StackRole
from harness.results.run import Request
from harness.runner.journal import Journal
from harness.runner.nodes import (
    NODE_VARIABLE,
    LocalNode,
    Machine,
    Node,
    NodeLostError,
    Slot,
    device_masks,
    with_sharing,
)
from harness.runner.ranks import RankLayout, RankSlot
from harness.runner.worker import WorkerContext
from harness.shared.fingerprint import Fingerprint
from harness.stack.opening import Stack, boot_command
from harness.stack.probing import Probe
from harness.util.credentials import without_secrets
from harness.util.errors import HarnessError, InputError, StackError
from harness.util.formatting import count


class Allocation(Machine):
    def __init__(
        self, config: Config, request: Request, folder: Path, seconds: float | None
    ) -> None:
        """`folder` is the job's folder. The run is interrupted after `seconds`.

        `seconds` is None in an allocation that the user holds, where the site's walltime and size
        do not apply.
        """
        self.local = LocalNode()
        self.home = Slot(
            self.local, {NODE_VARIABLE: os.environ.get("SLURMD_NODENAME") or platform.node()}
        )
        self.out_of_time = False
        self.last_faults: list[str] = []
        """Once every node has been left out: what was wrong with the last ones."""
        self._config = config
        self._request = request
        self._site = config.site(request.site)
        self._folder = folder
        self._seconds = seconds
        self._all: list[RemoteNode] = []
        self._good: list[RemoteNode] = []
        self._slots_per_node = 0

    def _connect(self, journal: Journal) -> None:
        if self._seconds is not None:
            timer = threading.Timer(self._seconds, self._time_up)
            timer.daemon = True
            timer.start()
        scheduler, env = SCHEDULERS[self._site.scheduler], without_secrets(os.environ)
        names = scheduler.nodes(env)
        job, where = scheduler.current_job(env), ", ".join(names)
        journal.add(records.Note(f"Job {job} at site '{self._request.site}' had {where}."))
        for name in names:
            launcher = launch_command(self._site, [name], 1, self._folder, mpi=False)
            command = [*launcher, *boot_command(sys.executable, "harness.cluster.agent")]
            try:
                self._all.append(RemoteNode(name, command, env, self._folder / f"{name}.log"))
            except FileNotFoundError:
                raise StackError(
                    f"The job has no {launcher[0]} on its PATH. Load it in the site's `modules`."
                ) from None
        self._good = list(self._all)

    def _time_up(self) -> None:
        self.out_of_time = True
        os.kill(os.getpid(), signal.SIGTERM)

    def close(self) -> None:
        for node in self._all:
            node.connection.drop("The run ended.")
        for node in self._all:
            node.connection.reap()

    def probe(self, stack: Stack, backend: str, journal: Journal, role: StackRole) -> Probe:
        """Probe the stack on all nodes at once, and leave out those that fail or differ.

        Raises StackError if no node is left, or InputError if every node rejects the input.
        """
        if not self._all:
            self._connect(journal)
        prefixes = list(dict.fromkeys(map(self._prefix, range(len(self._site.numa)))))
        pending = {
            node: node.connection.call("examine", self._config, stack, backend, prefixes)
            for node in self._good
        }
        answers: dict[RemoteNode, Probe | Exception] = {}
        for node, answer in pending.items():
            try:
                answers[node] = node.await_answer(answer)
            except NodeLostError as error:
                answers[node] = error
        probes = {node: found for node, found in answers.items() if isinstance(found, Probe)}
        faults = {node: str(found) for node, found in answers.items() if node not in probes}
        if probes:
            stacks = {node: found.fingerprint for node, found in probes.items()}
            faults |= self._outliers(stacks, journal.state.stacks.get(role))
        elif all(isinstance(error, InputError) for error in answers.values()):
            raise cast(HarnessError, answers[self._good[0]])
        if len(faults) == len(self._good):
            self._good = []
            raise self._none_left(faults)
        for node, why in faults.items():
            self.leave_out(node, why, journal)
        if role == "stack":
            for node in self._good:
                node.fingerprint = probes[node].fingerprint
        return probes[self._good[0]]

    def _outliers(
        self, stacks: Mapping[RemoteNode, Fingerprint], earlier: Fingerprint | None
    ) -> dict[RemoteNode, str]:
        """The reason to drop each node that lacks devices, or whose stack differs from the rest.

        The stack to match is the one nearest to `earlier`, that of the run's previous jobs, and
        then the commonest.
        """
        on_cpu = next(iter(stacks.values())).on_cpu
        if on_cpu and self._site.gpus and self._request.backend == "auto":
            raise StackError(
                f"Site '{self._request.site}' has GPUs, and the stack has no plugin for them. "
                "Name another with --stack, or give --backend cpu."
            )
        most = max(len(stack.devices) for stack in stacks.values())
        wanted = 0 if on_cpu else (self._seconds is not None and self._site.devices) or most
        self._slots_per_node = self._slots_per_node or wanted or self._request.jobs
        faults = {
            node: f"It has {count(len(stack.devices), 'device')}, and should have {wanted}."
            for node, stack in stacks.items()
            if len(stack.devices) < wanted
        }
        complete = {node: stack for node, stack in stacks.items() if node not in faults}

        def distance(stack: Fingerprint) -> tuple[int, int]:
            unlike = sum(bool(stack_changes(stack, other)) for other in complete.values())
            return len(stack_changes(earlier, stack)) if earlier else 0, unlike

        standard = min(complete.values(), key=distance, default=Fingerprint())
        for node, stack in complete.items():
            if changes := stack_changes(standard, stack):
                faults[node] = f"It differs from the others ({'; '.join(changes[:3])})."
        return faults

    def leave_out(self, node: Node, why: str, journal: Journal) -> None:
        bad = cast(RemoteNode, node)
        bad.connection.drop(why)
        self._good = [other for other in self._good if other is not bad]
        if not self._good:
            raise self._none_left({bad: why})
        journal.add(records.Note(f"Node {bad.name} was left out. {' '.join(why.split())}"))

    def slots(self, context: WorkerContext) -> list[Slot]:
        """A slot for each device, round-robin over the nodes so that few workers still spread."""
        slots = {node: self._rank_slots(node) for node in self._good}
        found = [
            Slot(node, {NODE_VARIABLE: node.name, **row[number].mask}, row[number].prefix)
            for number in range(self._slots_per_node)
            for node, row in slots.items()
            if number < len(row)
        ]
        return with_sharing(found, context.request.jobs * len(slots), context.fingerprint)

    def whole_nodes(self) -> list[Slot]:
        return [Slot(node, {NODE_VARIABLE: node.name}) for node in self._good]

    def layout(self, context: WorkerContext) -> RankLayout:
        names = [node.name for node in self._good]
        slots = [self._rank_slots(node) for node in self._good]
        each = min(map(len, slots))
        return RankLayout(
            [row[:each] for row in slots],
            context.request.seed,
            [launch_command(self._site, used, each, self._folder) for used in (names[:1], names)],
            RANK_VARIABLES[self._site.launcher_name],
            self._site.min_efficiency,
            missing=len(self._all) - len(self._good),
        )

    def _rank_slots(self, node: RemoteNode) -> list[RankSlot]:
        stack = node.fingerprint
        masks = device_masks(stack, stack.env, self._slots_per_node)
        return [RankSlot(m, self._prefix(n), node.name, stack.host) for n, m in enumerate(masks)]

    def _prefix(self, device: int) -> tuple[str, ...]:
        """The command prefix that binds a worker to its device's NUMA domain, if any."""
        if device >= len(self._site.numa):
            return ()
        domain = self._site.numa[device]
        return "numactl", f"--cpunodebind={domain}", f"--membind={domain}"

    def _none_left(self, faults: Mapping[RemoteNode, str]) -> StackError:
        names = defaultdict(list)
        for node, why in faults.items():
            names[why].append(node.name)
        self.last_faults = [f"{', '.join(group)}: {why}" for why, group in names.items()]
        return StackError("\n".join(["No node of the job is left to use.", *self.last_faults]))

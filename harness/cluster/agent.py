"""One process on each node of a job. It starts that node's workers and reports on them.

The workers' files are read here, where they are written, so nothing waits for a shared file
system to catch up.
"""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cluster import wire
from harness.cluster.launchers import for_worker
from harness.config.settings import Config
from harness.runner.interleaving import PairResult, PairSpec, interleave
from harness.runner.nodes import NODE_VARIABLE, LocalNode
from harness.runner.worker import LocalWorker, WorkerContext, WorkerSpec
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Event
from harness.stack.diagnosis import require_started
from harness.stack.opening import Stack, open_stack
from harness.stack.probing import Probe, device_fault, probe
from harness.util import processes
from harness.util.credentials import without_secrets
from harness.util.errors import HarnessError, StackError

POLL_SECONDS = 0.05
MAX_MISSED_HEARTBEATS = 120
SUSPENDED_SECONDS = 15


@dataclass(frozen=True)
class WorkerStatus:
    """A worker's new events and its state, sent to the controller. `code` is set once it exits."""

    events: list[Event]
    limit: float
    timed_out: bool
    code: int | None = None


@dataclass
class _Watched:
    worker: LocalWorker
    lock: threading.Lock = field(default_factory=threading.Lock)
    closed: bool = False


class Agent:
    """The controller calls its public methods, each in a thread of its own."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._stacks: dict[tuple[str, tuple[Path, ...]], tuple[Stack, Fingerprint]] = {}
        self._workers: dict[Path, _Watched] = {}

    def serve(self, number: int, method: str, arguments: Sequence[object]) -> None:
        self._in_thread(lambda: self._send(("answer", number, getattr(self, method)(*arguments))))

    def _in_thread(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # a full disk, most likely: the node is of no more use
                traceback.print_exc()
                self._send(("fault", f"{type(error).__name__}: {error}."))

        threading.Thread(target=run, daemon=True).start()

    def examine(
        self, config: Config, like: Stack, backend: str, prefixes: list[tuple[str, ...]]
    ) -> Probe | HarnessError:
        """Open the stack `like` on this node and probe it. An error is returned, not raised."""
        try:
            stack = open_stack(config, like.name, for_worker(os.environ))
            for overlay in reversed(like.overlays):
                stack = stack.with_overlay(overlay)
            found = probe(stack, backend)
            require_started(found)
            outside = (stack.wrapper or stack).env
            for prefix in prefixes:
                if (done := processes.run([*prefix, "true"], 60, outside)).code != 0:
                    raise StackError(f"`{' '.join(prefix)}` fails: {done.last_error}")
        except HarnessError as error:
            return error
        self._stacks[like.name, like.overlay_folders] = stack, found.fingerprint
        return found

    def cores(self) -> list[int]:
        return LocalNode().cores()

    def check(self, context: WorkerContext, mask: Mapping[str, str]) -> str:
        """Why the devices in `mask` do not compute, or '' if they do."""
        stack, fingerprint = self._stacks[context.stack.name, context.stack.overlay_folders]
        return device_fault(
            stack, fingerprint, {k: v for k, v in mask.items() if k != NODE_VARIABLE}
        )

    def start(self, spec: WorkerSpec) -> None:
        stack = spec.context.stack
        if (variables := stack.kept_variables) is None:
            stack, _ = self._stacks[stack.name, stack.overlay_folders]
        elif stack.wrapper:
            outside = without_secrets(for_worker(os.environ))
            stack = replace(stack, wrapper=replace(stack.wrapper, env=outside))
        else:
            if (stack.python, ()) not in self._stacks:
                here = replace(stack, env=variables(for_worker(os.environ)))
                self._stacks[stack.python, ()] = here, spec.context.fingerprint
            stack, _ = self._stacks[stack.python, ()]
        worker = LocalWorker(replace(spec, context=replace(spec.context, stack=stack)))
        self._workers[spec.folder] = watched = _Watched(worker)
        if not spec.place.paired:  # `interleave` drives those
            self._in_thread(lambda: self._watch(watched))

    def _watch(self, watched: _Watched) -> None:
        worker, code, last = watched.worker, None, time.monotonic()
        while code is None:
            time.sleep(POLL_SECONDS)
            with watched.lock:
                if watched.closed:
                    return
                if time.monotonic() - last > SUSPENDED_SECONDS:  # the job was paused, not hung
                    worker.resume()
                self._report(worker)
                code, last = worker.poll(), time.monotonic()
        if code in (-signal.SIGTERM, -signal.SIGKILL) and not worker.timed_out:
            time.sleep(wire.SIGNAL_GRACE_SECONDS)
        with watched.lock:
            if not watched.closed:
                worker.kill()
                self._report(worker, code)

    def _report(self, worker: LocalWorker, code: int | None = None) -> None:
        if (events := list(worker.events())) or code is not None:
            status = WorkerStatus(events, worker.limit, worker.timed_out, code)
            self._send(("status", worker.folder, status))

    def interleave(self, folders: list[Path], pair_spec: PairSpec) -> PairResult:
        workers = [self._workers[folder].worker for folder in folders]

        def report() -> None:
            for worker in workers:
                self._report(worker)

        result = interleave(workers, pair_spec, report)
        for worker, code in zip(workers, result.codes, strict=True):
            self._report(worker, code)
        return result

    def output(self, folder: Path, start: int, end: int | None) -> str:
        return self._workers[folder].worker.output(start, end)

    def close(self, folder: Path) -> None:
        watched = self._workers.pop(folder)
        with watched.lock:
            watched.closed = True
            watched.worker.kill()
            watched.worker.close()


def main() -> None:
    replies, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # a stray print must not land inside a message

    def send(message: object) -> None:
        with lock:
            try:
                replies.write(wire.to_line(message))
                replies.flush()
            except OSError:
                os._exit(1)

    agent = Agent(send)
    heartbeat = wire.Heartbeat(lambda: send(None), MAX_MISSED_HEARTBEATS, lambda: os._exit(1))
    for message in wire.from_lines(sys.stdin.buffer, sys.stderr.buffer.write):
        heartbeat.reset()
        if message:
            agent.serve(*message)
    os._exit(0)  # each worker's guard sees its pipe close, and ends it

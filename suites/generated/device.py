"""Runs scripts on the backend, in a process of their own."""

import contextlib
import importlib.util
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from .script import DEVICES

HANG_SECONDS = 60.0
START_SECONDS = 300.0
# JAX keeps what it has compiled.
SCRIPTS_IN_A_SESSION = 500
OUT_OF_TIME = "It ran out of processor time."
_DEPTH = __name__.count(".")


@dataclass(frozen=True)
class Reply:
    status: Literal["done", "error", "crash", "hang"]
    text: str = ""
    """The exception, or the signal."""
    output: str = ""
    value: Any = None
    """What a function returned."""


class Device:
    def __init__(self, identity: str) -> None:
        """`identity` is what `server.identity` must say there, or the device is the wrong one."""
        self._identity = identity
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `close`)
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(START_SECONDS)
        server, root = Path(__file__).with_name("server.py"), Path(__file__).parents[_DEPTH]
        harness: Any = importlib.util.find_spec("harness")
        places = [str(root), __package__, harness.origin]
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, str(server), str(theirs.fileno()), *places],
                # The tests' own process has the GPU open too.
                env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
        self._session: Connection | None = None
        self._pid = self._scripts = 0
        self._sharded = False

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        sharded: bool = False,
        processor_seconds: float = 0,
    ) -> Reply:
        """Call a function of this package there. The reply has its `value`.

        On the CPU, it counts as hung after `processor_seconds`, which a busy machine does not use
        up. Elsewhere a library's first call may take that long.
        """
        limit = processor_seconds if self._identity.startswith("cpu ") else 0
        self._send((function, arguments, limit), sharded, 2)
        return self._reply()

    def _send(self, request: object, sharded: bool, scripts: int) -> None:
        if sharded != self._sharded or self._scripts >= SCRIPTS_IN_A_SESSION:
            self.refresh()
        self._session = self._session or self._start(sharded)
        self._scripts += scripts
        self._output.seek(0)  # the session shares this offset
        self._output.truncate()
        with contextlib.suppress(ConnectionError):  # `_reply` reports it
            self._session.send(request)

    def _reply(self) -> Reply:
        assert self._session
        if not self._session.poll(HANG_SECONDS):
            self.refresh()
            return Reply("hang", output=self._said())
        try:
            status, content = self._session.recv()
        except (EOFError, OSError):
            code = self.refresh()
            if code == -signal.SIGPROF:
                return Reply("hang", text=OUT_OF_TIME, output=self._said())
            ending = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit {code}"
            return Reply("crash", text=ending, output=self._said())
        if status == "done":
            return Reply("done", value=content)
        self.refresh()  # after an error a GPU's context may fail every call
        return Reply("error", text=content, output=self._said())

    def run(self, script: str) -> Reply:
        self._send(script, DEVICES in script, 1)
        return self._reply()

    def refresh(self) -> int:
        """End the session, so that the next script has a fresh process. Returns its exit code."""
        if self._session is None:
            return 0
        os.kill(self._pid, signal.SIGKILL)
        self._session.close()
        self._session = None
        self._control.send(b".")
        return int(self._control.recv(32))

    def close(self) -> None:
        try:
            self.refresh()
        finally:
            self._control.close()
            self._server.kill()
            self._server.wait()
            self._output.close()

    def _start(self, sharded: bool) -> Connection:
        ours, theirs = socket.socketpair()
        found = "no device"
        with contextlib.suppress(EOFError, OSError, ValueError):
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            self._pid = int(self._control.recv(32))
            self._session = Connection(ours.detach())
            self._session.send(DEVICES * sharded)
            if self._session.poll(START_SECONDS):
                found = self._session.recv()
        if self._session is None or found != self._identity:
            self.refresh()
            raise RuntimeError(
                f"The process for generated programs found {found}, not {self._identity}. "
                f"The device must admit a second process.\n{self._said()}"
            )
        self._sharded, self._scripts = sharded, 0
        return self._session

    def _said(self) -> str:
        self._output.seek(0)
        return self._output.read().decode(errors="replace").strip()

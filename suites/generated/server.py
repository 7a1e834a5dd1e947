"""The process in which programs run, where a crash or a hang costs nothing else.

It imports JAX but starts no backend, and forks a session for each socket that it is sent. A fresh
session therefore costs the start of a backend, and not the import, which takes far longer.
"""

import gc
import importlib.util
import os
import resource
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

import jax
import jax.numpy


def identity() -> str:
    device = jax.local_devices()[0]
    return f"{device.platform} ({device.device_kind})"


def _answer(request: Any) -> tuple[str, Any]:
    """`request` is a script, or a function with its arguments and its time limit."""
    names: dict[str, Any] = {"__name__": "__main__"}
    environment = dict(os.environ)
    try:
        if not isinstance(request, str):
            function, arguments, processor_seconds = request
            signal.setitimer(signal.ITIMER_PROF, processor_seconds)
            return "done", function(*arguments)
        exec(compile(request, "<script>", "exec"), names)
        return "done", None
    except Exception as error:
        traceback.print_exc()
        return "error", f"{type(error).__name__}: {str(error).strip()}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.environ.update(environment)


def _session(connection: Connection) -> None:
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {connection.recv()}".strip()
    connection.send(identity())
    while True:
        connection.send(_answer(connection.recv()))


def _add_cpu() -> None:
    """Results are held to the CPU's. The first platform stays the default."""
    platforms = os.environ.get("JAX_PLATFORMS", "")
    if platforms and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _add_cpu()
    sys.path[0] = sys.argv[2]  # in place of this folder, whose modules are a package's
    # By its path, since the folder above it may hold another jax.
    harness: Any = importlib.util.spec_from_file_location("harness", sys.argv[4])
    sys.modules["harness"] = importlib.util.module_from_spec(harness)
    for search in ("enumerated", "mutated"):
        importlib.import_module(f"{sys.argv[3]}.{search}.session")
    if compiler := importlib.import_module("harness.programs.deviceless").inherited_compiler():
        compiler.notes_errors = False  # under --compile-for, each becomes a finding
    gc.freeze()  # or each session would copy the pages that its collector visits
    control = socket.socket(fileno=int(sys.argv[1]))
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if not (pid := os.fork()):
            try:
                control.close()
                _session(Connection(descriptors[0]))
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(descriptors[0])
        control.send(b"%d" % pid)
        # It is reaped only when asked, so that its id cannot be reused before it is killed.
        control.recv(1)
        control.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    main()

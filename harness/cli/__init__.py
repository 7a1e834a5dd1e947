"""The `harness` command. This is the only place that prints errors."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from harness import __version__
from harness.cli.options import Parser, warn
from harness.util.credentials import scrub
from harness.util.errors import HarnessError
from harness.util.text import printable

# Each command is a module here, imported only when called. It has `configure(parser)`, and either
# `handle(arguments)`, which returns the exit code, or sub-commands that each set a `handler`.
COMMANDS = {
    "run": "run tiers, suites or paths on a backend",
    "list": "show the cases that a run would have, and their expected time",
    "upgrade": "accept or reject a new driver, toolkit or plugin",
    "waive": "note on a sign-off who lets an upgrade go ahead without an accept, and why",
    "explain": "find the cause of a run's failures and slowdowns",
    "bisect": "find the first bad release, wheel or commit",
    "capture": "save an application's compiled programs, to replay them on any stack",
    "compare": "put two runs, or pytest-benchmark files, side by side",
    "report": "write a run's page, summary and JUnit file again",
    "history": "show the latest runs, open faults, and trends in timings and coverage",
    "matrix": "show which operations, dtypes and features each backend supports",
    "baseline": "record, accept or show baselines, or prune their kept stacks",
    "calibrate": "find how small a slowdown this machine can resolve",
    "known": "add a run's failures to the known ones, or prune those",
    "tickets": "file and update a ticket for each cause of a run's failures",
    "jenkins": "create the Jenkins jobs, start builds and pull their results",
    "prune": "remove old runs, wheels and kept stacks that nothing needs",
    "fetch": "stage outside suites, test dependencies and kept stacks before a run",
    "init": "write a first harness.toml from the environments and tests that are here",
    "doctor": "show the stack, and why a backend does not start",
}


def build_parser(wanted: Sequence[str] = tuple(COMMANDS)) -> Parser:
    """Build the parser. Only the commands in `wanted` are imported and get their arguments."""
    parser = Parser(
        prog="harness",
        description="Validates a JAX backend: right answers, on the device asked for, in time.",
        epilog="Exit codes: 0 pass, 1 fail, 2 wrong input, 3 undecided.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        if name in wanted:
            module = importlib.import_module(f"harness.cli.{name}")
            module.configure(command)
            command.set_defaults(handler=getattr(module, "handle", None))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Errors are printed, not raised."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform != "linux":
        return _fail("it runs on Linux only, as the GPU plugins do. On Windows, use WSL.", 2)
    try:
        arguments = build_parser([word for word in argv if word in COMMANDS][:1]).parse(argv)
        if "verbose" in arguments:
            _log_to_stderr()
        return int(arguments.handler(arguments))
    except HarnessError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted", 3)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 3
    except OSError as error:  # a full disk or a vanished folder: the machine's fault, not JAX's
        return _fail(f"{error}. Check the disk and the permissions, then try again.", 3)
    except Exception:
        # Python's own status would be 1, which says that the backend is at fault.
        sys.excepthook(*sys.exc_info())
        return _fail("this is a fault in the harness itself, so there is no verdict", 3)


def _log_to_stderr() -> None:
    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return printable(scrub(super().format(record)))

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
    # Only the harness's own: its HTTP libraries log tokens and whole replies.
    logging.getLogger("harness").handlers = [handler]
    logging.getLogger("harness").setLevel(logging.DEBUG)


def _fail(message: str, code: int) -> int:
    warn(message)
    return code

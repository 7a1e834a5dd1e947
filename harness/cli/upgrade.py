"""`harness upgrade`."""

import argparse
import os
from pathlib import Path

from harness import both_stacks, launch
from harness.backends.plugins import choose_backend
from harness.backends.probe import probe
from harness.backends.stack import open_stack
from harness.cli import options
from harness.config import Config, load_config
from harness.errors import InputError, suggest
from harness.files import shown
from harness.report.terminal import summary
from harness.results import EXIT_CODES, Request, load_run
from harness.runner.plan import make_plan
from harness.runner.session import Session
from harness.schema import name_of
from harness.upgrade.recorded import last_good, unrecorded


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_targets(parser, "*")
    parser.add_argument(
        "--from",
        dest="old",
        metavar="OLD",
        help="a stack, a run from before the upgrade, or a folder of runs "
        "to take the last good one from (default: reports)",
    )
    parser.add_argument(
        "--to", dest="stack", type=name_of, required=True, metavar="NEW", help="a stack"
    )
    options.add_config(parser)
    options.add_backend(parser)
    options.add_selection(parser)
    options.add_install(parser)
    options.add_jobs(parser)
    options.add_site(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run's own folder")
    parser.set_defaults(handler=handle)


def handle(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    arguments.targets = arguments.targets or ["weekly"]
    request = options.request_of(
        arguments, config, role="upgrade", strict=True, jobs=arguments.jobs or 1
    )
    config.stack(request.stack)
    old = (arguments.old or "").strip()
    if name_of(old) in config.stacks:
        request.against = name_of(old)
    else:
        _hold_to_a_run(request, arguments, config)
    session = Session(config, request)
    folder = arguments.out.absolute() if arguments.out else launch.new_folder(session, "upgrade")
    run = both_stacks.complete(launch.start(session, folder), folder)
    options.show(summary(run, shown(folder)))
    return EXIT_CODES[run.verdict]


def _hold_to_a_run(request: Request, arguments: argparse.Namespace, config: Config) -> None:
    plan = make_plan(config, request.targets, Path(request.cwd))
    scopes = [scope for suite in plan.suites.values() for scope in suite.scopes]
    given = (arguments.old or "").strip()
    if given and not os.path.exists(given):  # noqa: PTH110 (pathlib raises on a long name)
        raise InputError(f"--from {given} is no stack and no run. {suggest(given, config.stacks)}")
    folder = Path(given)
    if not given:
        beside = [arguments.out.absolute().parent] if arguments.out else []
        folder = _last_good(request, scopes, config, [config.reports, *beside])
    elif not (folder / "results.json").exists() and any(folder.glob("*/results.json")):
        folder = _last_good(request, scopes, config, [folder.absolute()])
    old = load_run(folder)
    if missing := unrecorded(old, scopes):
        raise InputError(
            f"{folder} did not run all of {missing[0]}, so it cannot speak for it. "
            f"Name another run, or only targets that it ran: {' '.join(old.request.targets[:5])}."
        )
    if request.size and old.size and request.size != old.size:
        raise InputError(f"{folder} ran at size {old.size}. Leave --size out.")
    request.recorded, request.size = str(folder.absolute()), old.size
    if arguments.seed is None:
        request.seed, request.draw = old.request.seed, old.request.draw


def _last_good(request: Request, scopes: list[str], config: Config, folders: list[Path]) -> Path:
    stack = open_stack(config, request.stack, os.environ)
    backend = request.backend
    if backend == "auto":
        backend = choose_backend(backend, probe(stack, backend, start=False).fingerprint.packages)
    if not backend:
        raise InputError("This stack has two plugins. Give --backend cuda or --backend xpu.")
    if found := last_good(folders, scopes, probe(stack, backend, start=False).fingerprint):
        return found
    raise InputError(
        f"{shown(folders[-1])} holds no run of {' '.join(request.targets[:5])} that passed on "
        f"{backend}. Give --from a stack in the config, or a run's folder."
    )

"""`harness run`."""

import argparse

from harness.cli import options
from harness.cli.baseline import finish_recording
from harness.cli.calibrate import show_calibration
from harness.cli.stacks import with_variables
from harness.cluster.follow import JobFollower
from harness.config.loading import load_config
from harness.diagnose.explain.faults import explain_new_faults, with_explaining
from harness.history.store import add_to_history
from harness.report import terminal
from harness.results.run import EXIT_CODES
from harness.runner.journal import read_request
from harness.runner.time_limit import TimeLimit
from harness.util.errors import InputError
from harness.util.files import shown
from harness.workflows.dry_run import describe_run
from harness.workflows.inputs import read_inputs, stored_inputs
from harness.workflows.last_failed import last_failed
from harness.workflows.run import new_folder, resume_run, start_run
from harness.workflows.upgrade import complete_upgrade


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", nargs="*")
    options.add(
        parser, *options.SELECTION, "--app", "--compile-for", "--stack", "--install", "--commit"
    )
    options.add(parser, "--jobs", "--site", "--out", "--budget", "--max-time")
    add = parser.add_argument
    pairing = "pair the timings with this stack, Python or wheel (default: gate.reference)"
    add("--against", **options.stack(pairing))
    add("--no-baseline", action="store_true", help="leave the baseline out, and only pair")
    add(
        "--last-failed", action="store_true", help="only what went wrong in the last run, as it ran"
    )
    add("-x", dest="exit_first", action="store_true", help="stop at the first failure")
    add("--base", **options.path("RUN", "list, but pass, the faults that this run has too"))
    add("--resume", **options.path("DIR", "go on with a run that stopped"))
    add(
        "--strict", action="store_true", help="be undecided without a baseline or an optional suite"
    )
    add("--dry-run", action="store_true", help="show the plan, and run nothing")


def handle(arguments: argparse.Namespace) -> int:
    if arguments.resume:
        _refuse_other_arguments(arguments)
        folder = arguments.resume.absolute()
        limit = TimeLimit.from_now(arguments.max_time or read_request(folder).max_time)
        run = resume_run(folder, arguments.budget, arguments.max_time)
        run = complete_upgrade(run, folder, limit)
        if run.request.reason is not None:
            return finish_recording(run, folder, stored_inputs(run.request))
        if run.request.pairs:
            return show_calibration(run, folder)
    else:
        config = load_config(arguments.config)
        against = arguments.against or config.gate.reference or ""
        base = str(arguments.base.absolute()) if arguments.base else ""
        request = options.request_of(
            arguments,
            config,
            against,
            base=base,
            strict=arguments.strict,
            exit_first=arguments.exit_first,
            use_baseline=not arguments.no_baseline,
        )
        if arguments.last_failed:
            out = arguments.out and arguments.out.absolute()
            seed, stack = arguments.seed is not None, bool(arguments.stack)
            request = last_failed(config, request, out, seed_given=seed, stack_given=stack)
            if arguments.env and not stack:
                request = with_variables(config, request, against, dict(arguments.env))
        inputs = read_inputs(config, request)
        inputs = with_explaining(inputs, any(tier.explain for tier in inputs.plan.tiers))
        folder = arguments.out.absolute() if arguments.out else new_folder(inputs)
        if arguments.dry_run:
            options.show(describe_run(inputs))
            if request.site:
                options.show(["", *JobFollower(inputs.config, request, folder, print).preview()])
            return 0
        limit = TimeLimit.from_now(inputs.request.max_time)
        run = start_run(inputs, folder)
        add_to_history(config.reports, folder)
    run = run if run.request.site else explain_new_faults(run, folder, limit=limit)
    options.show(terminal.summary(run, shown(folder)))
    return EXIT_CODES[run.verdict]


def _refuse_other_arguments(arguments: argparse.Namespace) -> None:
    given = [name for name, value in vars(arguments).items() if value not in (None, False, [])]
    allowed = ("resume", "budget", "max_time", "handler", "verbose")
    if others := [name for name in given if name not in allowed]:
        raise InputError(
            f"--resume goes on with the run's own settings. Leave out: {', '.join(others)}."
        )

"""`harness jenkins`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from harness.cli import options
from harness.cli.baseline import accept_run
from harness.cli.jenkins_steps import STEPS, take_step
from harness.config.loading import load_config
from harness.config.plan import make_plan
from harness.config.settings import Config
from harness.history.store import History
from harness.jenkins.agent import collect
from harness.jenkins.earlier_runs import find_base, run_of_build
from harness.jenkins.jobs import find, find_job, jobs_under, latest_builds
from harness.jenkins.pull import archived_runs, pull, pulled_folder
from harness.jenkins.server import Server
from harness.jenkins.setup import MAIN, PULL_REQUESTS, definitions, set_up
from harness.jenkins.trigger import follow, start
from harness.jenkins.wheels import save_wheels, target_commit, wheels_of_commit
from harness.report.terminal import table
from harness.results.folder import RESULTS
from harness.util.errors import HarnessError, InputError
from harness.util.files import shown
from harness.util.formatting import count, duration
from harness.util.text import name_of

_EXIT_CODES = {"SUCCESS": 0, "FAILURE": 1}
"""Any other build result exits with 3, undecided."""

_BACKEND = options.backend("the backend under test")
_WHEELS = options.path("DIR", "the folder of a branch's saved wheels")
_BUILD = options.number(1, 10**9, "the number of the build whose run is to be the baseline")
_DONE = {"create": "Created", "update": "Updated", "keep": "Unchanged:"}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, handler: Callable[..., int], purpose: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=purpose, description=purpose)
        action.set_defaults(handler=handler)
        options.add(action, "--config")
        return action

    setup = add("setup", handle_setup, "create or update the jobs")
    setup.add_argument("--dry-run", action="store_true", help="say what would change")
    _configure_trigger(add("trigger", handle_trigger, "start a build, and exit with its verdict"))
    for action, last in (
        (add("status", handle_status, "show the latest builds"), 5),
        (add("pull", handle_pull, "bring past builds' runs into the reports folder"), 30),
    ):
        _add_job(action)
        purpose = f"builds of each job (default {last})"
        action.add_argument("--last", default=last, **options.number(1, 10_000, purpose))
    step = add("step", handle_step, "on an agent: take one step of the Jenkinsfile")
    step.add_argument("step", **options.choice(STEPS, "its variables come from the Jenkinsfile"))
    base = add("base", handle_base, "on an agent: print the run to give a pull request as --base")
    base.add_argument("history", type=Path, metavar="DIR", help="the target branch's runs")
    base.add_argument("--backend", required=True, **_BACKEND)
    copy = add("collect", handle_collect, "on an agent: copy a run and its summary, to publish")
    options.add(copy, "run")
    copy.add_argument("out", type=Path, metavar="DIR", help="a new folder in the workspace")
    keep = add("keep", handle_keep, "on an agent: keep the wheels that were built from a commit")
    keep.add_argument("built", **options.path("WHEELS", "the folder into which they were built"))
    keep.add_argument("wheels", **_WHEELS)
    options.add(keep, "--commit", required=True, help="the commit that they were built from")
    purpose = "on an agent: print the wheels to give a pull request as --against"
    reference = add("reference", handle_reference, purpose)
    reference.add_argument("wheels", **_WHEELS)
    reference.add_argument("--target", required=True, metavar="BRANCH", help="its target branch")
    accept = add("accept", handle_accept, "on an agent: accept a build's run as the baseline")
    accept.add_argument("--build", required=True, **_BUILD)
    accept.add_argument(
        "history", nargs="+", **options.path("DIR", "the folders of its job's runs")
    )
    accept.add_argument("--backend", required=True, **_BACKEND)
    accept.add_argument("--stack", default="", **options.name("if the build ran several"))
    accept.add_argument("--wheels", required=True, **_WHEELS)
    accept.add_argument("--reason", required=True, metavar="TEXT", help="stored with the change")


def _configure_trigger(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tier",
        nargs="?",
        type=name_of,
        metavar="TIER",
        help="a tier or suite, or upgrade (default preci)",
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="for upgrade: what to run")
    _add_job(parser)
    parser.add_argument("--backend", **_BACKEND)
    parser.add_argument(
        "--stack", **options.name("the stacks, with commas; for upgrade, the new one")
    )
    parser.add_argument("--against", **options.name("for upgrade: the old one"))
    options.add(parser, "--site")
    parser.add_argument("--accept", **_BUILD)
    parser.add_argument(
        "--reason", default="", metavar="TEXT", help="for --accept: why it is right"
    )
    parser.add_argument(
        "--timeout",
        type=options.whole_number(1, 10_000_000),
        default=36 * 3600,
        metavar="SECONDS",
        help="how long to wait for the result (default: 36 hours)",
    )


def _add_job(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--pr", **options.number(1, 10**9, "a pull request's job"))
    group.add_argument("--job", metavar="NAME", help="any job: FOLDER/JOB or FOLDER/PROJECT/BRANCH")


def _job_name(arguments: argparse.Namespace, config: Config, default: str = MAIN) -> str:
    """The full name of the job that --job or --pr selects, or else of `default`."""
    below = f"{PULL_REQUESTS}/PR-{arguments.pr}" if arguments.pr else default
    return arguments.job or f"{config.jenkins.folder}/{below}"


def handle_setup(arguments: argparse.Namespace) -> int:
    settings = load_config(arguments.config).jenkins
    for name, step in set_up(Server(settings), settings, dry_run=arguments.dry_run):
        options.show([f"Would {step} {name}" if arguments.dry_run else f"{_DONE[step]} {name}"])
        if step == "create" and name.endswith(MAIN) and not arguments.dry_run:
            folder = name.rpartition("/")[0]
            options.show([f"  Keep the Jira credential in the folder {folder} alone."])
            options.show(["  Its schedule starts after its first build: harness jenkins trigger"])
    if len(definitions(settings)) == 1 and not settings.pull_requests:
        options.show(["No job builds pull requests. For one, set jenkins.pull_requests."])
    return 0


def handle_trigger(arguments: argparse.Namespace) -> int:
    parameters = _parameters(arguments)
    config = load_config(arguments.config)
    server = Server(config.jenkins)
    job = find_job(server, _job_name(arguments, config))
    if job.names[-1].startswith("PR-") and arguments.tier not in (None, "preci"):
        raise InputError(f"A pull request always runs preci. Leave out '{arguments.tier}'.")
    if job.names[-1].startswith("PR-") and arguments.accept:
        raise InputError(
            "A pull request cannot accept a baseline. Merge it, and accept that build."
        )
    queued = start(server, job, parameters)
    build = follow(server, job, queued, arguments.timeout, lambda line: options.show([line]))
    head = f"{build.result} after {duration(build.seconds)}: {server.url}{build.path}/"
    options.show([head, f"  {build.description}"] if build.description else [head])
    return _EXIT_CODES.get(build.result, 3)


def _parameters(arguments: argparse.Namespace) -> dict[str, str]:
    upgrade = arguments.tier == "upgrade"
    if upgrade and not arguments.stack:
        raise InputError("An upgrade needs --stack NEW.")
    if not upgrade and (arguments.against or arguments.targets):
        raise InputError(
            "--against and further targets belong to `harness jenkins trigger upgrade`."
        )
    if bool(arguments.accept) != bool(arguments.reason.strip()):
        raise InputError("--accept needs a --reason, which a reviewer will read. Give both.")
    if arguments.accept and arguments.tier:
        raise InputError(f"--accept runs no tier. Leave out '{arguments.tier}'.")
    given = {
        "TIER": arguments.tier,
        "BACKEND": arguments.backend,
        "NEW_STACK" if upgrade else "STACKS": arguments.stack,
        "TARGETS": " ".join(arguments.targets),
        "OLD_STACK": arguments.against,
        "SITE": arguments.site,
        "ACCEPT": str(arguments.accept or ""),
        "REASON": arguments.reason.strip(),
    }
    return {name: value for name, value in given.items() if value}


def handle_status(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    server = Server(config.jenkins)
    item = find(server, _job_name(arguments, config, ""))
    rows = [("job", "build", "result", "started (UTC)", "took", "description")]
    for job in jobs_under(server, item):
        rows += [
            (
                str(job),
                f"#{build.number}",
                build.result or "running",
                f"{build.started:%Y-%m-%d %H:%M}",
                duration(build.seconds if build.result else None),
                build.description,
            )
            for build in latest_builds(server, job, arguments.last)
        ] or [(str(job), "-", "never built", "-", "-", "")]
    options.show(table(rows, indent="") if rows[1:] else [f"'{item}' holds no job yet."])
    return 0


def handle_pull(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    server = Server(config.jenkins)
    jobs = jobs_under(server, find(server, _job_name(arguments, config)))
    builds = [build for job in jobs for build in latest_builds(server, job, arguments.last)]
    pulled = present = failed = 0
    for build in builds:
        name, folder = f"{build.job} #{build.number}", pulled_folder(build, config.reports)
        try:
            if (folder / RESULTS).is_file():
                present += 1
                continue
            runs = archived_runs(server, build, config.reports) if build.result else {}
            if not runs:
                options.show([f"{name} {'archived no run' if build.result else 'is running'}."])
            for folder, (top, names) in runs.items():
                if (folder / RESULTS).is_file():
                    present += 1
                    continue
                pull(server, build, folder, top, names)
                pulled += 1
                options.show([f"{name}: {shown(folder)}"])
        except HarnessError as error:  # carry on with the other builds
            failed += 1
            options.warn(f"{name} was not pulled. {error}")
    options.show([f"Pulled {count(pulled, 'run')}; {present} here already; {failed} failed."])
    return 3 if failed else 0


def handle_step(arguments: argparse.Namespace) -> int:
    return take_step(arguments.step, load_config(arguments.config))


def handle_base(arguments: argparse.Namespace) -> int:
    plan = make_plan(load_config(arguments.config), ["preci"], Path.cwd())
    store = History(arguments.history)
    base = find_base(store, plan, arguments.backend)
    for error in store.damaged.values():
        options.warn(error)
    if base:
        print(base)
    else:
        options.warn(
            f"{arguments.history} has no run that covers preci on {arguments.backend}, "
            "so every failure counts against the pull request."
        )
    return 0


def handle_collect(arguments: argparse.Namespace) -> int:
    collect(arguments.run, arguments.out)
    return 0


def handle_keep(arguments: argparse.Namespace) -> int:
    folder = save_wheels(arguments.built, arguments.wheels, arguments.commit)
    options.show([f"The wheels are saved in {shown(folder)}"])
    return 0


def handle_reference(arguments: argparse.Namespace) -> int:
    try:
        print(wheels_of_commit(arguments.wheels, target_commit(arguments.target)))
    except InputError as error:
        options.warn(f"{error} The pull request's timings are compared with the baseline instead.")
    return 0


def handle_accept(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    run = run_of_build(
        arguments.build, arguments.backend, arguments.stack, arguments.history, arguments.wheels
    )
    return accept_run(run, config, arguments.reason)

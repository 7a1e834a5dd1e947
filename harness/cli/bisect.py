"""`harness bisect`."""

import argparse
import itertools
import re
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.cli import options
from harness.config.loading import load_config
from harness.config.plan import Plan
from harness.config.settings import Config
from harness.diagnose.bisect.commits import commit_versions
from harness.diagnose.bisect.releases import index_versions, wheel_versions
from harness.diagnose.bisect.search import bisect
from harness.diagnose.bisect.versions import BaseStack, Versions, image_versions
from harness.report.progress import tell
from harness.results.bisection import NAME, Bisection, Step, load_bisection
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.util.cache import cache_key
from harness.util.errors import InputError, StackError
from harness.util.files import hide_from_pytest, shown
from harness.util.formatting import count
from harness.workflows.inputs import read_inputs

_ASKED = ("targets", "package", "wheels", "repo", "build", "good", "bad", "backend", "stack")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", nargs="*")
    options.add(parser, "--app", "--compile-for")
    add = parser.add_argument
    add("--good", metavar="VERSION", help="a release or commit without the fault")
    add("--bad", metavar="VERSION", help="a release or commit with the fault")
    add("--package", metavar="NAME", help="search this package's releases")
    add(
        "--wheels",
        **options.path("DIR", "take the releases from this folder, and not from the index"),
    )
    add("--repo", **options.path("DIR", "search this git repository's commits"))
    add("--build", metavar="COMMAND", help="builds a commit; its wheels in dist/ are installed")
    add("--images", nargs="+", metavar="IMAGE", help="search these images, from good to bad")
    add("--ticket", metavar="KEY", help="add the result to this Jira ticket as a comment")
    options.add(parser, *options.SELECTION, "--stack", "--site", "--out")


def handle(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    _check(arguments, config)
    inputs = read_inputs(config, options.request_of(arguments, config))
    asked = [
        f"{name}={vars(arguments)[name]}" for name in (*_ASKED, "keyword", "size", "seed", "site")
    ]
    asked += [
        f"{name}={given}"
        for name in ("env", "marker", "apps", "compile_for", "images")
        if (given := vars(arguments)[name])
    ]
    folder, record = _folder(arguments.out, config, asked)
    stack = open_stack(inputs.config, inputs.request.stack)
    if stack.wrapper and not arguments.images:
        raise InputError(
            f"Stack '{stack.name}' has a wrapper, and bisect builds its environments outside any. "
            "Give --images, or run the harness itself inside the container."
        )
    if arguments.images and not (stack.wrapper and stack.wrapper.image):
        raise InputError(
            f"--images needs a stack that has an `image`, and '{stack.name}' has none."
        )
    found = probe(stack, inputs.request.backend, start=False)
    if found.error:
        raise StackError(f"Cannot read stack '{stack.name}': {found.error}. Try `harness doctor`.")
    base = BaseStack(inputs.config, stack, found.fingerprint, folder / ".work")
    versions = _versions(arguments, base, inputs.plan)
    hide_from_pytest(base.folder)
    tell(f"{count(len(versions.names), 'version')} to search, in {shown(folder)}")
    request = replace(inputs.request, backend=found.fingerprint.backend)
    try:
        bisect(record, base, request, versions, folder, lambda step: tell(_describe(step)))
    except KeyboardInterrupt:
        raise StackError("It was interrupted. The same command goes on from here.") from None
    case = [f"It follows {record.case}"] if record.case else []
    options.show([*case, record.summary, f"The steps are in {shown(folder / NAME)}"])
    if arguments.ticket:
        from harness.tickets.filing import comment_once  # the client is slow to import

        steps = "\n".join(map(_describe, record.steps))
        comment_once(config.jira, arguments.ticket.strip().upper(), f"{record.summary}\n\n{steps}")
    return 0 if record.culprits and not any(c.untested for c in record.culprits) else 3


def _check(arguments: argparse.Namespace, config: Config) -> None:
    if sum(map(bool, (arguments.package, arguments.repo, arguments.images))) != 1:
        raise InputError(
            "Give either --package NAME, for releases, --repo DIR, for commits, or --images."
        )
    if not arguments.images and not (arguments.good and arguments.bad):
        raise InputError("Give both --good and --bad.")
    if (arguments.wheels and not arguments.package) or (arguments.build and not arguments.repo):
        raise InputError("--wheels goes with --package, and --build with --repo.")
    if arguments.package and not re.fullmatch(r"\w[\w.-]*", arguments.package.strip()):
        raise InputError(f"--package '{arguments.package}' is no name of a package, such as jax.")
    if arguments.ticket and not re.fullmatch(r"[A-Za-z]\w*-\d+", arguments.ticket.strip()):
        raise InputError(f"--ticket '{arguments.ticket}' is no key of a ticket, such as JAX-12.")
    if arguments.ticket and not config.jira.url:
        raise InputError("--ticket needs jira.url in harness.toml.")


def _folder(out: Path | None, config: Config, asked: list[str]) -> tuple[Path, Bisection]:
    """Where it goes, and its record: that of an unfinished one with the same arguments, if any."""
    names = (f"bisect-{cache_key(asked)[:6]}-{number}" for number in itertools.count(1))
    for folder in [out.absolute()] if out else (config.reports / name for name in names):
        record = load_bisection(folder)
        if record is None and not (folder / "steps").exists():
            return folder, Bisection(arguments=asked)
        if record and record.arguments == asked and not record.finished:
            return folder, record
    raise InputError(f"{out} holds another bisection, or a finished one. Give --out a new folder.")


def _versions(arguments: argparse.Namespace, base: BaseStack, plan: Plan) -> Versions:
    good, bad = (arguments.good or "").strip(), (arguments.bad or "").strip()
    if arguments.images:
        return image_versions(base, [name.strip() for name in arguments.images], good, bad)
    if arguments.repo:
        tests = {Path(scope.partition("::")[0]).parts[0] for scope in plan.scopes if scope != "."}
        return commit_versions(base, arguments.repo, good, bad, arguments.build or "", tests)
    package = canonicalize_name(arguments.package.strip())
    if arguments.wheels:
        return wheel_versions(base, package, good, bad, arguments.wheels)
    return index_versions(base, package, good, bad)


def _describe(step: Step) -> str:
    against = f" against {step.against[:40]}" if step.against else ""
    detail = f" ({step.detail})" if step.detail else ""
    return f"{step.version}{against}: {step.result}{detail}"

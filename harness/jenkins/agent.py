"""What a build does on its agent, around the harness's own commands."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.config.settings import Config
from harness.report.terminal import summary
from harness.results.folder import RunFolder
from harness.results.run import load_run
from harness.util.credentials import scrub_file
from harness.util.errors import InputError, UnavailableError
from harness.util.files import shown, write_text
from harness.util.git import checkout_of, git

BUILT = Path("dist")
BUILD_SECONDS = 4 * 3600
GIT_SECONDS = 600
PATCH = "baseline.patch"


def require_isolation(config: Config) -> None:
    """Raise InputError if a pull request's code could change what the trusted builds rely on."""
    for folder in filter(None, [config.jenkins.history, config.gate.store]):
        if os.access(folder, os.W_OK):
            raise InputError(
                f"A pull request could write to {folder} on this agent. Run the agents labelled "
                "jax-pull-requests as another user, or mount that folder read-only."
            )
    for name in ("JIRA_TOKEN", "JENKINS_TOKEN"):
        if os.environ.get(name):
            raise InputError(f"A pull request could read {name}. Remove it from this agent.")


@contextmanager
def alone_on_the_machine(lock: Path) -> Iterator[None]:
    """Wait for the other builds that use this folder as their lock, whichever user runs them."""
    lock.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(lock, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def build_wheels(command: str) -> None:
    """Run `jenkins.build` with an empty dist/. Raises InputError if it fails."""
    shutil.rmtree(BUILT, ignore_errors=True)
    if code := subprocess.call(["timeout", str(BUILD_SECONDS), "sh", "-ec", command]):
        raise InputError(f"jenkins.build ended with status {code}. Its output is above.")


def head_commit() -> str:
    return _git("rev-parse", "HEAD").strip()


def commit_baselines(config: Config, subject: str, reason: str, patch: Path) -> None:
    """Commit the changed baselines, and write that commit as a patch too."""
    _git("add", "--", f"{config.baselines}/*.json")
    paragraphs = filter(None, [subject, reason, os.environ.get("BUILD_URL")])
    author = ["-c", "user.name=Jenkins", "-c", "user.email=jenkins@localhost"]
    _git(*author, "commit", "-m", "\n\n".join(paragraphs))
    write_text(patch, _git("format-patch", "-1", "--stdout"))


def push(branch: str) -> None:
    _git("push", "origin", f"HEAD:refs/heads/{branch}")


def _git(*arguments: str) -> str:
    done = git(*arguments, cwd=checkout_of(Path.cwd()) or Path.cwd(), timeout=GIT_SECONDS)
    if done.code != 0:
        raise UnavailableError(f"git failed: {done.stderr.strip() or done.last_error}")
    return done.stdout


def collect(run: Path, out: Path) -> None:
    """Copy a run's folder, finished or not, to `out` and add summary.txt. Raises InputError."""
    if out.resolve().is_relative_to(run.resolve()):
        raise InputError(f"{out} lies inside {run}. Name a run's own folder, and one outside it.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, so it could pass for this run's. Delete it first.")
    for name in RunFolder(run).publishable():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(run / name, out / name)
    for file in filter(Path.is_file, out.glob("**/workers/*/*")):  # raw, if the run was killed
        scrub_file(file)
    write_text(out / "summary.txt", "\n".join(_summary(run, out)).strip() + "\n")


def _summary(run: Path, out: Path) -> list[str]:
    if not run.is_dir():
        return ["NO VERDICT: the build stopped before the run began. Its console log says why."]
    try:
        return summary(load_run(run), shown(out))
    except InputError as error:
        return [f"NO VERDICT: {error}"]

"""What a build does on its agent, around the harness's own commands."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.config.settings import Config
from harness.util.errors import InputError, UnavailableError
from harness.util.files import write_text
from harness.util.git import checkout_of

BUILT = Path("dist")
BUILD_SECONDS = 4 * 3600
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
    """Unlike the harness's other uses of git, this one needs the build's credential."""
    top = checkout_of(Path.cwd())
    done = subprocess.run(["git", *arguments], cwd=top, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UnavailableError(f"git failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout

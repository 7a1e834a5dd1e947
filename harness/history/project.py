"""What a project is known by, so that its runs are not held to another project's beside them."""

import os
import re
from pathlib import Path

from harness.config.settings import Config
from harness.util.git import checkout_of, git


def project_of(config: Config) -> list[str]:
    """The `project` key; or else each thing that another copy of the config's folder may share.

    Workspaces of one repository share its address, and its first commit unless they are shallow.
    """
    if config.project:
        return [f"name {config.project}"]
    # Jenkins gives concurrent builds the workspaces NAME, NAME@2 and so on.
    folder = re.sub(r"@\d+(?=/|$)", "", str(config.root))
    job = os.environ.get("JOB_NAME") if os.environ.get("JENKINS_URL") else None
    return [f"folder {folder}", *(_repository(config.root) or ([f"job {job}"] if job else []))]


def _repository(root: Path) -> list[str]:
    if (top := checkout_of(root)) is None:
        return []

    def lines(*arguments: str) -> list[str]:
        done = git("--git-dir=.git", *arguments, cwd=top)
        return done.stdout.splitlines() if done.code == 0 else []

    names = [f"remote {_address(url)}" for url in lines("config", "--get", "remote.origin.url")]
    names += [f"commit {commit}" for commit in lines("rev-list", "--max-parents=0", "HEAD")[-1:]]
    return [f"{name} {root.relative_to(top)}" for name in names]


def _address(url: str) -> str:
    """`host/path`, the same over SSH and HTTPS, with no user or password."""
    address = re.sub(r"^(\w+://)?([^/]*@)?", "", url.strip().lower())
    return re.sub(r":(\d+/)?", "/", address, count=1).removesuffix("/").removesuffix(".git")

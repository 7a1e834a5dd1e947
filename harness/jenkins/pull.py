"""Downloads the run that a build archived into the local reports folder."""

import re
import tempfile
from pathlib import Path
from urllib.parse import quote

from harness.jenkins.jobs import Build
from harness.jenkins.server import Server
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import FORMAT, Run
from harness.util.errors import InputError
from harness.util.validation import read_stored

ARCHIVE = "harness-report/"
"""Where the Jenkinsfile collects a run."""
MAX_RUN_BYTES = 2 << 30

# Only `--resume` reads these, and only on the machine that made them.
_NOT_DOWNLOADED = ("workers/", JOURNAL)


def pulled_folder(build: Build, reports: Path) -> Path:
    """The local folder for a build. It is always the same, so no build is downloaded twice."""
    if build.job.names[-1].startswith("PR-"):
        reports /= "pull-requests"  # they are no part of the branch's history
    job = re.sub(r"\W+", "-", str(build.job), flags=re.A)[-100:].strip("-")
    return reports / f"{build.started:%Y%m%d-%H%M%S}-{job}-{build.number}"


def archived_runs(server: Server, build: Build, reports: Path) -> dict[Path, tuple[str, list[str]]]:
    """By its local folder, each of a build's runs: where it is archived, and its files."""
    artifacts = server.read(build.path, "artifacts[relativePath]").get("artifacts", [])
    paths, folder = (
        [artifact["relativePath"] for artifact in artifacts],
        pulled_folder(build, reports),
    )
    tops = {folder: ARCHIVE}
    if ARCHIVE + RESULTS not in paths:  # a build of several stacks has a folder for each
        found = (re.fullmatch(rf"({ARCHIVE}([\w.-]+)/){RESULTS}", path) for path in paths)
        tops = {folder.with_name(f"{folder.name}-{run[2]}"): run[1] for run in found if run}
    return {
        local: (top, [path.removeprefix(top) for path in paths if path.startswith(top)])
        for local, top in tops.items()
    }


def pull(server: Server, build: Build, folder: Path, top: str, names: list[str]) -> None:
    """Download the files that are archived under `top` to `folder`, atomically."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    # One level down, so that a reader of */results.json never sees a partial run.
    with tempfile.TemporaryDirectory(prefix=".pull-", dir=folder.parent) as scratch:
        draft, bytes_left = Path(scratch) / "run", MAX_RUN_BYTES
        for name in names:
            if not name.startswith(_NOT_DOWNLOADED):
                file = draft / _checked_path(name)
                file.parent.mkdir(parents=True, exist_ok=True)
                artifact = f"{build.path}/artifact/{quote(top + name)}"
                bytes_left -= server.download(artifact, file, bytes_left)
        _check(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not (folder / RESULTS).is_file():  # or else another pull was first
                raise InputError(f"{folder} is in the way. Move it, and pull again.") from None


def _check(draft: Path) -> None:
    """Raise InputError if the downloaded run is damaged, or names a log outside its folder."""
    run = read_stored(Run, draft / RESULTS, FORMAT, "Look at that build's archive.")
    for case in run.cases:
        if case.log:  # reports and tickets will open it
            _checked_path(case.log)


def _checked_path(name: str) -> str:
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise InputError(f"It names a file outside the run's folder: {name!r}.")
    return name

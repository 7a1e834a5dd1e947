"""Copies a run into the workspace, the only place that Jenkins publishes from."""

import shutil
from pathlib import Path

from harness.report.terminal import summary
from harness.results.folder import RunFolder
from harness.results.run import load_run
from harness.util.credentials import scrub_file
from harness.util.errors import InputError
from harness.util.files import shown, write_text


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

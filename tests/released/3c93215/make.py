"""Made stored/ from project/, with the harness of the commit that this folder is named after.

The kept stack's packages are other people's, so their tree is left out, and the test makes it.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import HARNESS, REPOSITORY, Project
from tests.released import machine

RELEASE = Path(__file__).resolve().parent
KEPT = [
    "project/baselines/*.json",
    "project/known-failures.toml",
    "project/reports/night/*.json*",
    "project/reports/night/[elt]*/*",
    "project/reports/night/workers/0001/*",
    "cache/jax-harness/store/v1/trees/*/checks/*.py",
]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        project, release = Project(Path(scratch)), Path(scratch, "release")
        machine.set_up_small_stack(project, RELEASE)
        release.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE.name], cwd=REPOSITORY)
        subprocess.run(["tar", "x"], input=archive, cwd=release, check=True)
        for code, line in [
            (0, "baseline record checks --reason First"),
            (1, "run checks --out reports/night"),
            (0, "explain reports/night"),
            (0, "tickets reports/night"),
            (0, "known add reports/night --reason Later"),
        ]:
            done = project.call([*HARNESS, *line.split()], PYTHONPATH=str(release))
            assert done.code == code, done.out + done.err
        store(project)


def store(project):
    folder = project.root.parent
    baseline = json.loads((project.root / "baselines/cpu-lab.json").read_text())
    (recording,) = baseline["recordings"].values()
    (packages,) = (d for d, tree in recording["kept"]["trees"].items() if tree["site"])
    values = machine.kept_placeholders(project, packages)
    shutil.rmtree(RELEASE / "stored", ignore_errors=True)
    for pattern in KEPT:
        files = list(filter(Path.is_file, folder.glob(pattern)))
        assert files, pattern
        for file in files:
            text = re.sub(
                rf'("host": "|Host: ){re.escape(platform.node())}', r"\1node1", file.read_text()
            )
            for placeholder, value in values.items():
                text = text.replace(value, placeholder)
            for private in (str(REPOSITORY), sys.prefix, sys.base_prefix):
                assert private not in text, text
            target = RELEASE / "stored" / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text)


if __name__ == "__main__":
    main()

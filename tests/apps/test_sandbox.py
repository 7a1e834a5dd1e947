"""An application reads its files where they are, and changes none."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.config.settings import PACKAGE

DRIVER = """
import os, sys
from pathlib import Path
from harness.apps.worker import kernel, sandbox

top, way = Path(sys.argv[1]), sys.argv[2]

def refuse(*_):
    raise OSError("not here")

if way == "unprivileged" and not os.geteuid():
    os.setgroups([54321]), os.setgid(65534), os.setuid(65534)
    kernel._LIBC.prctl(4, 1)  # or /proc/self stays root's
if way in ("mirror", "neither"):
    kernel.unshare_mounts = refuse
if way == "neither":
    kernel.allow_writes_only_in = refuse
hidden = [top / "home/run"]
if way == "busy":  # a file and a run go after the view is laid out, beside somebody's mount
    (top / "passing").touch(), (top / "pruned").mkdir(), hidden.append(top / "pruned")
    mounts, unshare = kernel.mount_points(), kernel.unshare_mounts
    kernel.mount_points = lambda: [*mounts, top / "mounted"]

    def remove_and_unshare():
        (top / "passing").unlink(), (top / "pruned").rmdir()
        return unshare()

    kernel.unshare_mounts = remove_and_unshare
access = sandbox.Access(top / "home", [], hidden, [])
box = sandbox.Sandbox(access, top / "scratch")
os.waitpid(box.start(["/bin/sh", "-c", sys.argv[3]], {"PATH": os.defpath}, 1), 0)
for path, file in box.written():
    print("wrote", os.path.relpath(path, top), file.read_text().split())
box.close()
"""
COMMAND = """
cat input ../beside; ls run; wc -c < large
echo new > input; echo more >> logs/log; mkdir out; echo made > out/file; rm doomed
echo spoilt > {top}/checkpoint
"""
FILES = {
    "home/input": "input\n",
    "home/logs/log": "line\n",
    "home/doomed": "",
    "home/large": "x" * (2 << 20),
    "home/run/output": "",
    "beside": "beside\n",
    "checkpoint": "real\n",
}


def run_in(way):
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        for name, text in FILES.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)
        (top / "scratch").mkdir()
        for path in [top, *top.rglob("*")]:
            path.chmod(0o777)
            if not os.geteuid():  # as a project's folder on a cluster: another group's
                os.chown(path, 65534, 54321 if path.is_relative_to(top / "home") else 65534)
        command = [sys.executable, "-c", DRIVER, folder, way, COMMAND.format(top=top)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE.parent)
        left = {str(f.relative_to(top)): f.read_text() for f in top.rglob("*") if f.is_file()}
    assert left == FILES
    return done


@pytest.mark.parametrize("way", ["overlays", "unprivileged", "busy", "mirror"])
def test_it_reads_as_at_home_and_its_writes_land_elsewhere(way):
    done = run_in(way)
    lines = done.stdout.splitlines()
    assert lines[:3] == ["input", "beside", str(2 << 20)], done.stderr
    absolute = [] if way == "mirror" else ["wrote checkpoint ['spoilt']"]
    assert sorted(lines[3:]) == [
        *absolute,
        "wrote home/input ['new']",
        "wrote home/logs/log ['line', 'more']",
        "wrote home/out/file ['made']",
    ]
    assert ("Permission denied" in done.stderr) == (way == "mirror")


def test_it_is_not_run_where_nothing_can_protect_the_files():
    done = run_in("neither")
    assert "cannot protect your files" in done.stderr
    assert not done.stdout

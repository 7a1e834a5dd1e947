"""What every command shares."""

import os
import pty
import subprocess

import pytest

from harness import __version__
from harness.cli import main
from tests.conftest import HARNESS


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"harness {__version__}\n"


def test_verbose_logs_each_process_without_secrets(project):
    project.write("harness.toml", "[stacks.default]\nsetup = ': https://ada:hunter22@example.org'")
    project.write("test_a.py", "def test_a(): pass")
    done = project.harness("-v", "run", "test_a.py", "--out", "out")
    assert "harness.worker.main" in done.err and "https://example.org" in done.err
    assert "hunter22" not in done.err and "harness.worker.main" not in done.out
    assert "Wrote" in project.harness("run", "--resume", "out", "-v").err


def test_a_terminal_gets_one_line_of_progress_which_is_then_erased(project):
    project.write("test_a.py", "def test_a(): pass")
    screen, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm", "COLUMNS": "24"}
    command = [*HARNESS, "run", "test_a.py"]
    subprocess.run(command, cwd=project.root, env=env, stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert "running paths" in shown and shown.count("\n") == 1
    assert shown.endswith("\x1b[2K")

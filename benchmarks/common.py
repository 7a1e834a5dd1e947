"""What the benchmarks share: calling the harness as a user does, and timing a command."""

import subprocess
import sys
import time
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

HARNESS = [sys.executable, "-m", "harness"]
REPOSITORY = Path(__file__).resolve().parent.parent


def timed(
    command: Sequence[object],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    codes: Container[int] = (0, 1, 3),
) -> float:
    """The wall time of a command. Its verdict is in its files; any other exit code stops us."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode not in codes:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return time.perf_counter() - started

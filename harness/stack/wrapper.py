"""Starts a stack's processes through its wrapper: the controller's half of worker/relay.py."""

import contextlib
import json
import os
import re
import select
import shlex
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from harness.shared.relaying import EXIT_CODE, LAUNCH, REPLIES, REQUESTS
from harness.stack.images import Image
from harness.util import processes
from harness.util.cache import cache_key, scratch_folder
from harness.util.credentials import without_secrets
from harness.util.errors import InputError

EACH_FOLDER, ALL_MOUNTS = "{folder}", "{mounts}"
IMAGE, CONTAINER = "{image}", "{container}"
ANSWER_SECONDS = 2
EXIT_SECONDS = 10
"""For the wrapper to remove its container, and so free the device."""
WRAPPER_FAILED = 125
"""The exit code of a command that a wrapper never ran to its end, though it exited with 0."""


@dataclass(frozen=True)
class Wrapper:
    words: Sequence[str]
    env: Mapping[str, str]
    """That of the wrapper itself, outside the container."""
    root: Path
    folders: Sequence[Path]
    """Those that every process must see."""
    scratch: Path
    """A folder inside one of them, for temporary files."""
    relay: Sequence[str] = field(default_factory=tuple)
    """The command that starts the relay, once the stack's Python is known."""
    image: Image | None = None

    def command(self, more: Iterable[Path] = ()) -> list[str]:
        """The wrapper's words, with the folders filled in. Raises InputError if one cannot be."""
        folders = _outermost([*self.folders, *more])
        words = []
        image = self.image or Image("", "")
        # Pyxis starts any container that has the name, whatever its image, and names outlive a job.
        name = "harness-" + cache_key(image.reference, image.digest, self.env.get("SLURM_JOB_ID"))
        for word in self.words:
            if IMAGE in word or CONTAINER in word:
                words.append(word.replace(CONTAINER, name).replace(IMAGE, image.reference))
            elif EACH_FOLDER in word:
                words += [
                    w.replace(EACH_FOLDER, folder) for folder in folders for w in word.split()
                ]
            else:
                words.append(word.replace(ALL_MOUNTS, ",".join(f"{f}:{f}" for f in folders)))
        joined = any(re.search(r"\{mounts\}|[=:,]\{folder\}|\{folder\}[:,]", w) for w in self.words)
        if joined and (odd := [folder for folder in folders if re.search("[:,]", folder)]):
            raise InputError(f"A wrapper cannot bind {odd[0]}. Take the colon or comma out of it.")
        return words

    def shell(self, script: str, env: Mapping[str, str], timeout: float) -> processes.Finished:
        """Run bash lines in the project's folder, with `env` added to the container's variables."""
        exports = [f"export {k}={shlex.quote(v)} 2>/dev/null" for k, v in env.items()]
        lines = [*exports, f"cd {shlex.quote(str(self.root))} || exit", script]
        with scratch_folder(self.scratch) as folder:
            (file := Path(folder, "script.sh")).write_bytes(os.fsencode("\n".join(lines)))
            command = [*self.command(), "/bin/bash", str(file)]
            return processes.run(command, timeout, self.env, self.root)


def _outermost(paths: Iterable[Path]) -> list[str]:
    """The folders that exist, by their names and their real paths, less those inside another."""
    found = {form for path in paths if path.is_dir() for form in (path.absolute(), path.resolve())}
    return sorted(str(path) for path in found if found.isdisjoint(path.parents))


class WrappedChild:
    """A command inside a wrapper. It has the methods of a Child, and its files must have names."""

    def __init__(
        self,
        wrapper: Wrapper,
        folders: Iterable[Path],
        prefix: Sequence[str],
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None,
        stdout: IO[bytes],
        stderr: IO[bytes],
    ) -> None:
        cwd, tag = cwd or wrapper.root, processes.new_tag()
        words = wrapper.command([*folders, cwd])
        self._scratch = scratch_folder(wrapper.scratch)
        self._home = home = Path(self._scratch.name)
        launch = {
            "command": list(command),
            "env": {**without_secrets(env), tag: "1"},
            "cwd": str(cwd),
            "stdout": stdout.name,
            "stderr": stderr.name,
        }
        (home / LAUNCH).write_text(json.dumps(launch))
        for name in (REQUESTS, REPLIES):
            os.mkfifo(home / name)
        self._requests, self._replies = (os.open(home / n, os.O_RDWR) for n in (REQUESTS, REPLIES))
        self._unanswered = 0
        self._ended = False
        self._code: int | None = None
        outside = [*prefix, *words, *wrapper.relay, str(home)]
        self._wrapper = processes.Child(outside, wrapper.env, wrapper.root, stdout, stderr, tag)

    def poll(self) -> int | None:
        if self._ended:
            return self._code
        gone = self._wrapper.poll()
        if (self._home / EXIT_CODE).exists():
            return int((self._home / EXIT_CODE).read_text())
        return None if gone is None else gone or WRAPPER_FAILED

    def wait(self, timeout: float) -> int | None:
        deadline = time.monotonic() + timeout
        while (code := self.poll()) is None and time.monotonic() < deadline:
            time.sleep(0.01)
        return code

    def send_signal(self, number: int) -> None:
        self._ask(int(number))

    def pin(self, cores: list[int]) -> None:
        self._ask(cores)

    def _ask(self, request: int | list[int]) -> None:
        """Wait until it is done, or a pause could come too late for the other worker's round."""
        if self._ended:
            return
        os.write(self._requests, json.dumps(request).encode() + b"\n")
        self._unanswered += 1
        deadline = time.monotonic() + (ANSWER_SECONDS if self._has_started() else 0)
        while self._unanswered and time.monotonic() < deadline and self.poll() is None:
            if select.select([self._replies], [], [], 0.01)[0]:
                self._unanswered -= len(os.read(self._replies, 4096))

    def _has_started(self) -> bool:
        return not (self._home / LAUNCH).exists()

    def end(self) -> None:
        if self._ended:
            return
        os.close(self._requests)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._wrapper.process.wait(EXIT_SECONDS if self._has_started() else 0)
        finally:
            self._wrapper.end()
            self._code, self._ended = self.poll(), True
            os.close(self._replies)
            self._scratch.cleanup()

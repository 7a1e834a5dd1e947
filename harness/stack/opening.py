"""A stack, made ready to run things in: its interpreter and its environment."""

import functools
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from harness.config.settings import BUNDLED, PACKAGE, Config
from harness.shared.caches import without_caches
from harness.shared.fingerprint import BackendDefinition
from harness.stack.images import find_image
from harness.stack.variables import variables_to_carry
from harness.stack.wrapper import CONTAINER, IMAGE, WrappedChild, Wrapper
from harness.util import processes
from harness.util.cache import scratch_folder
from harness.util.credentials import without_secrets
from harness.util.errors import InputError, StackError
from harness.util.files import located

SETUP_SECONDS = 300

# The first NUL ends whatever came before, such as the banner of an image's entry point.
_PRINT = r"printf '\0' && /usr/bin/env -0"
# pytest's own variables could quietly change what is selected.
_WITHHELD = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER")
# Every shell on the way to a worker may change these.
SHELLS_OWN = re.compile(r"_|SHLVL|(OLD)?PWD|PS\d|IFS|LINES|COLUMNS|SHELLOPTS|BASH.*|OPT(IND|ERR)")


@dataclass(frozen=True)
class Overlay:
    """Packages in a folder of their own, to be imported in place of a stack's."""

    folder: Path
    libraries: Sequence[str] = ()
    """The folders in which their native libraries must look for others."""
    under_test: bool = False
    """They are the wheels of `--install`, and each worker checks that it imports them."""


@dataclass(frozen=True)
class Stack:
    name: str
    python: str
    env: Mapping[str, str]
    overlays: tuple[Overlay, ...] = ()
    """In the order in which they are imported from, which is before all else."""
    own_variables: frozenset[str] = frozenset()
    """The names of those that its config gives, or that its set-up lines change."""
    inherited: Mapping[str, str] = field(default_factory=dict)
    """The caller's variables, before those changes."""
    kept_variables: Callable[[Mapping[str, str]], dict[str, str]] | None = None
    """Only a kept stack has it. Makes its `env` from the variables of a cluster's node."""
    backends: Sequence[BackendDefinition] = ()
    """Those that the config defines."""
    wrapper: Wrapper | None = None
    """If it has one, its `python` and `env` are those inside."""

    def with_overlay(self, overlay: Overlay) -> "Stack":
        """The stack with these packages first, and their libraries last, as with an rpath."""
        env = {**self.env, "PYTHONPATH": search_path(overlay.folder, self.env.get("PYTHONPATH"))}
        if overlay.libraries:
            env["LD_LIBRARY_PATH"] = search_path(env.get("LD_LIBRARY_PATH"), *overlay.libraries)
        return replace(self, env=env, overlays=(overlay, *self.overlays))

    @property
    def overlay_folders(self) -> tuple[Path, ...]:
        return tuple(overlay.folder for overlay in self.overlays)

    def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: Path | None,
        stdout: IO[bytes],
        stderr: IO[bytes],
        folders: Sequence[Path] = (),
        prefix: Sequence[str] = (),
    ) -> processes.Process:
        """Start a command in the stack. A container is shown `folders`, and follows `prefix`."""
        if self.wrapper is None:
            return processes.Child([*prefix, *command], env, cwd, stdout, stderr)
        folders = [*folders, *self.overlay_folders]
        return WrappedChild(self.wrapper, folders, prefix, command, env, cwd, stdout, stderr)

    def run(
        self,
        command: Sequence[str],
        timeout: float,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        folders: Sequence[Path] = (),
    ) -> processes.Finished:
        """Run a command in the stack to its end, by default with the stack's variables."""
        start = functools.partial(self.start, folders=folders)
        scratch = self.wrapper.scratch if self.wrapper else None
        return processes.run(command, timeout, env or self.env, cwd, start, scratch)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder that the stack's processes see too."""
        own = self.wrapper and scratch_folder(self.wrapper.scratch)
        with own or tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def search_path(*entries: str | Path | None) -> str:
    """The value for a variable such as PYTHONPATH. Empty entries are left out."""
    return os.pathsep.join(str(entry) for entry in entries if entry)


def boot_command(python: str, module: str, *arguments: str) -> list[str]:
    """The command that calls `module.main(*arguments)`, in a Python that may lack the harness."""
    return [python, "-u", str(PACKAGE / "boot.py"), module, *arguments]


def open_stack(config: Config, name: str, environ: Mapping[str, str] | None = None) -> Stack:
    """Run the stack's set-up lines once, and keep the environment that they leave.

    Raises StackError if they fail, and InputError if its Python does not exist.
    """
    settings, root = config.stack(name), config.root
    environ, wrapper = environ or os.environ, None
    if bool(settings.image) != any(IMAGE in word for word in settings.wrapper):
        raise InputError(
            f"{config.file}: stacks.{name} needs both an `image` and a `wrapper` that has {IMAGE} "
            "in its place, or neither."
        )
    if settings.wrapper:
        wrapper = _wrapper_of(config, name, environ)
        environ = variables_inside(name, wrapper, environ)
    inherited = environment_after(name, [], {}, environ, root)
    env = environment_after(name, settings.setup, settings.env, environ, root, wrapper)
    changed = (key for key in env if env[key] != inherited.get(key) or key in settings.env)
    own = frozenset(key for key in changed if not SHELLS_OWN.fullmatch(key))
    python = _find_python(settings.python, env, root, wrapper)
    if python is None:
        raise InputError(
            f"{config.file}: stacks.{name}.python is '{settings.python or 'python3'}', which is "
            f"no program {'inside its wrapper' if wrapper else 'here'}. "
            "Give the path of the environment's bin/python."
        )
    backends = [backend.definition(key, root) for key, backend in config.backends.items()]
    return Stack(
        name,
        python,
        env,
        own_variables=own,
        inherited=inherited,
        backends=backends,
        wrapper=wrapper and with_relay(wrapper, python, env),
    )


def with_relay(wrapper: Wrapper, python: str, env: Mapping[str, str]) -> Wrapper:
    """The wrapper, ready to start processes. A Python from a module may need its libraries."""
    needed = [f"{key}={env[key]}" for key in ("PATH", "LD_LIBRARY_PATH") if key in env]
    relay = ["/usr/bin/env", *needed, *boot_command(python, "harness.worker.relay")]
    return replace(wrapper, relay=relay)


def is_the_hosts(stack: Stack, path: Path) -> bool:
    """Whether a path in a stack's container is the very file that the host has there."""
    ask = "import os, sys; s = os.stat(sys.argv[1]); print(s.st_ino, s.st_mtime_ns)"
    said = stack.run([stack.python, "-c", ask, str(path)], SETUP_SECONDS).stdout.split()[-2:]
    return path.exists() and said == [str(path.stat().st_ino), str(path.stat().st_mtime_ns)]


def _find_python(
    given: str | None, env: Mapping[str, str], root: Path, wrapper: Wrapper | None
) -> str | None:
    """Links stay unresolved: a virtual environment's python is one."""
    wanted = str(located(given, root)) if given and os.sep in given else given
    if wrapper is None:
        return shutil.which(wanted, path=env.get("PATH")) if wanted else sys.executable
    names = [wanted] if wanted else [sys.executable, "python3"]
    script = " || ".join(f"type -P {shlex.quote(name)}" for name in names)
    done = wrapper.shell(script, {"PATH": env.get("PATH", os.defpath)}, SETUP_SECONDS)
    return done.stdout.strip().rpartition("\n")[2] if done.code == 0 else None


def _wrapper_of(config: Config, name: str, environ: Mapping[str, str]) -> Wrapper:
    settings = config.stack(name)
    program, *words = settings.wrapper
    program = str(located(program, config.root)) if os.sep in program else program
    if not shutil.which(program, path=environ.get("PATH")):
        raise InputError(
            f"{config.file}: stacks.{name}.wrapper starts with '{program}', which is no program "
            "here. Install it, or give the command as a list with one word in each item."
        )
    # Search paths are for the inside, and could keep the wrapper itself from starting.
    declared = {k: v for k, v in settings.env.items() if not k.endswith(("PATH", "PRELOAD"))}
    scratch = config.cache / "wrapped"
    scratch_folder(scratch).cleanup()  # it must exist to be bound
    folders = [config.root, PACKAGE, BUNDLED / "suites", config.cache]
    env = without_secrets(environ) | declared
    if any(w.startswith("--container-name") and CONTAINER not in w for w in words):
        raise InputError(
            f"{config.file}: stacks.{name}.wrapper gives its container a fixed name, so Pyxis "
            f"would run whichever image had that name first. Write --container-name={CONTAINER}."
        )
    words = [program, *words]
    image = settings.image and find_image(settings.image, words, env, config.root, config.cache)
    return Wrapper(words, env, config.root, folders, scratch, image=image or None)


def variables_inside(name: str, wrapper: Wrapper, environ: Mapping[str, str]) -> dict[str, str]:
    """The container's own, and those of the caller's that go in. Raises StackError.

    A container may see the user's home, where a jax in ~/.local would hide the image's.
    """
    done = wrapper.shell(
        f"ls {shlex.quote(str(PACKAGE))} >/dev/null && {_PRINT}", {}, SETUP_SECONDS
    )
    if done.code != 0 or "\0" not in done.stdout:
        said = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise StackError(
            f"The wrapper of stack '{name}' {processes.describe_exit(done.code)}, and did not run "
            "its command. It must have /bin/bash, wait for the command, and bind each {folder} "
            f"at the same path. It was: {shlex.join(wrapper.command())}\n{said}".strip()
        )
    own = {"PYTHONNOUSERSITE": "1"} | _printed_variables(done.stdout)
    return own | variables_to_carry(environ)


def environment_after(
    name: str,
    setup: list[str],
    declared: dict[str, str],
    environ: Mapping[str, str],
    root: Path,
    wrapper: Wrapper | None = None,
) -> dict[str, str]:
    """The caller's variables, as a stack's set-up lines and then its own variables change them."""
    env = {k: v for k, v in without_secrets(environ).items() if k not in _WITHHELD}
    env.setdefault("TPU_SKIP_MDS_QUERY", "1")
    env = anchored(env, Path.cwd())
    if setup:
        env = _after_setup(name, setup, env | declared, root, wrapper)
    return without_caches(anchored(env | declared, root))


def anchored(env: dict[str, str], folder: Path) -> dict[str, str]:
    """Make search paths absolute, so that the probe and every worker find the same code."""
    lists = {name: env[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if env.get(name)}
    return env | {
        name: os.pathsep.join(str(folder / entry) for entry in value.split(os.pathsep) if entry)
        for name, value in lists.items()
    }


def checked_lines(lines: list[str]) -> list[str]:
    """Bash lines that end the script, and say so, when one fails.

    Not `set -e`: vendors' scripts, setvars.sh among them, do not survive it.
    """
    return [
        f"{{ {line}\n}} >&2 || {{ echo failed: {shlex.quote(line)} >&2; exit 1; }}"
        for line in lines
        if line
    ]


def _after_setup(
    name: str, lines: list[str], env: dict[str, str], cwd: Path, wrapper: Wrapper | None
) -> dict[str, str]:
    script = "\n".join([*checked_lines(lines), _PRINT])
    if wrapper:
        done = wrapper.shell(script, env, SETUP_SECONDS)
    else:
        done = processes.run(["/bin/bash", "-c", script], SETUP_SECONDS, env, cwd)
    if done.code != 0 or not done.stdout:
        said = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise StackError(
            f"The set-up of stack '{name}' {processes.describe_exit(done.code)} before its end. "
            f"Try stacks.{name}.setup in bash.\n{said}".strip()
        )
    return _printed_variables(done.stdout)


def _printed_variables(output: str) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in output.split("\0")[1:-1])
    return {key: value for key, _, value in pairs if not key.startswith("HARNESS_PROCESS_")}

"""A project folder in which tests use the harness as its users do: through its command line."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from harness.results.run import load_run
from tests import forked

REPOSITORY = Path(__file__).parent.parent
HARNESS = [sys.executable, "-m", "harness"]
MACHINES = {
    "cpu": {"packages": {}},
    "cuda": {
        "name": "cuda",
        "platform": "gpu",
        "kind": "NVIDIA A100",
        "packages": {"jax-cuda12-plugin": "0.4.38"},
    },
    "xpu": {
        "name": "sycl",
        "platform": "sycl",
        "kind": "Intel(R) Data Center GPU Max 1550",
        "packages": {"intel-extension-for-openxla": "0.6.0"},
    },
    "rocm": {
        "name": "rocm",
        "platform": "gpu",
        "kind": "AMD Instinct MI300X",
        "packages": {"jax-rocm7-plugin": "0.4.38"},
    },
    "mine": {"name": "mine", "platform": "npu", "kind": "N1", "packages": {}},
}

# The variables that find programs, packages and a language, and those that are for the tests.
NEEDED = re.compile(
    r"PATH|LD_LIBRARY_PATH|HOME|USER|LOGNAME|TMPDIR|LANG|LC_ALL|JAVA_HOME|\w*_CA_BUNDLE"
    r"|(PIP|UV|SSL|PYENV|PYTEST_XDIST|REQUIRE|HARNESS_TEST)_\w+|(?i:\w+_proxy)"
    r"|TPU_SKIP_MDS_QUERY|SLURM_PREFIX|OUTER_NAMESPACES"
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """No test may depend on the caller's variables."""
    for name in [name for name in os.environ if not NEEDED.fullmatch(name)]:
        del os.environ[name]


@dataclass
class Done:
    code: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def run(self):
        return load_run(self.folder)

    @property
    def cases(self):
        """By the test's own name, or by the file's."""
        return {case.id.rpartition("::")[2]: case for case in self.run.cases}

    @property
    def outcomes(self):
        return {name: case.outcome for name, case in self.cases.items()}

    def log(self, name):
        return (self.folder / self.cases[name].log).read_text()


class Project:
    def __init__(self, folder):
        self.root = folder / "project"
        self.root.mkdir()
        self.site = folder / "site"
        self.runs = 0
        self.fork_workers = False
        """Turn it off in a test of how a worker's interpreter starts or ends."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        self.env = inherited | {
            "PYTHONPATH": str(REPOSITORY),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "XDG_DATA_HOME": str(folder / "data"),
            "TPU_SKIP_MDS_QUERY": "1",
            # Hypothesis's plugin alone would double the time that each worker takes to start.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "pytest_benchmark.plugin",
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def stand_in(self, backend="cpu", packages=None, **facts):
        """Replace jax with tests/standin, which starts ten times faster and can play a GPU."""
        self.fork_workers = True
        machine = {"count": 1, **MACHINES[backend], **facts}
        shutil.rmtree(self.site, ignore_errors=True)
        shutil.copytree(REPOSITORY / "tests" / "standin", self.site)
        plugins = machine["packages"] if packages is None else packages
        for name, version in {"jax": "0.4.38", "jaxlib": "0.4.38", **plugins}.items():
            info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
            if name == "jaxlib":  # or it would count as uninstalled, except in a forked probe
                (info / "RECORD").write_text("small_numpy.py,,\n")
        (self.site / "machine.json").write_text(json.dumps(machine))
        self.env["STANDIN"] = str(self.site / "machine.json")
        self.env["PYTHONPATH"] = os.pathsep.join([str(self.site), str(REPOSITORY)])
        return self

    def tool(self, name, script):
        """Put a shell script on the project's PATH."""
        self.write(f"bin/{name}", f"#!/bin/sh\n{textwrap.dedent(script)}").chmod(0o755)
        self.env["PATH"] = f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def wheel(self, name, version, files, requires="pytest", tag="py3-none-any"):
        path = self.root / "dist" / f"{name}-{version}-{tag}.whl"
        path.parent.mkdir(exist_ok=True)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        info = {
            "METADATA": f"{metadata}Requires-Dist: {requires}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in info.items():
                wheel.writestr(f"{name}-{version}.dist-info/{member}", text)
            for member, text in files.items():
                wheel.writestr(member, text)
        return path

    def call(self, command, **env):
        done = subprocess.run(
            command, cwd=self.root, env=self.env | env, capture_output=True, text=True, timeout=600
        )
        return Done(done.returncode, done.stdout, done.stderr)

    def harness(self, *arguments, **env):
        words = list(map(str, arguments))
        done = Done(*forked.run(words, self.root, self.env | env, 600, self.fork_workers))
        assert "Traceback" not in done.err, done.err
        return done

    def run(self, *arguments, **env):
        self.runs += 1
        folder = self.root / "reports" / str(self.runs)
        done = self.harness("run", *arguments, "--out", folder, **env)
        done.folder = folder
        return done

    def resume(self, folder):
        done = self.harness("run", "--resume", folder)
        done.folder = folder
        return done

    def shell(self, line):
        """Run a command that the harness printed."""
        self.tool("harness", f'exec {sys.executable} -m harness "$@"')
        return self.call(["sh", "-c", line])

    def pytest(self, *arguments, **env):
        return self.call(
            [sys.executable, "-m", "pytest", "-p", "harness.plugin", *arguments], **env
        )

    def start(self, *arguments):
        return subprocess.Popen(
            [*HARNESS, *arguments], cwd=self.root, env=self.env, stdout=subprocess.PIPE, text=True
        )

    @staticmethod
    def alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.05)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Keep the commands that run in this process out of the user's cache and store."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture
def real(tmp_path):
    """A project whose stack has the real jax."""
    return Project(tmp_path)


@pytest.fixture
def project(real):
    """A project whose stack has the stand-in, on the CPU."""
    return real.stand_in()

"""Images in the real Apptainer and Podman, if they are on PATH. conda-forge has both.

Each image holds the stand-in for jax, and borrows the host's system and Python.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.results.bisection import load_bisection
from tests.cluster.clusters import StandIn

BORROWED = [
    f for f in ("/usr", "/etc/alternatives", sys.base_prefix, sys.prefix) if Path(f).exists()
]
SPEED = """
    import itertools, pathlib, pytest
    cost, ticks = float(pathlib.Path("/opt/jax/cost").read_text()), itertools.count()
    @pytest.mark.benchmark(timer=lambda: next(ticks) * cost)
    def test_speed(benchmark): benchmark.pedantic(int, rounds=3)
    def test_right(): assert cost < 0.003
"""


class Runtime:
    def __init__(self, project, name):
        self.project, self.name, self.folder = project, name, project.root.parent
        if not (program := shutil.which(name)):
            pytest.skip(f"{name} is not installed")
        if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
            pytest.skip("this machine allows no user namespaces")
        project.stand_in().write("checks/test_a.py", SPEED)
        project.env["HOME"] = str(self.folder)
        if name == "apptainer":
            self.words = [name, "-s", "exec", "--userns", "--cleanenv", "--bind {folder}"]
            self.words += [f"--bind={folder}" for folder in BORROWED]
        else:
            (policy := self.folder / ".config/containers").mkdir(parents=True)
            policy.joinpath("policy.json").write_text(
                '{"default":[{"type":"insecureAcceptAnything"}]}'
            )
            self.engine = [program, f"--root={self.folder}/images", "--storage-driver=vfs"]
            self.words = [*self.engine, "run", "--rm", "--network=none", "-v {folder}:{folder}"]
            self.words += [f"--volume={folder}:{folder}:ro" for folder in BORROWED]

    def call(self, *command):
        subprocess.run(command, check=True, capture_output=True, env=self.project.env)

    def build(self, tag, cost):
        """Returns the image's name. An image that had it is gone afterwards."""
        shutil.rmtree(root := self.folder / "root", ignore_errors=True)
        shutil.copytree(self.project.site, root / "opt/jax")
        (root / "opt/jax/cost").write_text(str(cost))
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        for name in ("etc", "tmp", "var/tmp", "proc", "sys", "dev", "usr"):
            (root / name).mkdir(parents=True)
        if self.name == "apptainer":
            self.call(self.name, "build", "--force", image := f"{self.folder}/{tag}.sif", root)
            return image
        self.call(*self.engine, "rmi", "--ignore", image := f"localhost/jax:{tag}")
        archive = shutil.make_archive(self.folder / "root", "tar", root)
        self.call(*self.engine, "import", archive, image)
        return image

    def configure(self, image):
        self.project.fork_workers = False
        self.project.write(
            "harness.toml",
            f"""
            [stacks.default]
            wrapper = {json.dumps([*self.words, "{image}"])}
            image = "{image}"
            [stacks.default.env]
            PYTHONPATH = "/opt/jax"
            STANDIN = "/opt/jax/machine.json"
            PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"
            PYTEST_PLUGINS = "pytest_benchmark.plugin"
            """,
        )


@pytest.fixture(params=["apptainer", "podman"])
def runtime(request, project):
    return Runtime(project, request.param)


def test_a_baseline_pairs_with_its_image_after_the_tag_has_moved(project, runtime):
    runtime.configure(runtime.build("nightly", 0.001))
    done = project.harness("baseline", "record", "checks", "--processes", "3")
    assert done.code == 0, done.out + done.err
    runtime.build("nightly", 0.002)
    done = project.run("checks")
    [benchmark] = done.run.benchmarks
    assert (done.code, benchmark.verdict) == (1, "regression"), done.out + done.err
    assert benchmark.pairs and benchmark.ratio == pytest.approx(2, rel=0.01)
    assert "image: sha256:" in done.out


@pytest.mark.slow
def test_bisect_names_the_first_bad_image(project):
    runtime = Runtime(project, "apptainer")
    images = [runtime.build(f"day{n}", cost) for n, cost in enumerate([0.001, 0.002, 0.004, 0.005])]
    runtime.configure(images[0])
    out = project.root / "bisection"
    done = project.harness("bisect", "checks", "-k", "right", "--out", out, "--images", *images)
    assert (done.code, load_bisection(out).first_bad) == (0, images[2]), done.out + done.err
    assert f"Trying {images[1]}" in done.err


@pytest.mark.slow
def test_a_job_on_a_cluster_pairs_with_the_kept_image(project):
    runtime, cluster = Runtime(project, "apptainer"), StandIn(project)
    site = (cluster.site(nodes=1).project.root / "harness.toml").read_text()
    runtime.configure(runtime.build("nightly", 0.001))
    with (project.root / "harness.toml").open("a") as file:
        file.write(site)
    done = project.harness("baseline", "record", "checks", "--processes=3", "--site=test")
    assert done.code == 0, done.out + done.err
    runtime.build("nightly", 0.002)
    [benchmark] = cluster.run("checks", "-k", "speed").run.benchmarks
    cluster.drain()
    assert benchmark.pairs and benchmark.ratio == pytest.approx(2, rel=0.01)

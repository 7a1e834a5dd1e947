import json

import pytest

from harness.results.changes import stack_changes
from harness.shared.fingerprint import Fingerprint
from harness.stack import diagnosis
from harness.stack.probing import Probe

EXTENSION = "intel-extension-for-openxla"


def test_the_real_cpu_backend_works(real):
    done = real.harness("doctor")
    assert done.code == 0 and "The cpu backend works." in done.out


def test_a_flag_that_kills_real_jax_is_named(real):
    done = real.harness("doctor", XLA_FLAGS="--no_such_flag")
    assert done.code == 3 and "does not know --no_such_flag" in done.out


@pytest.mark.parametrize(
    ("machine", "env", "words"),
    [
        (
            {"name": "", "stderr": "libsycl.so.8: cannot open shared object file"},
            {},
            "cannot load libsycl.so.8. Load oneAPI 2025.1",
        ),
        ({"packages": {EXTENSION: "0.4.0"}}, {}, "pip install jax==0.4.26 jaxlib==0.4.26"),
        ({}, {"CMPLR_ROOT": "/opt/compiler/2024.2"}, "the stack has oneAPI 2024.2"),
        ({}, {"CMPLR_ROOT": "/opt/compiler/2025.0"}, "built with oneAPI 2025.1"),
        ({"count": 0}, {"ONEAPI_DEVICE_SELECTOR": "opencl:gpu"}, "hides Level Zero GPUs"),
        ({"count": 0}, {}, "found no GPU"),
        ({"dead": ["0"]}, {}, "device lost"),
        (
            {"packages": {"jax-oneapi-pjrt": "0.11.2"}, "name": "oneapi"},
            {},
            "does not match jaxlib",
        ),
    ],
)
def test_doctor_explains_an_xpu_stack(project, machine, env, words):
    done = project.stand_in("xpu", **machine).harness("doctor", **env)
    assert done.code == 3 and words in done.out


@pytest.mark.parametrize(
    ("logged", "driver", "words", "not_words"),
    [
        ("RuntimeError: Unable to load cuDNN. Is it installed?", "580.65", "load cuDNN", "no GPU"),
        ("RuntimeError: cuInit(0) failed: 803", "550.54", "CUDA 13, which needs 580", "cuDNN"),
        ("RuntimeError: cuInit(0) failed: NO_DEVICE", "580.65", "found no GPU", "too old"),
    ],
)
def test_a_cuda_plugin_that_fails_is_quoted(logged, driver, words, not_words):
    plugin = {"name": "jax-cuda13-plugin", "version": "0.10.2"}
    packages = dict.fromkeys(["jax", "jaxlib", plugin["name"]], "0.10.2")
    stack = Fingerprint(
        backend="cuda", platform="cuda", packages=packages, plugin=plugin, driver={"nvidia": driver}
    )
    found = Probe(stack, "Unable to initialize backend 'cuda'", f"Traceback:\n{logged}\n", None, [])
    said = " ".join(diagnosis._causes(found))
    assert words in said and not_words not in said


def test_auto_refuses_to_guess_between_two_plugins(project):
    done = project.stand_in("xpu", {EXTENSION: "0.6.0", "jax-cuda12-plugin": "1"}).harness("doctor")
    assert done.code == 2 and "--backend cuda or --backend xpu" in done.err


@pytest.mark.parametrize(
    ("lines", "code", "words"),
    [
        ('python = "envs/none/bin/python"', 2, "stacks.old.python"),
        ('setup = ["true", "module load oneapi"]', 3, "failed: module load oneapi"),
        ('python = "false"', 3, "exited with status 1"),
    ],
)
def test_a_stack_that_cannot_be_entered_is_explained(project, lines, code, words):
    project.write("harness.toml", f"[stacks.old]\n{lines}")
    done = project.harness("doctor", "--stack", "old")
    assert done.code == code and words in done.out + done.err


def test_a_run_records_plugin_driver_toolkit_devices_and_variables(project):
    banner = "INFO: Intel Extension for OpenXLA version: 0.6.0, commit: 655abd7e\n"
    project.stand_in("xpu", count=2, stderr=banner).write("checks/test_a.py", "def test_a(): pass")
    project.tool("xpu-smi", f"echo '{json.dumps({'driver_version': 16929133})}'")
    project.tool(
        "sycl-ls",
        """
        echo '[opencl:gpu][opencl:1] Intel(R) OpenCL Graphics, Max 1550 OpenCL 3.0 NEO [24.13]'
        echo '[level_zero:gpu][level_zero:0] Intel(R) Level-Zero, Max 1550 12.60.7 [1.3.29735+27]'
        """,
    )
    project.tool("icpx", "echo 'Intel(R) oneAPI DPC++/C++ Compiler 2025.1.1 (2025.1.1.20250418)'")
    project.tool("dpkg-query", "echo 'libze1 1.17.6-950~22.04'; exit 1")
    env = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "JAX_UPLOAD_TOKEN": "x", "EDITOR": "ed"}
    stack = project.run("checks", **env).run.stack
    assert stack.plugin == {"name": EXTENSION, "version": "0.6.0", "commit": "655abd7e"}
    assert stack.driver == {
        "driver_version": "16929133",
        "level_zero": "1.3.29735+27",
        "libze1": "1.17.6-950~22.04",
    }
    assert stack.toolkit["oneapi"] == "2025.1.1"
    assert (len(stack.devices), stack.hardware[-20:]) == (2, "Max 1550, whole card")
    assert env.keys() & stack.env.keys() == {"ZE_FLAT_DEVICE_HIERARCHY"}


def test_an_edited_jax_shows_in_the_fingerprint(project):
    record = "jax/__init__.py,sha256=other,1\njax/gone.py,sha256=other,1\n"
    (project.site / "jax-0.4.38.dist-info" / "RECORD").write_text(record)
    done = project.harness("doctor")
    assert "modified in 4 files: jax/__init__.py" in done.out and "half applied" in done.out


def test_changes_put_the_driver_first_and_ignore_placement():
    old = Fingerprint(packages={"jax": "1", "rich": "1"}, driver={"nvidia": "550"}, host="a")
    env = {"CUDA_VISIBLE_DEVICES": "3", "XLA_FLAGS": "-x"}
    new = Fingerprint(packages={"jax": "2"}, driver={"nvidia": "560"}, env=env, jax_digest="d")
    assert stack_changes(old, new) == [
        "driver nvidia: 550 -> 560",
        "jax: 1 -> 2",
        "$XLA_FLAGS: none -> -x",
        "package rich: 1 -> none",
    ]


@pytest.mark.slow
def test_the_self_test_holds_on_the_real_cpu(real):
    done = real.harness("doctor", "--self-test")
    assert done.code == 0 and done.out.count("\n  held  ") == 5
    assert not (real.root / "reports").exists()


def test_the_self_test_says_which_assumptions_a_device_breaks(project):
    project.stand_in("mine", count=2, exclusive=True)
    project.write("harness.toml", '[backends.mine]\nplatform = "mine"\nmask = "IGNORED"')
    done = project.harness("doctor", "--self-test", "--backend", "mine")
    assert "FAILED     masks: with IGNORED=0, 2 devices are left" in done.out
    assert "FAILED     two processes: " in done.out and "FAILED     clocks: " in done.out
    assert done.code == 3

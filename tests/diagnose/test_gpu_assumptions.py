"""What `explain` and the gate must allow for on a GPU, as the vendors' sources describe it."""

from types import SimpleNamespace

import pytest

from harness.backends import BACKENDS
from harness.diagnose.explain import culprits, failures
from harness.diagnose.explain.slowdowns import program_change
from harness.diagnose.explain.symptoms import Failure
from harness.runner.trials import Setting
from harness.shared.fingerprint import Fingerprint
from harness.stack.linking import link_packages, site_path
from harness.worker.memory import PeakMemory

H100 = Fingerprint(backend="cuda", devices=["NVIDIA H100"], hardware="NVIDIA H100")
PRODUCT = "stablehlo.dot_general %0, %1, precision = [%s] : (tensor<4xf32>) -> tensor<f32>"


def setting(stack):
    return Setting(SimpleNamespace(fingerprint=stack))


@pytest.mark.parametrize(
    ("witness", "precision", "blamed"),
    [("cpu", "DEFAULT", False), ("cpu", "HIGHEST", True), ("cuda", "DEFAULT", True)],
)
def test_tf32_is_no_fault_beside_the_cpu(witness, precision, blamed):
    program = SimpleNamespace(text=PRODUCT.replace("%s", precision))
    other = SimpleNamespace(setting=setting(Fingerprint(backend=witness)), action="run")
    assert (culprits.rounding(program, setting(H100), other) < 3e-4) == blamed


def test_wrong_values_that_autotuning_varies_are_searched_with_it_off():
    digits = iter(range(100, 200))

    def run(setting, **_):
        value = 7 if "--xla_gpu_autotune_level=0" in setting.flags else next(digits)
        return SimpleNamespace(outcome="failed", message=f"AssertionError: off by 0.{value}")

    trials, bad = SimpleNamespace(run=run, run_to_the_end=run), setting(H100)
    inquiry = SimpleNamespace(trials=trials, bad=bad, evidence=[], cures=[])
    steady = failures._steadied(inquiry, Failure(trials, bad, run(bad)))
    assert inquiry.bad.flags == ("--xla_gpu_autotune_level=0",)
    assert steady.effect(inquiry.bad.with_flags("--other")) == "same"


def test_the_autotuners_buffers_do_not_hide_a_rise_in_memory():
    def peak(scratch):
        program = SimpleNamespace(
            get_compiled_memory_stats=lambda: SimpleNamespace(temp_size_in_bytes=scratch)
        )
        device = SimpleNamespace(
            platform="gpu",
            client=SimpleNamespace(live_executables=lambda: [program]),
            memory_stats=lambda: {"bytes_in_use": 100, "peak_bytes_in_use": 1 << 30},
        )
        return PeakMemory().read(device)

    assert (peak(50), peak(500)) == (150, 600)


def test_changing_one_wheel_back_leaves_the_others_of_its_folder(tmp_path):
    files = {
        "nvidia_nccl_cu12": "nvidia/nccl/libnccl.so",
        "nvidia_cudnn_cu12": "nvidia/cudnn/libcudnn.so",
        "intel_sycl_rt": "../../libsycl.so",
    }
    old, new, mixed = (tmp_path / side / site_path("3.11") for side in ("old", "new", "mixed"))
    for site, text in ((old, "old"), (new, "new")):
        for package, file in files.items():
            (info := site / f"{package}-1.dist-info").mkdir(parents=True)
            (info / "RECORD").write_text(f"{file},,\n")
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).write_text(text)
    link_packages([old], {"nvidia-nccl-cu12", "intel-sycl-rt"}.__contains__, [new], mixed)
    assert [(mixed / file).read_text() for file in files.values()] == ["old", "new", "old"]


@pytest.mark.parametrize(
    ("backend", "plugin", "runtime", "extra"),
    [
        ("cuda", "jax-cuda12-plugin", "nvidia-cublas-cu12", "[with-cuda]"),
        ("cuda", "jax-cuda12-plugin", "numpy", ""),
        ("xpu", "jax-oneapi-plugin", "intel-sycl-rt", "[with-oneapi]"),
    ],
)
def test_a_plugin_is_pinned_with_its_runtime(backend, plugin, runtime, extra):
    assert BACKENDS[backend].with_runtime(plugin, {plugin: "1", runtime: "1"}) == plugin + extra


@pytest.mark.parametrize(
    ("more", "scratch", "words"),
    [
        ("", 8, "the same operations and temporary memory"),
        ("", 4096, "operations: the same. Its temporary memory: 8 -> 4,096 bytes"),
        ("  %c = f32[4]{0} copy(%a)\n", 8, "1 -> 2 (copy 0 -> 1)"),
    ],
)
def test_a_slowdown_says_how_the_program_changed(more, scratch, words):
    text = "  ROOT %b = f32[4]{0} fusion(%a), kind=kLoop\n"
    old = SimpleNamespace(optimized=text, temporary_bytes=8)
    assert words in program_change(
        old, SimpleNamespace(optimized=more + text, temporary_bytes=scratch)
    )

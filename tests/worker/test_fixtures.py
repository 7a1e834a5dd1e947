"""The fixtures, on real JAX."""

import json
import sys

import pytest

from harness.config.settings import GateConfig
from harness.gate.costs import paired_costs
from harness.results.run import Pair
from harness.shared.caches import without_caches

HEAD = "import jax, jax.numpy as jnp, numpy as np, time\n"


def test_jax_benchmark_returns_the_result_and_keeps_compile_time_and_memory_apart(real):
    source = """
def test_a(jax_benchmark, backend):
    jax_benchmark.throughput(1000, "cells")
    result = jax_benchmark(jax.jit(lambda x, by: x * by), jnp.ones(3), by=2)
    assert result.tolist() == [2, 2, 2] and result.devices() == {backend.device}
"""
    real.write("checks/test_a.py", HEAD + source)
    done = real.run("checks", "--backend", "cpu")
    (benchmark,) = done.run.benchmarks
    (sample,) = benchmark.samples
    assert done.code == 0 and sample.compile_seconds > 0 and sample.peak_bytes > 0
    assert (benchmark.throughput, benchmark.unit) == (pytest.approx(1000 / sample.seconds), "cells")


def test_a_benchmark_that_would_mislead_fails(real):
    source = """
def test_recompiles(jax_benchmark): jax_benchmark(lambda: jax.jit(lambda x: x + 1)(1.0))
def test_returns_nothing(jax_benchmark): jax_benchmark(lambda: None)
def test_elsewhere(benchmark):
    from harness.worker.timing import JaxBenchmark
    JaxBenchmark(benchmark, "cuda", {})(jnp.ones, 3)
"""
    real.write("test_a.py", HEAD + source)
    cache = {
        "JAX_COMPILATION_CACHE_DIR": "cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    done = real.pytest("--benchmark-disable", "-k", "not recompiles", **cache)
    assert not list(real.root.glob("cache/*"))
    assert "returned no JAX array" in done.out and "not on the cuda backend" in done.out
    message = real.run("test_a.py::test_recompiles").cases["test_recompiles"].message
    assert "inside the timed part" in message


@pytest.mark.parametrize("call", ["benchmark(step)", "benchmark.pedantic(step, rounds=3)"])
def test_the_plain_fixture_waits_for_the_device_too(real, call):
    source = f"""
import pytest
@pytest.mark.benchmark(max_time=0.01)
def test_a(benchmark):
    x, results = jnp.ones((600, 600)), []
    square = jax.jit(lambda x: x @ x @ x)
    def step():
        assert all(result.is_ready() for result in results)
        results[:] = [square(x)]
        return results[0]
    {call}
"""
    real.write("test_a.py", HEAD + source)
    done = real.run("test_a.py")
    assert done.outcomes == {"test_a": "passed"}
    assert json.loads((done.folder / "pytest-benchmark.json").read_text())["benchmarks"]


def test_plain_pytest_stops_if_the_backend_is_absent_or_a_test_leaves_it(project):
    source = "import jax\ndef test_a(): jax.config.update('jax_platforms', 'cpu'); jax.jit(abs)(1)"
    project.write("test_a.py", source)
    absent = project.pytest("--backend=cuda")
    assert absent.code == 3 and "no cuda plugin" in absent.err
    assert "Did you mean 'xpu'" in project.pytest("--backend=xp").err
    moved = project.stand_in("cuda").pytest("--backend=cuda")
    assert moved.code == 3 and "not on cuda" in moved.out


def test_the_plugin_stays_out_of_unrelated_projects(real):
    real.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--backend')")
    real.write("test_a.py", "import sys\ndef test_a(): assert 'harness' not in sys.modules")
    del real.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"], real.env["PYTEST_PLUGINS"]
    assert real.call([sys.executable, "-m", "pytest", "--backend=postgres"]).code == 0


def test_a_frozen_clock_stops_no_benchmark_and_a_lazy_one_is_refused(project):
    source = """
        import pytest, sys, time
        @pytest.fixture
        def frozen(monkeypatch):  # as freezegun does it: in every module that holds the function
            clocks = time.perf_counter, time.monotonic, time.process_time
            for module in list(sys.modules.values()):
                for name, value in list(getattr(module, "__dict__", {}).items()):
                    if any(value is c for c in clocks) and "benchmark" not in module.__name__:
                        monkeypatch.setattr(module, name, lambda: 0.0)
        @pytest.mark.benchmark(max_time=0.01)
        def test_frozen(benchmark, frozen): benchmark(sum, range(99))
        def test_generator(benchmark): benchmark(lambda: (n for n in range(9)))
        async def work(): pass
        def test_coroutine(benchmark): benchmark.pedantic(work)
    """
    project.write("t/test_a.py", source)
    project.write("harness.toml", 'suites.t = {paths = "t", timeout = 20}')
    done = project.run("t")
    assert done.cases["test_frozen"].outcome == "passed"
    for kind in ("generator", "coroutine"):
        assert f"returned a {kind}, so only its creation" in done.cases[f"test_{kind}"].message


def test_no_cache_spares_the_compiler_and_the_first_call_counts_in_full(real):
    conftest = "import jax, os\nassert 'JAX_COMPILATION_CACHE_DIR' not in os.environ\n"
    real.write("conftest.py", conftest + "jax.config.update('jax_compilation_cache_dir', 'cache')")
    source = """
import pytest
def traced_slowly(x):
    time.sleep(0.2)
    return x + 1
@pytest.mark.benchmark(max_time=0.01)
def test_a(jax_benchmark): jax_benchmark(jax.jit(traced_slowly), np.ones(3))
"""
    real.write("test_a.py", HEAD + source)
    always = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    done = real.run("test_a.py", JAX_COMPILATION_CACHE_DIR="cache", **always)
    assert done.code == 0 and not list(real.root.glob("cache/*"))
    (sample,) = done.run.benchmarks[0].samples
    assert sample.first_call_seconds >= 0.2
    pair = Pair(1, 1, first_call_seconds=3, reference_first_call_seconds=0.5)
    (cost,) = paired_costs([pair] * 3, GateConfig(), 1)
    assert (cost.name, cost.verdict) == ("first call", "regression")


def test_autotuning_results_stay_only_if_no_run_writes_them():
    load, dump = (
        f"--xla_gpu_{verb}=f" for verb in ("load_autotune_results_from", "dump_autotune_results_to")
    )
    for given, left in (
        (f"{load} --xla_gpu_per_fusion_autotune_cache_dir=d", load),
        (f"{load} {dump}", dump),
    ):
        assert without_caches({"XLA_FLAGS": given}) == {"XLA_FLAGS": left}

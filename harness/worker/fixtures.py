"""The public fixtures: `backend`, `model_size` and `jax_benchmark`."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import pytest

from harness.worker import stopwatch
from harness.worker.meter import METER
from harness.worker.timing import JaxBenchmark, adapt_plain


@dataclass(frozen=True)
class BackendUnderTest:
    """The backend under test."""

    name: str
    """As `--backend` takes it: `cpu`, `cuda`, `rocm`, `xpu`, or a plugin's."""
    devices: tuple[Any, ...]
    """Every JAX device that this process may use."""
    seed: int
    """The run's seed, for tests that draw random inputs."""

    @property
    def device(self) -> Any:
        """The device that JAX computes on by default."""
        return self.devices[0]


def _options(item: pytest.Item) -> Mapping[str, Any]:
    marker = item.get_closest_marker("benchmark")
    return marker.kwargs if marker else {}


def fixtures_for(backend_name: str, size: str, seed: int, gated: bool = False) -> object:
    """A pytest plugin with the fixtures. It is made per session because ids hold the size."""
    started = stopwatch.now() if gated else None

    def pytest_configure(config: pytest.Config) -> None:
        config.addinivalue_line("markers", "multi_device: needs every local device to itself")
        config.addinivalue_line("markers", "operation(name, dtypes): its row in the support matrix")

    @pytest.fixture(scope="session")
    def backend() -> BackendUnderTest:
        """The backend under test: name, devices, device and seed."""
        import jax

        return BackendUnderTest(backend_name, tuple(jax.local_devices()), seed)

    @pytest.fixture(scope="session", params=[size])
    def model_size(request: pytest.FixtureRequest) -> str:
        """`small`, `medium` or `large`. It becomes part of the test's id."""
        return str(request.param)

    @pytest.fixture
    def jax_benchmark(benchmark: Any, request: pytest.FixtureRequest) -> JaxBenchmark:
        """Time `fn(*args)` on the device, without its compilation, and return its result."""
        meter = request.config.stash.get(METER, None)
        return JaxBenchmark(benchmark, backend_name, _options(request.node), meter, started)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        fixture = yield
        if fixturedef.argname == "benchmark" and "jax_benchmark" not in request.fixturenames:
            adapt_plain(fixture, _options(request.node), request.config.stash.get(METER, None))
        return fixture

    plugin = ModuleType("harness-fixtures")
    vars(plugin).update(
        backend=backend,
        model_size=model_size,
        jax_benchmark=jax_benchmark,
        pytest_configure=pytest_configure,
        pytest_fixture_setup=pytest_fixture_setup,
    )
    return plugin

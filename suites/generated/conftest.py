"""The process in which the programs run."""

import os
from collections.abc import Iterator
from typing import Any

import pytest

from . import parts
from .device import Device
from .mutated.seeds import named_seeds


def pytest_configure() -> None:
    """A mistyped variable is wrong input, and no failure of the backend."""
    try:
        parts.parts(os.environ.get(parts.VARIABLE), "unsharded")
        named_seeds()
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.fixture(scope="package")
def device(backend: Any) -> Iterator[Device]:
    started = Device(f"{backend.device.platform} ({backend.device.device_kind})")
    yield started
    started.close()


@pytest.fixture(autouse=True)
def _enough_devices(request: pytest.FixtureRequest, backend: Any) -> None:
    """Only the CPU has virtual devices. On one GPU a sharded program would pass unsharded."""
    sharded = "sharded" in request.node.name
    if sharded and backend.name != "cpu" and len(backend.devices) < 2:
        pytest.skip("needs two devices")

"""A pytest plugin that turns off a compilation cache that a launcher or the tests' set-up chose.

A test that sets a cache for itself, or in a fixture of its own, is left alone.
"""

import importlib
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from harness.shared.caches import without_caches


def pytest_plugin_registered() -> None:
    """Called for this plugin itself, and then after each conftest is imported."""
    _turn_off()


def pytest_collection_finish() -> None:
    _turn_off()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
    fixture = yield
    if fixturedef.scope in ("session", "package", "module"):
        _turn_off()
    return fixture


def _turn_off() -> None:
    wanted = without_caches(os.environ)
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    if "XLA_FLAGS" in wanted:
        os.environ["XLA_FLAGS"] = wanted["XLA_FLAGS"]
    config: Any = getattr(sys.modules.get("jax"), "config", None)
    if getattr(config, "jax_compilation_cache_dir", None):
        config.update("jax_compilation_cache_dir", None)
        cache = importlib.import_module("jax.experimental.compilation_cache.compilation_cache")
        cache.reset_cache()

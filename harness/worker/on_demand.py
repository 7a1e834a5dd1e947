"""Cases that exist only when asked for: the `on_demand` marker and the `add_case` fixture.

A search cannot list its cases beforehand, since any seed is one. A marked test therefore takes
any parameter that a target names, and a running test can name more.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any

import pytest

from harness.shared.searches import MARKER

AddCase = Callable[[Callable[..., Any], str], None]
Announce = Callable[[pytest.Item], None]


class OnDemand:
    def __init__(self, targets: Iterable[str], announce: Announce | None = None) -> None:
        """`announce` is told of each added case. Without it, the case runs here, last."""
        self._targets = [target for target in targets if target.endswith("]")]
        self._announce = announce or _run_here

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line(
            "markers", "on_demand(name, values): takes these texts, and any that a target names"
        )
        config.addinivalue_line("markers", f"{MARKER}(role): its role in a search of random inputs")

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        test = metafunc.definition
        if marker := test.get_closest_marker("on_demand"):
            name, values = marker.args
            start = f"{test.path.name}::{test.nodeid.partition('::')[2]}["
            named = [target.partition(start)[2][:-1] for target in self._targets if start in target]
            metafunc.parametrize(name, list(dict.fromkeys([*values, *named])) or [None])

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """Drop a marked test that has no value, of which pytest would make a skipped case."""
        made = yield
        return [item for item in made if not _is_empty(item)] if isinstance(made, list) else made

    @pytest.fixture
    def add_case(self, request: pytest.FixtureRequest) -> AddCase:
        """`add_case(test, value)` adds a case of an `on_demand` test in this file to the run."""
        module = request.node.getparent(pytest.Module)

        def add(test: Callable[..., Any], value: str) -> None:
            if not (callable(test) and isinstance(value, str)):  # it travels in the case's id
                pytest.fail("add_case takes a test function and a string, as add_case(test_a, '7')")
            name = f"{test.__name__}[{value}]"
            self._targets.append(f"{module.path.name}::{name}")
            made = module.ihook.pytest_pycollect_makeitem(
                collector=module, name=test.__name__, obj=test
            )
            item = next((item for item in made or () if item.name == name), None)
            if item is None:
                pytest.fail(
                    f"{name} cannot be added. Mark it `on_demand`, with no other parameter."
                )
            self._announce(item)

        return add


def _is_empty(item: Any) -> bool:
    marker = item.get_closest_marker("on_demand") if isinstance(item, pytest.Function) else None
    return marker is not None and item.callspec.params[marker.args[0]] is None


def _run_here(item: pytest.Item) -> None:
    session = item.session
    if any(other.nodeid == item.nodeid for other in session.items):
        return
    if hasattr(item.config, "workerinput"):
        pytest.fail(f"Under xdist no case can be added. Run this one by itself: {item.nodeid}")
    session.items.append(item)
    session.testscollected += 1

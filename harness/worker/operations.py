"""A pytest plugin that reports the `operation` marker, for the support matrix."""

from collections.abc import Callable, Sequence

import pytest

from harness.shared.dtypes import DTYPE
from harness.shared.messages import Covering, Event


class Operations:
    def __init__(self, send: Callable[[Event], None]) -> None:
        self._send = send

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Send the marker before the test runs, since that may crash."""
        if marker := item.get_closest_marker("operation"):
            self._send(_covering(item, *marker.args, **marker.kwargs))


def _covering(item: pytest.Item, name: str = "", dtypes: Sequence[str] = ()) -> Covering:
    """What the marker leaves out is read from the test's id: `test_x[NAME-...-DTYPE]`."""
    function, _, given = item.name.removesuffix("]").partition("[")
    words = given.split("-")
    others = [word for word in words if word and not DTYPE.fullmatch(word)]
    return Covering(
        str(name) or next(iter(others), function.removeprefix("test_")),
        list(map(str, dtypes)) or list(filter(DTYPE.fullmatch, words)),
    )

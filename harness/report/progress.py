"""Shows that a run is alive: one line kept up to date on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from harness.util.credentials import scrub
from harness.util.text import printable

TERMINAL_SECONDS = 0.2
PLAIN_SECONDS = 30.0


@contextmanager
def progress(stream: TextIO, *, plain: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `show(activity, detail="")`, which may be called at any rate.

    A costly detail can be a function. Without `plain`, only a terminal is written to.
    """
    started = shown_at = time.monotonic()
    seen: set[str] = set()
    live = _live_line(stream) if stream.isatty() else None

    def show(activity: str, detail: str | Callable[[], str] = "") -> None:
        nonlocal shown_at
        moment = time.monotonic()
        if activity in seen and moment - shown_at < (TERMINAL_SECONDS if live else PLAIN_SECONDS):
            return
        seen.add(activity)
        shown_at = moment
        minutes, seconds = divmod(int(moment - started), 60)
        line = f"[{minutes}:{seconds:02}] {activity}{detail() if callable(detail) else detail}"
        line = printable(scrub(line))
        with suppress(OSError):  # a closed terminal must not cost the run
            if live:
                live.update(line[: live.console.width - 1])
                live.start()
                live.refresh()
            elif plain:
                print(line, file=stream, flush=True)

    try:
        yield show
    finally:
        with suppress(OSError):
            if live:
                live.stop()


def _live_line(stream: TextIO) -> Any:
    from rich.console import Console
    from rich.live import Live

    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    # No thread redraws it, since one would disturb the timings.
    return Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)


def tell(*lines: str) -> None:
    """Print what is for the reader, and not for a program that reads stdout."""
    with suppress(OSError):  # a closed terminal must not cost the run
        print("\n".join(map(printable, lines)), file=sys.stderr, flush=True)

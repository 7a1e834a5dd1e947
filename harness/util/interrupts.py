"""Makes SIGTERM and SIGHUP end a run as Ctrl-C does, and lets the report be written after."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPTED = "The run was interrupted."

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class TimeIsUp(KeyboardInterrupt):
    """A run has reached its limit. It unwinds as an interrupt does, and no handler swallows it."""

    def __init__(self, *, orderly: bool) -> None:
        """Unless `orderly`, it comes from the alarm, and may have fallen inside any step."""
        super().__init__()
        self.orderly = orderly


def set_alarm(moment: float) -> None:
    """Inside `interruptible`, raise TimeIsUp at this `time.time`, in place of any earlier alarm."""
    signal.setitimer(signal.ITIMER_REAL, max(moment - time.time(), 0.001))


@contextmanager
def interruptible(
    *, hangup: bool = True, alarm: float | None = None
) -> Iterator[Callable[[], None]]:
    """Make the first signal raise KeyboardInterrupt, and ignore later ones during the clean-up.

    After the yielded function is called, all are ignored. `alarm` is a first `set_alarm`.
    """
    armed = True

    def disarm() -> None:
        nonlocal armed
        armed = False

    def handle(number: int, frame: FrameType | None) -> None:
        if armed and number == signal.SIGALRM:
            raise TimeIsUp(orderly=False)
        if armed:
            disarm()
            raise KeyboardInterrupt

    hangup &= signal.getsignal(signal.SIGHUP) != signal.SIG_IGN  # as it is under nohup
    before = {s: signal.signal(s, handle) for s in (_SIGNALS if hangup else _SIGNALS[:2])}
    if alarm is not None:
        before[signal.SIGALRM] = signal.signal(signal.SIGALRM, handle)
    try:
        if alarm is not None:
            set_alarm(alarm)
        yield disarm
    finally:
        if alarm is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)

"""A benchmark's peak memory: its arrays' and its programs', or on the CPU the process's own."""

import contextlib
import ctypes
import re
from pathlib import Path
from typing import Any


class PeakMemory:
    """Create it before the test's fixtures are set up."""

    def __init__(self) -> None:
        self._earlier_peak = 0
        self._earlier_programs: list[Any] = []
        _trim_heap()
        self._before = _status().get("RssAnon", 0)

    def before_first_call(self, device: Any) -> None:
        if device.platform != "cpu":
            self._earlier_peak = _device_peak(device) or 0
            with contextlib.suppress(Exception):
                self._earlier_programs = list(device.client.live_executables())

    def needs_own_call(self, device: Any) -> bool:
        """Over many calls, malloc hoards freed buffers, which would count as the benchmark's."""
        return bool(device.platform == "cpu")

    def reset(self) -> None:
        """Forget the host's peak so far, such as the compiler's."""
        _trim_heap()
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")

    def read(self, device: Any) -> int | None:
        """The peak in bytes, or None if this process cannot tell."""
        if device.platform != "cpu":
            if counted := _counted_peak(device, self._earlier_programs):
                return counted
            # The allocator's cannot be reset, so one that has not risen is an earlier test's.
            peak = _device_peak(device)
            return peak if peak != self._earlier_peak else None
        status = _status()
        if "RssAnon" not in status:
            return status.get("VmHWM")
        # The libraries' pages, and what importing them allocated, are the runtime's own size.
        return max(status["VmHWM"] - status["RssFile"] - self._before, 1)


def _trim_heap() -> None:
    """Hand freed memory back to the system, so that reusing it counts as adding it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)


def _status() -> dict[str, int]:
    lines = re.findall(r"^(\w+):\s+(\d+) kB$", Path("/proc/self/status").read_text(), re.M)
    return {name: int(kilobytes) * 1024 for name, kilobytes in lines}


def _counted_peak(device: Any, earlier: list[Any]) -> int | None:
    """The arrays in use, and the compiler's count for the largest program that is not `earlier`.

    The allocator's own peak has the autotuner's buffers in it, under which a real rise would hide.
    """
    try:
        programs = list(device.client.live_executables())
        own = [p for p in programs if not any(p is other for other in earlier)] or programs
        scratch = max(program.get_compiled_memory_stats().temp_size_in_bytes for program in own)
        return int(device.memory_stats()["bytes_in_use"] + scratch)
    except Exception:  # a plugin need not have either
        return None


def _device_peak(device: Any) -> int | None:
    try:
        return int(device.memory_stats()["peak_bytes_in_use"])
    except Exception:  # plugins return None, omit the key, or raise UNIMPLEMENTED
        return None

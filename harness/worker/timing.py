"""Timing of JAX code on top of pytest-benchmark."""

import functools
import math
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

import pytest

from harness.programs.deviceless import CardCompiler
from harness.worker import stopwatch
from harness.worker.device import backend_here
from harness.worker.memory import PeakMemory
from harness.worker.meter import Meter
from harness.worker.waiting import arrays_in, waiting

T = TypeVar("T")

WARM_UP_SECONDS = 0.05
PAIRED_WARM_UP_SECONDS = 0.01  # both workers warm up further in their first rounds
ROUND_SECONDS = 0.002
TIMED_SECONDS = 0.25
CONTROLLED_SECONDS = 1.0  # the controls take about half of it
MAX_TIMED_SECONDS = 2.0
MIN_ROUNDS = 5

_LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"
_COMPILED = "/jax/core/compile/backend_compile_duration"


class JaxBenchmark:
    """The value of the `jax_benchmark` fixture."""

    def __init__(
        self,
        benchmark: Any,
        backend: str,
        options: Mapping[str, Any],
        meter: Meter | None = None,
        started: float | None = None,
    ) -> None:
        """`started` is when the process began, if its timing is to be stored or gated."""
        self._meter = meter
        self._benchmark = benchmark
        self._backend = backend
        self._seconds: float | None = options.get("max_time")
        self._started = started
        self._min_rounds = int(options.get("min_rounds", MIN_ROUNDS))

    def throughput(self, count: float, unit: str) -> None:
        """Say that one call does `count` of `unit`, so that reports can give `unit`/s."""
        if not 0 < count < math.inf:
            raise ValueError(f"throughput needs a positive count, not {count!r}")
        self._benchmark.extra_info.update(work=float(count), unit=str(unit))

    def __call__(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Warm `fn` up, time it until the device has finished, and return its last result.

        `fn` is called as it is, so pass a jitted function to time one. The test fails if `fn`
        compiles again once warm, or returns no JAX array, or one on another backend.
        """
        __tracebackhide__ = True
        import jax

        last: list[T] = []

        def call() -> None:
            # The previous result goes first: two of a large model's may not fit the device.
            last.clear()
            last.append(jax.block_until_ready(fn(*args, **kwargs)))

        device = jax.local_devices()[0]
        meter = self._meter
        memory = meter.memory if meter else PeakMemory()
        memory.before_first_call(device)
        compiles = _compile_log()
        compile_seconds = compiles.seconds
        if meter and CardCompiler.current:
            return _time_compilation(functools.partial(fn, *args, **kwargs), self._benchmark, meter)
        _first_call(call, self._benchmark)
        self._check_placement(last[0])
        if meter:
            meter.note_result(last[0])
        if self._benchmark.disabled:
            self._benchmark(lambda: None)  # or it warns that it was not used
            return last[0]

        memory.reset()
        per_call = _warm_up(call, meter)
        iterations = math.ceil(ROUND_SECONDS / per_call)
        rounds = max(self._min_rounds, int(self._window(TIMED_SECONDS) / (per_call * iterations)))
        self._benchmark.extra_info["compile_seconds"] = compiles.seconds - compile_seconds

        compiled = compiles.count
        if meter and meter.takes_rounds(stopwatch.now):
            meter.take_rounds(call, per_call, stopwatch.now, self._window(CONTROLLED_SECONDS))
            rounds = iterations = 1
        with meter.reading_clock(call) if meter else nullcontext():
            self._benchmark.pedantic(call, rounds=rounds, iterations=iterations)
        if compiles.count > compiled:
            pytest.fail(
                f"JAX compiled {compiles.count - compiled} time(s) inside the timed part. "
                "Create the jitted function once, outside the benchmark, and keep its shapes, "
                "dtypes and static arguments the same on every call."
            )
        self._check_placement(last[0])
        if memory.needs_own_call(device):
            last.clear()
            memory.reset()
            call()
        if peak := memory.read(device):
            self._benchmark.extra_info["peak_bytes"] = peak
        return last[0]

    def _window(self, least: float) -> float:
        """How long to time for. A longer window averages out more of the machine's noise, and is
        cheaper than another process that must be set up as this one was."""
        if self._seconds is not None:
            return float(self._seconds)
        spent = 0.0 if self._started is None else stopwatch.now() - self._started
        return min(max(spent / 3, least), MAX_TIMED_SECONDS)

    def _check_placement(self, result: object) -> None:
        __tracebackhide__ = True
        arrays = arrays_in(result)
        if not arrays:
            pytest.fail(
                "The benchmark returned no JAX array, so there is nothing to wait for and no "
                "proof of where it ran. Return the arrays that it computes, or use the plain "
                "`benchmark` fixture for host code."
            )
        for array in arrays:
            for device in array.devices():
                if not backend_here(self._backend).owns(device):
                    pytest.fail(
                        f"The benchmark's result is on {device}, not on the {self._backend} "
                        "backend. Remove the device_put or default_device that moves it."
                    )


def adapt_plain(benchmark: Any, options: Mapping[str, Any], meter: Meter | None) -> None:
    """Make pytest-benchmark's own fixture wait for the device, and time through the worker's meter.

    JAX dispatches asynchronously, so without the wait it would time the dispatch alone.
    """
    timer = options.get("timer", time.perf_counter)
    if timer is time.perf_counter:
        timer = stopwatch.now

    class Adapted(type(benchmark)):  # type: ignore[misc]
        def __call__(self, function_to_benchmark: Any, *args: Any, **kwargs: Any) -> Any:
            with waiting(function_to_benchmark) as function:
                call = functools.partial(function, *args, **kwargs)
                if meter and CardCompiler.current:
                    return _time_compilation(call, self, meter)
                if meter:
                    meter.note_result(_first_call(call, self))
                if not (meter and meter.takes_rounds(timer)):
                    with meter.reading_clock(call) if meter else nullcontext():
                        return super().__call__(call)
                seconds = options.get("max_time", CONTROLLED_SECONDS)
                meter.take_rounds(call, _warm_up(call, meter), timer, seconds)
                return super().pedantic(call)

        def pedantic(self, target: Any, *args: Any, **kwargs: Any) -> Any:
            results = []
            if meter and CardCompiler.current:
                given = kwargs["setup"]() if kwargs.get("setup") else None
                given = given or (
                    args[0] if args else kwargs.get("args", ()),
                    kwargs.get("kwargs") or {},
                )
                return _time_compilation(lambda: target(*given[0], **given[1]), self, meter)

            def all_rounds() -> list[float]:
                results.append(run())
                return list(self.stats.stats.data)

            with waiting(target) as function:
                run = functools.partial(super().pedantic, function, *args, **kwargs)
                if meter:
                    meter.take_turn(all_rounds)
                with meter.reading_clock() if meter else nullcontext():
                    result = results[0] if results else run()
            if meter:
                meter.note_result(result)
            return result

    benchmark.__class__ = Adapted


def _time_compilation(call: Callable[[], T], benchmark: Any, meter: Meter) -> T:
    """Under --compile-for: call once, and time the compilation for the card of what that ran."""
    compiler = CardCompiler.current
    assert compiler
    compiler.programs.clear()
    sys.modules["jax"].clear_caches()  # so that the call compiles all that it runs
    result, sizes = call(), list[int]()
    if not (programs := list(compiler.programs)):
        pytest.skip("It compiles no program.")

    def compile_again() -> None:
        sizes.append(compiler.compile_again(programs))

    if meter.takes_rounds(stopwatch.now):
        meter.take_rounds(compile_again, _warm_up(compile_again, meter), stopwatch.now, 0)
    plain = next(base for base in type(benchmark).__mro__[::-1] if hasattr(base, "pedantic"))
    plain.pedantic(benchmark, compile_again)  # pytest-benchmark's own, and not `adapt_plain`'s
    benchmark.extra_info.clear()  # a throughput would mean nothing
    benchmark.extra_info["peak_bytes"] = sizes[-1]
    return result


def _first_call(call: Callable[[], object], benchmark: Any) -> object:
    """Make the first call, and note all that it costs: tracing, compiling, loading and running."""
    start = stopwatch.now()
    result = call()
    benchmark.extra_info["first_call_seconds"] = stopwatch.now() - start
    return result


def _warm_up(call: Callable[[], object], meter: Meter | None) -> float:
    """Call for a moment, and return the seconds that the fastest call took."""
    seconds = PAIRED_WARM_UP_SECONDS if meter and meter.interleaved else WARM_UP_SECONDS
    fastest = math.inf
    deadline = stopwatch.now() + seconds
    while True:
        start = stopwatch.now()
        call()
        end = stopwatch.now()
        fastest = min(fastest, end - start)
        if end >= deadline:
            return max(fastest, 1e-7)


class _CompileLog:
    """Counts this process's compilations, and the time spent lowering and compiling."""

    def __init__(self) -> None:
        self.count = 0
        self.seconds = 0.0

    def __call__(self, event: str, duration_secs: float, **_: object) -> None:
        self.count += event == _COMPILED
        if event in (_LOWERED, _COMPILED):
            self.seconds += duration_secs


@functools.cache
def _compile_log() -> _CompileLog:
    import jax.monitoring

    log = _CompileLog()
    jax.monitoring.register_event_duration_secs_listener(log)
    return log

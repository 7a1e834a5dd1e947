"""A pytest plugin that makes tests of a capture's programs, and benchmarks of the hot ones."""

import base64
import functools
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.programs import actions, deriving
from harness.programs.deriving import Fields
from harness.programs.deviceless import CardCompiler
from harness.programs.modules import GENERIC
from harness.programs.tensors import dtype_named, pack, unpack
from harness.shared.captures import DATA, INDEX
from harness.shared.outputs import Spread

_TOO_OLD = "this jaxlib is too old for it"
# What jaxlib says of a kind of call, a token or an operation that came after its day.
_LATER_FEATURE = re.compile(
    r"custom-call API version|contains a token shape|'mhlo.composite' op can't be translated"
)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_capture = file_path.name == INDEX and file_path.with_name(DATA).is_file()
    return CaptureFile.from_parent(parent, path=file_path) if is_capture else None


class CaptureFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        programs = json.loads(self.path.read_text(encoding="utf-8-sig"))["programs"]
        actions.ask_for_devices(programs)
        for saved in programs:
            yield from self._items(saved, _Replay(saved, self.path.with_name(DATA)))

    def setup(self) -> None:
        import jax  # noqa: F401 (a watched process gets its hooks with it)

    def _items(self, saved: Fields, replay: "_Replay") -> Iterator[pytest.Item]:
        def check(backend: Any) -> None:
            replay.on(backend, replay.check)

        def time(backend: Any, jax_benchmark: Any) -> None:
            replay.on(backend, functools.partial(replay.time, jax_benchmark))

        for kind, function in (("program", check), ("time", time)):
            if kind == "program" or saved["timed_trips"] is not None:
                item = pytest.Function.from_parent(
                    self, name=f"{kind}[{saved['name']}]", callobj=function
                )
                if saved["devices"] > 1:
                    item.add_marker("multi_device")
                yield item


class _Replay:
    def __init__(self, saved: Fields, data: Path) -> None:
        self._saved, self._data = saved, data

    def on(self, backend: Any, action: Callable[[Fields, int], None]) -> None:
        """Do it with the backend's own module, or else the generic one. Skip if neither fits."""
        __tracebackhide__ = True
        saved, why = self._saved, self._saved["left_out"]
        platform = "cuda" if CardCompiler.current else backend.name
        modules = [saved["modules"][n] for n in (platform, GENERIC) if n in saved["modules"]]
        if len(backend.devices) < saved["devices"]:
            modules, why = [], f"it needs {saved['devices']} devices"
        for module in modules:
            artifact = base64.b64encode(self._read(module["digest"])).decode()
            try:
                program = deriving.edited(self._program(artifact))
            except Exception:
                why = _TOO_OLD
                continue
            try:
                return action(program, module["results"])
            except RuntimeError as error:
                if not (why := _why_not_here(str(error), program["text"])):
                    raise
        why = why or f"JAX could not lower it for {platform}"
        pytest.skip(f"Not replayed, with {saved['share']:.0%} of the time: {why}.")

    def check(self, program: Fields, count: int) -> None:
        from harness.shared.tolerance import judge_results
        from harness.shared.values import of_array

        __tracebackhide__ = True
        if CardCompiler.current:
            CardCompiler.current.compile(program)
            return
        edits = {"trips": self._saved["trips"], "highest_precision": True}
        for call in self._saved["calls"] or [{"inputs": None, "results": [], "spreads": []}]:
            inputs = call["inputs"] and list(map(self._tensor, call["inputs"]))
            expected = list(map(self._tensor, call["results"]))
            # An uncut program's results are spread over the devices as the saved ones are.
            asked = program | {"inputs": inputs, "outputs": expected or None, "edits": edits}
            given = actions.replay(deriving.edited(asked), "run").get("outputs", [])
            spreads = [
                Spread(spread["largest"], {int(k): v for k, v in spread["by_size"].items()})
                for spread in call["spreads"]
            ]
            old, new = ([of_array(unpack(t)) for t in side[:count]] for side in (expected, given))
            if wrong := judge_results(old, new, spreads).wrong:
                worst = next(iter(wrong.values()))
                place = f", called at {self._saved['source']}," if self._saved["source"] else ""
                raise AssertionError(
                    f"The program{place} gives another {worst.name} than in its capture.\n"
                    f"It is off by {worst.difference or 0:.3g} of its size, where its spread is "
                    f"{worst.spread or 0:.3g}: {worst.note}"
                )

    def time(self, jax_benchmark: Any, program: Fields, _: int) -> None:
        if compiler := CardCompiler.current:
            jax_benchmark(compiler.compile, program)
            return
        inputs = list(map(self._tensor, self._saved["calls"][-1]["inputs"]))
        edits = {"trips": self._saved["timed_trips"]}
        # It is compiled in its first call, whose cost is gated too.
        compiled = functools.cache(
            lambda: actions.repeatable_call(program | {"inputs": inputs, "edits": edits})
        )
        jax_benchmark(lambda: compiled()())

    def _program(self, artifact: str) -> Fields:
        """A saved program's fields, without callbacks: their addresses are another process's."""
        fields = {key: self._saved[key] for key in ("devices", "replicas", "tokens", "propagation")}
        return fields | {"artifact": artifact, "text": "", "edits": {"no_callbacks": True}}

    def _tensor(self, array: Fields) -> Fields:
        import numpy as np

        values = np.frombuffer(self._read(array["digest"]), dtype_named(array["dtype"]))
        return pack(values.reshape(array["shape"]), array["shards"])

    def _read(self, name: str) -> bytes:
        return _opened(self._data).read(name)


def _why_not_here(error: str, text: str) -> str:
    """Why a program cannot run on this stack, if an error is no fault of the stack's; else ''."""
    calls = re.findall(r"custom_call @([\w$.]+)", text)
    lacking = [call for call in calls if re.search(rf"\b{re.escape(call)}\b", error)]
    if lacking and re.search(r"regist|NOT_FOUND|UNIMPLEMENTED", error):
        return f"this stack lacks the library call {lacking[0]}"
    return _TOO_OLD if _LATER_FEATURE.search(error) else ""


@functools.cache
def _opened(file: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(file)

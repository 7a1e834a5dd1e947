"""Run records that no run made, for the commands that only read them."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from harness.cli import main
from harness.gate.statistics import typical
from harness.results.run import Benchmark, Case, Request, Run, Sample, save_run
from harness.shared.fingerprint import Fingerprint

SEARCH = "suites/generated/test_search.py"
SEARCH_TESTS = {f"{SEARCH}::test_seed": "finding", f"{SEARCH}::test_search": "part"}
SEARCH_TESTS[f"{SEARCH}::test_sharded_search"] = "part"
XPU = Fingerprint(
    name="default",
    backend="xpu",
    hardware="Intel(R) Data Center GPU Max 1550",
    devices=["Max 1550"],
    packages={"jax": "0.4.38"},
    driver={"level-zero": "1.3"},
    host="node1",
)
A100 = replace(XPU, backend="cuda", hardware="NVIDIA A100", driver={"nvidia": "550"})


def timed(name: str, *seconds: float, **more: Any) -> Benchmark:
    samples = [Sample(value, 1.0) for value in seconds]
    fields = {"threshold": 0.05, "seconds": typical(seconds), "samples": samples, **more}
    return Benchmark(name, fields.pop("verdict", "pass"), **fields)


def night(
    day: int, items: Sequence[Case | Benchmark], stack: Fingerprint = XPU, **more: Any
) -> Run:
    started = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(days=day)
    fields = {"verdict": "pass", "request": Request(["nightly"]), "size": "medium", **more}
    return Run(
        id=f"{stack.backend}-{day}",
        started=started.isoformat(),
        stack=stack,
        search_tests=SEARCH_TESTS,
        cases=[item for item in items if isinstance(item, Case)],
        benchmarks=[item for item in items if isinstance(item, Benchmark)],
        **fields,
    )


def saved(reports: Path, run: Run) -> Path:
    save_run(run, reports / run.id)
    return reports / run.id


def command(*arguments: object) -> tuple[int, str]:
    """The exit code of `harness`, run in this process, and all that it printed."""
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(out):
        code = main(list(map(str, arguments)))
    assert "Traceback" not in out.getvalue(), out.getvalue()
    return code, out.getvalue()

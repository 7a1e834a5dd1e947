"""Runs JAX's own tests against planted faults, and counts failures in and tickets out.

    python -m benchmarks.grouping [--config FILE] [SCENARIO...]

Runs go to reports/grouping/, and one that is there already is only grouped again.
This module is also the pytest plugin that plants the faults.
"""

import argparse
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from benchmarks.common import HARNESS, REPOSITORY, timed
from harness.results.run import FAILING, load_run
from harness.shared.ids import file_of


@dataclass(frozen=True)
class Scenario:
    faults: str
    """Names from benchmarks/faults, or no-PRIMITIVE for a missing kernel."""
    files: tuple[str, ...]
    keyword: str = ""


SCENARIOS = {
    "one-kernel": Scenario("no-dot_general", ("lax_numpy_einsum", "lax_numpy_vectorize")),
    "two-kernels": Scenario(
        "no-cumsum no-sort", ("lax_numpy",), "testSort or testArgsort or testNonzero"
    ),
    "one-wrong": Scenario("dot-in-bfloat16", ("lax_numpy_einsum",)),
    "two-wrong": Scenario(
        "argmax-last-tie sort-unstable",
        ("lax_numpy",),
        "testArgMinMax or testArgsort or testLexsort",
    ),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    # JAX reads its variables on import, so it is imported only once other plugins have set them.
    from benchmarks.faults.catalogue import FAULTS
    from benchmarks.faults.lowering import planted

    stack = ExitStack()
    for name in os.environ["PLANTED_FAULTS"].split():
        stack.enter_context(planted(FAULTS.get(name) or _missing(name.removeprefix("no-"))))
    session.config.add_cleanup(stack.close)


def _missing(primitive: str) -> Any:
    """The primitive calls a kernel that nobody registered, so XLA itself words the error."""
    import jax

    from benchmarks.faults.lowering import Fault, Original

    def call(op: Original, *operands: Any) -> Any:
        kernel: Any = jax.ffi.ffi_call(f"plugin_{primitive}", jax.eval_shape(op, *operands))
        return kernel(*operands)

    return Fault(f"no-{primitive}", primitive, "", call, lambda: None, ())


def _run(scenario: Scenario, folder: Path, config: Path | None) -> None:
    env = os.environ | {
        "PYTHONPATH": str(REPOSITORY),
        "PYTEST_PLUGINS": "benchmarks.grouping",
        "PLANTED_FAULTS": scenario.faults,
    }
    targets = [f"jax-ut/tests/{name}_test.py" for name in scenario.files]
    options = ["--backend", "cpu", "--out", folder, *(["--config", config] if config else [])]
    keyword = ["-k", scenario.keyword] if scenario.keyword else []
    timed([*HARNESS, "run", *targets, *options, *keyword], Path.cwd(), env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--config", type=Path, help="for the runs, such as where JAX's git is")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no {', '.join(unknown)}. Valid: {', '.join(SCENARIOS)}")
    out = Path("reports/grouping").absolute()
    out.mkdir(parents=True, exist_ok=True)
    # No Jira, whatever the user's config says, and no cap to flatter the count.
    (out / "harness.toml").write_text("[jira]\nmax_new = 1000\n")
    for name in arguments.scenarios or SCENARIOS:
        scenario, folder = SCENARIOS[name], out / name
        if not (folder / "results.json").is_file():
            _run(scenario, folder, arguments.config)
        timed([*HARNESS, "tickets", folder], out, os.environ | {"PYTHONPATH": str(REPOSITORY)})
        cases = load_run(folder).cases
        failed = [case.id for case in cases if case.outcome in FAILING]
        tickets = json.loads((folder / "tickets.json").read_text())["tickets"]
        print(
            f"{name} ({scenario.faults}): {len(cases)} tests, {len(failed)} failures in "
            f"{len(set(map(file_of, failed)))} files, {len(tickets)} tickets"
        )
        for ticket in tickets:
            print(f"  {len(ticket['cases']):4} {ticket['title']}")


if __name__ == "__main__":
    main()

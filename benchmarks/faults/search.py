"""Finds the first test of a tier that passes on the healthy backend and fails with a fault."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .lowering import BrokenFault, Fault
from .recorder import FOLDER_VARIABLE

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 3600


class SearchError(Exception):
    """The search could not say whether a fault is caught."""


@dataclass(frozen=True)
class Tier:
    name: str
    paths: tuple[str, ...]
    size: str


@dataclass
class Search:
    cache: Path
    """JAX's compilation cache. It is keyed by the lowered program, so it cannot hide a fault."""
    root: Path = ROOT
    healthy: dict[str, bool] = field(default_factory=dict)
    """Whether a test passes without a fault, for those that have been tried."""

    def first_catch(self, fault: Fault, tiers: Sequence[Tier]) -> tuple[str, str] | None:
        """The first tier that catches `fault` and the test that does, or None."""
        settled = {test for test, passes in self.healthy.items() if not passes}
        for tier in tiers:
            while True:
                outcomes = self._pytest(tier.paths, tier.size, fault, settled)
                settled.update(outcomes)
                failed = [test for test, outcome in outcomes.items() if outcome == "failed"]
                if not failed:
                    break
                if self._passes_without_fault(failed[0], tier.size):
                    return tier.name, failed[0]
        return None

    def environment(self) -> dict[str, str]:
        return {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            "JAX_PLATFORMS": "cpu",
            # With several devices, sharding tests stay in the process that has the fault.
            "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
            "JAX_COMPILATION_CACHE_DIR": str(self.cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "PYTEST_PLUGINS": "benchmarks.faults.plugin,benchmarks.faults.recorder",
            "PLANTED_FAULT": "",
        }

    def _passes_without_fault(self, test: str, size: str) -> bool:
        if test not in self.healthy:
            self.healthy[test] = self._pytest([test], size, None, ()) == {test: "passed"}
        return self.healthy[test]

    def _pytest(
        self, paths: Sequence[str], size: str, fault: Fault | None, settled: Collection[str]
    ) -> dict[str, str]:
        """Run until the first failure, and return the outcome of each test that started."""
        command = [sys.executable, "-m", "pytest", *paths, "--backend=cpu", f"--model-size={size}"]
        command += ["-x", "-q", "--tb=short", "--benchmark-disable", "-p", "no:cacheprovider"]
        command += ["-p", "no:harness-no-cache"]  # a planted fault changes the program, and its key
        with tempfile.TemporaryDirectory() as folder:
            request = {"hints": fault.hints if fault else [], "settled": sorted(settled)}
            Path(folder, "request.json").write_text(json.dumps(request))
            log = Path(folder, "log.jsonl")
            log.touch()
            extra = {FOLDER_VARIABLE: folder, "PLANTED_FAULT": fault.name if fault else ""}
            finished, output = self._run(command, self.environment() | extra)
            events = [json.loads(line) for line in log.read_text().splitlines()]

        for test, _, message in events:
            if BrokenFault.__name__ in message:
                raise SearchError(f"The fault's own code failed in {test}:\n{message}")
        outcomes = {test: outcome for test, outcome, _ in events}
        if not finished and "failed" not in outcomes.values():
            raise SearchError(f"pytest did not finish {' '.join(paths)}:\n{output[-2000:]}")
        return outcomes

    def _run(self, command: list[str], env: dict[str, str]) -> tuple[bool, str]:
        try:
            done = subprocess.run(
                command,
                cwd=self.root,
                env=env,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False, f"It was stopped after {TIMEOUT_SECONDS} seconds."
        # 5 means that no test was left to run: an earlier tier had settled them all.
        return done.returncode in (0, 5), done.stdout + done.stderr

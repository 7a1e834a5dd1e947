"""Faults that have been in a release of JAX. Each is a script that checks its own result."""

from pathlib import Path

import pytest

from .findings import Finding, raise_for, script_fails
from .script import DEVICES
from .trial import WRONG

SCRIPTS = {
    path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("faults/*.py"))
}
CASES = [
    pytest.param(name, marks=[pytest.mark.multi_device] if DEVICES in script else [])
    for name, script in SCRIPTS.items()
]
# By the first word of a script's name: what it means if its assertion fails.
COSTS = {"slow": "slowdown", "memory": "excess memory"}


@pytest.mark.parametrize("name", CASES)
def test_fault(backend, device, name):
    cost = COSTS.get(name.partition("_")[0])
    if cost and backend.name != "cpu":
        pytest.skip("its limit was measured on the CPU")
    if trial := script_fails(device, SCRIPTS[name]):
        symptom = cost if cost and trial.symptom == WRONG else trial.symptom
        raise_for(Finding(f"{symptom} in {name}", trial.detail, SCRIPTS[name], trial.output))

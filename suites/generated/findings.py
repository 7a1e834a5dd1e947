"""What is reported of a program that failed: its kind, and a small script."""

from dataclasses import dataclass, replace
from typing import NoReturn

from .device import Device
from .trial import WRONG, Trial, mishap

SHRINK_SECONDS = 120
# A fault that depends on threads, or on what memory held, does not show every time.
TRIES = 3
MAX_OUTPUT = 20_000
# A message is cut at 4,000 characters, and half a script is worse than none.
MAX_SCRIPT = 3100


@dataclass(frozen=True)
class Finding:
    kind: str
    detail: str
    script: str
    output: str = ""
    outline: str = ""
    """The shrunk program's operations. Known failures tell faults of one kind apart by it."""

    @property
    def identity(self) -> str:
        """What it shares with the findings that need no case of their own."""
        return f"{self.kind}: {self.outline}" if self.outline else self.kind


def script_fails(device: Device, text: str) -> Trial | None:
    """How a script that checks its own results fails in a fresh process, if it does."""
    for _ in range(TRIES):
        device.refresh()
        reply = device.run(text)
        if reply.text.startswith("AssertionError"):
            return Trial(WRONG, reply.text[:600])
        if reply.status != "done":
            return mishap(reply)
    return None


def raise_for(finding: Finding) -> NoReturn:
    """The first line is the cause that tickets and known failures go by."""
    __tracebackhide__ = True
    print(f"{finding.output}\n\n{finding.script}".strip())  # the log's copy, which is never cut
    text = finding.script if len(finding.script) <= MAX_SCRIPT else "The script is in the log."
    outline = f"Shrunk program: {finding.outline}\n" if finding.outline else ""
    raise RuntimeError(f"Generated program: {finding.kind}.\n{outline}{finding.detail}\n\n{text}")


def rerun(device: Device, finding: Finding) -> Finding | None:
    """Run its script. It keeps its kind only if it fails as it did."""
    trial = script_fails(device, finding.script)
    if not trial:
        return None
    # A script's assertion does not tell one way of being wrong from another.
    alike = ("wrong", "lost NaN", "far more") if trial.symptom == WRONG else trial.symptom
    kind = finding.kind if finding.kind.startswith(alike) else trial.symptom
    return replace(finding, kind=kind, detail=trial.detail, output=trial.output)

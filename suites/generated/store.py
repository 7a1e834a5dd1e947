"""What is remembered of findings: for the rest of a run, and from one run to the next."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path

from .findings import Finding

OUTLINE = "# Shrunk program: "
"""Starts the line of a script that names its program, if no seed can make that again."""

_NAME = re.compile(r"v([0-9]{1,6})-([0-9]{1,18})")


def name_of(seed: int, version: int) -> str:
    """A seed means nothing without the version of the generator."""
    return f"v{version}-{seed}"


def parse(name: str) -> tuple[int, int] | None:
    """The version and the seed."""
    match = _NAME.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def write(path: Path, text: str) -> None:
    """Whole or not at all, since other workers read it meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _script(finding: Finding) -> str:
    return f"# {finding.kind}\n{finding.script}"


class Notes:
    """This run's findings, which all of its workers share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, name: str, finding: Finding, *, reported: bool) -> None:
        write(self.folder / f"{name}.py", _script(finding))
        write(self.folder / f"{name}.json", json.dumps([asdict(finding), reported]))

    def get(self, name: str) -> tuple[Finding | None, bool]:
        """The finding, and whether a case has reported it."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            return None, False
        fields, reported = json.loads(path.read_text(encoding="utf-8"))
        fields.pop("without_jit", None)  # in a run that an earlier release began
        return Finding(**fields), reported

    def findings(self) -> dict[str, Finding]:
        """By the name of each one's seed."""
        names = sorted(path.stem for path in self.folder.glob("v*.json"))
        return {name: finding for name in names if (finding := self.get(name)[0])}

    def identities(self) -> dict[str, str]:
        """With the name of a seed that shows each."""
        return {finding.identity: name for name, finding in self.findings().items()}


class SavedFindings:
    """The seeds that have failed and not passed since, each as its shrunk script."""

    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder) if folder else None

    def names(self) -> list[str]:
        files = self._folder.glob("v*.py") if self._folder else ()
        return sorted(path.stem for path in files if parse(path.stem))

    def get(self, name: str) -> Finding | None:
        if not self._folder or name not in self.names():
            return None
        text = (self._folder / f"{name}.py").read_text(encoding="utf-8-sig")
        kind, _, script = text.partition("\n")
        first = script.partition("\n")[0]
        outline = first.removeprefix(OUTLINE) if first.startswith(OUTLINE) else ""
        return Finding(kind.removeprefix("# "), "", script, outline=outline)

    def add(self, name: str, finding: Finding) -> None:
        if self._folder:
            write(self._folder / f"{name}.py", _script(finding))

    def drop(self, name: str) -> None:
        if self._folder:
            (self._folder / f"{name}.py").unlink(missing_ok=True)

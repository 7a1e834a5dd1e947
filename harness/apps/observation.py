"""What one watched run has left in its folder: its outputs, and its compiled programs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.apps.files import read_file, read_text
from harness.apps.text import DATE, series_in
from harness.programs.watching import PROCESSES, PROGRAMS
from harness.shared.apps import FILES_INDEX, PRINTED, RETURNED
from harness.shared.programs import ProcessFacts, Program, Tensor
from harness.shared.values import Values
from harness.util.credentials import scrub
from harness.util.validation import parse


@dataclass(frozen=True)
class Observation:
    folder: Path

    @property
    def is_complete(self) -> bool:
        return (self.folder / FILES_INDEX).is_file() or (self.folder / RETURNED).is_file()

    @cached_property
    def files(self) -> dict[str, Path]:
        """Each file that an application wrote, by the name that it gave it."""
        index = self.folder / FILES_INDEX
        names = json.loads(index.read_text()) if index.is_file() else {}
        return {name: self.folder / file for name, file in names.items()}

    @cached_property
    def outputs(self) -> dict[str, Values]:
        if (self.folder / RETURNED).is_file():
            returned = read_file(RETURNED, self.folder / RETURNED)
            return {name.removeprefix(f"{RETURNED}: "): found for name, found in returned.items()}
        printed = series_in(scrub(read_text(self.folder / PRINTED)))
        outputs = {f"printed: {label}": values for label, values in printed.items()}
        # A date in a file's name is the day of the run, unless it tells several files apart.
        undated = {name: DATE.sub("DATE", name) for name in self.files}
        counts = Counter(undated.values())
        for name, file in self.files.items():
            outputs |= read_file(undated[name] if counts[undated[name]] == 1 else name, file)
        return outputs

    @cached_property
    def programs(self) -> list[Program]:
        """The saved calls, oldest first."""
        return load_programs(self.folder / PROGRAMS)

    @cached_property
    def processes(self) -> list[ProcessFacts]:
        files = sorted((self.folder / PROCESSES).glob("*.json"))
        return [parse(ProcessFacts, json.loads(file.read_text())) for file in files]

    @property
    def random(self) -> dict[str, str]:
        """The settings that chose its random numbers; none if it drew none."""
        if not any(re.search("threefry|rng_bit_generator", p.text) for p in self.programs):
            return {}
        return next((process.random for process in self.processes if process.random), {})

    @property
    def single_precision(self) -> bool:
        """Whether it ran programs, and none of them in 64 bits."""
        return bool(self.programs) and not any("f64>" in p.text for p in self.programs)

    def computed_the_same(self, other: "Observation") -> bool:
        """Whether each saved call gave the same bits in both."""
        digests = [
            sorted(tensor.digest for p in side.programs for tensor in p.outputs or [])
            for side in (self, other)
        ]
        return digests[0] == digests[1]

    def executables_not_in(self, other: "Observation") -> list[str]:
        """The executables whose text the other run lacks. A host callback's address is ignored."""

        def text(program: Program) -> str:
            return re.sub(r'dense<\d{12,}>|backend_config = "\d+"', "", program.text)

        others = set(map(text, other.programs))
        return sorted({p.executable for p in self.programs if text(p) not in others})


def load_programs(folder: Path) -> list[Program]:
    """The saved programs in a folder, which may have moved since they were written."""

    def here(tensors: list[Tensor] | None) -> list[Tensor] | None:
        return tensors and [
            replace(t, file=str(folder / Path(t.file).name)) if t.file else t for t in tensors
        ]

    found = (parse(Program, json.loads(file.read_text())) for file in sorted(folder.glob("*.json")))
    return [replace(p, inputs=here(p.inputs), outputs=here(p.outputs)) for p in found]


def renamings(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    """Pair the names that only one side has and that differ only in digits, as with a pid."""

    def groups(names: Iterable[str], others: Collection[str]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted(name for name in names if name not in others):
            found[re.sub(r"[0-9a-f]*\d[0-9a-f]*", "0", name)].append(name)
        return found

    candidates = groups(new, old)
    return {
        before: after
        for pattern, names in groups(old, new).items()
        for before, after in zip(names, candidates[pattern], strict=False)
    }

"""Why a case failed or a benchmark regressed: the `cause` in results.json."""

from dataclasses import dataclass, field
from typing import Literal

Layer = Literal["jax", "compiler", "partitioner", "device", "library", "source", "machine", ""]


@dataclass(frozen=True)
class Explanation:
    summary: str
    """One sentence."""
    cures: list[str] = field(default_factory=list)
    """The settings that were proven to cure it, the narrowest first."""
    script: str | None = None
    """A stand-alone script that shows it, as a path inside the run's folder."""
    layer: Layer = ""
    operation: str = ""
    switch: str = ""
    """The flag, pass or variable of the first cure."""
    workaround: str = ""
    """The first cure that is not particular to one program."""
    carriers: list[str] = field(default_factory=list)
    """The changed packages and variables whose old versions make it go away."""
    evidence: list[str] = field(default_factory=list)
    """A sentence for each thing that was tried, including what was ruled out."""
    profile: list[tuple[str, float | None, float | None]] = field(default_factory=list)
    """For a slowdown: each operation, and its seconds on the good stack and on the bad."""
    hlo_diff: str = ""
    """For a slowdown: the diff of the optimized HLO, as a path inside the run's folder."""
    seconds: float = 0.0
    finished: bool = True
    """False if its time ran out."""
    line: str = ""
    """Where it shows in an application's source, as `file:line`."""

    @property
    def names_a_cause(self) -> bool:
        return bool(self.layer or self.cures or self.remedy)

    @property
    def remedy(self) -> str:
        """What makes it go away, in a form that is the same for all cases of one fault."""
        return self.switch or ", ".join(self.carriers)

"""What a case gave beside what an older stack gave: in results.json, and in baselines."""

from dataclasses import dataclass, field
from typing import Literal

OutputVerdict = Literal["identical", "within-rounding", "changed", "too-sensitive", "not-compared"]

UNBOUNDED = 1e30
"""Stands for an infinite difference, which JSON cannot hold: a NaN, or another shape."""


@dataclass(frozen=True)
class Output:
    """One array that a case wrote, printed or returned."""

    name: str
    verdict: OutputVerdict
    difference: float | None = None
    """The largest from the old stack's, over the old stack's largest value."""
    spread: float | None = None
    """The same measure between the old stack's own runs, if it was taken."""
    note: str = ""
    differences: list[float] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)
    """The two measures for each stretch of its elements, to plot."""


@dataclass(frozen=True)
class ComparedOutputs:
    """A case's outputs, held to an oracle."""

    oracle: str = ""
    """What they were compared with, in words; '' if there was nothing."""
    outputs: list[Output] = field(default_factory=list)
    """The worst first."""
    change: str = ""
    """If they have changed, the message of the failure."""
    doubt: str = ""
    """If they could not all be judged, why."""
    note: str = ""
    """How they were judged."""


@dataclass(frozen=True)
class Spread:
    """How far one output moves between runs of one stack, some of them nudged by one ulp."""

    largest: float = 0.0
    """Over its largest value."""
    by_size: dict[int, float] = field(default_factory=dict)
    """For each power of ten, the furthest that an element of that size moved."""
    along: list[float] = field(default_factory=list)
    repeatable: bool = True
    """False if it differs by more than rounding with nothing nudged, as a clock does."""
    renamed: bool = False
    """The digits in its name differ from run to run."""


@dataclass(frozen=True)
class ExpectedOutput:
    name: str
    digest: str
    shape: list[int]
    dtype: str = ""
    """Empty for a file whose numbers cannot be read."""
    values: str = ""
    """Its elements with spaces between, if they are few. The others are in the store."""
    last_digit: float = 0.0
    """If it was read from text, the worth of the last digit."""
    spread: Spread | None = None


@dataclass(frozen=True)
class ExpectedResults:
    """What a baseline keeps of one case's outputs."""

    outputs: list[ExpectedOutput]
    count: int
    """How many there are. Past a limit, only the store has them."""
    tree: str
    """The digest of the whole record in the store, or ''."""
    single_precision: bool
    random: dict[str, str]
    command: str = ""
    """An application's."""
    seed: int = 0
    returned: str = ""
    """For a benchmark, the digest of all that it returned."""
    sources: dict[str, str] = field(default_factory=dict)

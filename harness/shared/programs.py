"""The compiled programs that a test or an application ran, as `programs/` writes them.

That package stands alone, so it uses plain dicts with these fields. Each travels as JSON.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: list[int]
    digest: str = ""
    data: str = ""
    """Its bytes, compressed with zlib and in base 64,"""
    file: str = ""
    """or the file that holds them as they are."""
    shards: list[list[list[int]]] = field(default_factory=list)
    """If it is spread over devices: for each, the start and stop on every axis."""


@dataclass(frozen=True)
class Edits:
    """What to change in a program before it is replayed."""

    nudge: int = 0
    """If not 0, the seed with which to move its values by one ulp."""
    trips: int = 0
    """If not 0, its loops end after so many trips, and it also returns what they carry."""
    highest_precision: bool = False
    """Its products are not rounded to TF32, as a GPU's are by default."""
    no_callbacks: bool = False
    """Its host callbacks, whose functions stayed in the process that made it, return zeros."""


@dataclass(frozen=True)
class Program:
    """One compilation or one execution of a StableHLO module."""

    name: str
    text: str
    devices: int = 1
    replicas: int = 1
    """How many of its devices run it side by side, as under the old `pmap`."""
    tokens: int = 0
    """How many tokens of ordered effects come before its inputs and its outputs."""
    propagation: list[list[bool]] = field(default_factory=list)
    """For its inputs and for its outputs, whether the compiler may choose each one's sharding."""
    operations: list[str] = field(default_factory=list)
    """JAX's name for each operation at the top of its main function."""
    lines: list[str] = field(default_factory=list)
    """For each of those, its line in the user's source, or ''."""
    lowerings: dict[str, list[str]] = field(default_factory=dict)
    """For each of JAX's primitives in it, what it was lowered to."""
    inputs: list[Tensor] | None = None
    """None if it was never run."""
    outputs: list[Tensor] | None = None
    """None if it never finished."""
    compiled: bool = False
    source: str = ""
    """The line of the user's that first called it, as `file:line`."""
    executable: str = ""
    """A name that the calls of one compiled program share."""
    call: int = 0
    """Which call this was, from 1."""
    seconds: float = 0.0
    variants: dict[str, str] = field(default_factory=dict)
    """Its text for other platforms, if it was recorded to travel."""
    artifact: str = ""
    """If set, the portable artifact in base 64 to replay in place of its text."""
    edits: Edits = Edits()
    result: int = 0
    """Which of its results to keep, if it is to be isolated."""


@dataclass(frozen=True)
class ProcessFacts:
    """What one watched process says of itself."""

    prefix: str
    """Its Python's `sys.prefix`."""
    on_device: bool
    """It has run a program on the platform that was asked for."""
    program_bytes: int = 0
    """The memory of its largest program, as the compiler counts it."""
    device: str = ""
    """Where it ran one; '' if it ran none."""
    random: dict[str, str] = field(default_factory=dict)
    """JAX's settings that choose the stream of random numbers."""
    primitives: list[str] = field(default_factory=list)
    """Those of JAX's that it has compiled."""
    modules: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Replayed:
    error: str = ""
    difference: float = 0.0
    """Between these outputs and the program's own, relative to their size, and at most 1."""
    outputs: list[Tensor] | None = None
    seconds: float = 0.0
    compile_seconds: float = 0.0
    temporary_bytes: int = 0
    profile: dict[str, float] = field(default_factory=dict)
    """The seconds in each operation of the optimized module, for one call under the profiler."""
    optimized: str = ""
    artifacts: dict[str, str] = field(default_factory=dict)

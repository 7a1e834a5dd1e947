"""A capture: capture.json describes an application's programs, and data.zip holds their bytes."""

from dataclasses import dataclass, field

from harness.shared.outputs import Spread

FORMAT = 1
INDEX, DATA = "capture.json", "data.zip"
RECORDING = ".recording"
"""The subfolder to which programs are streamed, until the capture is complete."""


@dataclass(frozen=True)
class SavedArray:
    dtype: str
    shape: list[int]
    digest: str
    """The name of its bytes in data.zip."""
    shards: list[list[list[int]]] = field(default_factory=list)


@dataclass(frozen=True)
class SavedModule:
    digest: str
    """The name of its portable artifact in data.zip."""
    results: int = 0
    """How many of its results to check, from the first. What loops carry differs by platform."""


@dataclass(frozen=True)
class SavedCall:
    inputs: list[SavedArray]
    results: list[SavedArray]
    """Empty if the application never got them."""
    spreads: list[Spread]


@dataclass(frozen=True)
class SavedProgram:
    name: str
    """Unique in its capture."""
    share: float
    """Of the time in all the application's programs."""
    source: str = ""
    left_out: str = ""
    """Why it cannot be replayed, if it cannot."""
    modules: dict[str, SavedModule] = field(default_factory=dict)
    """By platform."""
    calls: list[SavedCall] = field(default_factory=list)
    """Empty if it never got as far as running."""
    devices: int = 1
    replicas: int = 1
    tokens: int = 0
    propagation: list[list[bool]] = field(default_factory=list)
    trips: int = 0
    """If not 0, the results are those with its loops cut to so many trips."""
    timed_trips: int | None = None
    """If it is a benchmark, the trips to which its loops are then cut, or 0."""


@dataclass(frozen=True)
class Capture:
    format: int
    application: str
    stack: str
    """The one that it was made on, in words."""
    made_up: bool
    """Its inputs are random numbers, and not the application's."""
    programs: list[SavedProgram]
    failure: str = ""
    """The application's error, if it did not run to its end."""
    command_digest: str = ""
    """Tells two applications of one name apart, without giving their arguments away."""

"""The description of a kept stack, which runs and baselines store. Its files are in the store."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


@dataclass(frozen=True)
class Tree:
    """Where a folder in the store came from, so that it can be built again."""

    origins: dict[str, str]
    """For each path in it, the file or folder that it was copied from. A relative one starts at
    the project's folder."""
    requirements: Annotated[str, Field(pattern=r"^(\w[\w.-]*==\S+ ?)*$")] = ""
    """If pip installed it: its packages, as `name==version` with spaces between."""
    site: bool = False
    """It was a site-packages folder, whose .pth files Python reads."""
    needed: list[str] | None = None
    """The files in it that git ignores or that look private, and were kept for being loaded as
    code. None if it holds every file of its origins."""


@dataclass(frozen=True)
class KeptSuite:
    source: Digest
    """The tree of its benchmarks' source."""
    libraries: list[Digest]
    """The trees that its workers import from, in order. `source` may be one of them."""
    settings: str = ""
    """pytest's settings file, from the suite's root if it lies there; or ''."""
    env: dict[str, str] = field(default_factory=dict)
    all_env: Digest | None = None
    """As a KeptStack's."""
    left_out: list[str] = field(default_factory=list)
    """The data files that its benchmarks read, and that git ignores. They are not in `source`."""


@dataclass(frozen=True)
class NotKept:
    """Why a run that was to keep its stack did not."""

    why: str
    failed: bool = True
    """False for a pull request, whose stack is never kept."""


@dataclass(frozen=True)
class KeptImage:
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    tree: Digest
    """Holds its file, or the archive that its engine saved."""
    path: list[str]
    """The entries of PYTHONPATH that only the container has."""


@dataclass(frozen=True)
class KeptStack:
    python: str
    """The path of the interpreter, which is not kept."""
    version: Annotated[str, Field(pattern=r"^\d+\.\d+$")]
    setup: list[str]
    """Lines to run again. Only earlier releases kept those, in place of what they leave."""
    env: dict[str, str]
    """The harmless ones of the variables that the config, its set-up or a launcher script set."""
    outside: dict[str, str]
    """The digest of the interpreter, and of each library that was loaded and is not kept."""
    trees: dict[Digest, Tree]
    """Those of the libraries."""
    suites: dict[str, KeptSuite]
    all_env: Digest | None = None
    """The name in the store of all those variables, secrets aside, if some are not harmless."""
    unset: list[str] = field(default_factory=list)
    """The caller's variables that its set-up removed."""
    root: str = ""
    """The project's folder, where the variables may point."""
    image: KeptImage | None = None
    """If it has one, `python` is inside it, and the libraries are those that the host added."""

    @property
    def digests(self) -> set[str]:
        return {*self.trees, *(suite.source for suite in self.suites.values())}

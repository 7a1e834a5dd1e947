"""The keys of a [suites.NAME] table."""

from dataclasses import dataclass, field
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, StrictBool

from harness.config.values import (
    Environment,
    ListOf,
    Location,
    Seconds,
    Table,
    Text,
    between,
    matching,
)

_INSIDE = matching(r"\w+(/\w+)+(\.py)?", 'must be the path of a module, such as "jax/_src/util.py"')


def _requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError('must be a requirement such as "mpmath==1.3.0"') from None
    return text


@dataclass(frozen=True)
class SuiteConfig(Table):
    paths: ListOf[Text] = field(default_factory=list)
    """Files, folders, globs or ids. One under `suites/` that the project lacks is bundled."""
    ignore: ListOf[Text] = field(default_factory=list)
    """Files, folders and globs to leave out."""
    args: ListOf[Text] = field(default_factory=list)
    """More arguments for pytest."""
    timeout: Annotated[float, between(0.1, 10_000_000)] = 300.0
    """The seconds for one test. Importing a file gets at least 30."""
    seconds: Seconds = 0
    """About how long all of it takes on one core, until a run has shown that."""
    env: Environment = field(default_factory=dict)
    """Variables, which override the stack's. XLA_FLAGS and PYTHONPATH add to them."""
    requires: ListOf[Annotated[Text, AfterValidator(_requirement)]] = field(default_factory=list)
    """pip requirements. Those that the stack lacks are staged in the cache."""
    split: StrictBool = False
    """Give each test file a process of its own."""
    keep_order: StrictBool = False
    """Its tests need the ones before them, so recent failures are not tried early."""
    optional: StrictBool = False
    """If it cannot be staged, say so and still pass."""
    git: Text | None = None
    """The repository that its tests come from: a URL, or a clone whose work tree is not read."""
    ref: Text | None = None
    """A tag, branch or commit. `{jax}` stands for the stack's version."""
    checkout: Location | None = None
    """A folder to use as it is, in place of `git`."""
    include: ListOf[Text] = field(default_factory=list)
    """Take only these files and folders from the repository."""
    helpers: ListOf[Annotated[Text, _INSIDE]] = field(default_factory=list)
    """Modules of the repository's own package to import if the stack's copy lacks them."""
    patch: Location | None = None
    """A patch to apply to the files taken."""
    ranks: StrictBool = False
    """Its tests start a process on every device of every node."""
    search: StrictBool = False
    """It searches random inputs, in tests that have the marker `random_search`."""

    @property
    def staged(self) -> list[str]:
        """What to take from the repository. Empty for all of it."""
        return [*self.include, *self.helpers] if self.include else []

    @property
    def outside(self) -> bool:
        """Whether the tests are someone else's, staged from git or from a checkout."""
        return bool(self.git or self.checkout)

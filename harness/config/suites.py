"""The keys of a [suites.NAME] table."""

from dataclasses import dataclass, field
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, StrictBool

from harness.config.searches import SearchConfig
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
    ignore: ListOf[Text] = field(default_factory=list)
    args: ListOf[Text] = field(default_factory=list)
    """More arguments for pytest."""
    timeout: Annotated[float, between(0.1, 10_000_000)] = 300.0
    seconds: Seconds = 0
    """About how long all of it takes on one core, until a run has shown that."""
    env: Environment = field(default_factory=dict)
    requires: ListOf[Annotated[Text, AfterValidator(_requirement)]] = field(default_factory=list)
    split: StrictBool = False
    keep_order: StrictBool = False
    """Its tests need the ones before them, so those that failed lately do not run first."""
    optional: StrictBool = False
    git: Text | None = None
    ref: Text | None = None
    checkout: Location | None = None
    include: ListOf[Text] = field(default_factory=list)
    helpers: ListOf[Annotated[Text, _INSIDE]] = field(default_factory=list)
    """Modules of the repository's own package to import if the stack's copy lacks them."""
    patch: Location | None = None
    ranks: StrictBool = False
    """Its tests start a process on every device of every node."""
    search: SearchConfig | None = None

    @property
    def staged(self) -> list[str]:
        """What to take from the repository. Empty for all of it."""
        return [*self.include, *self.helpers] if self.include else []

    @property
    def outside(self) -> bool:
        """Whether the tests are someone else's, staged from git or from a checkout."""
        return bool(self.git or self.checkout)

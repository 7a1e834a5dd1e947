"""The keys of harness.toml. A field's type is the rule for its value."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, StrictBool

from harness.backends import BACKENDS
from harness.config.apps import AppConfig
from harness.config.backends import BackendConfig
from harness.config.searches import Searches
from harness.config.sites import SiteConfig
from harness.config.suites import SuiteConfig
from harness.config.values import (
    ByName,
    Duration,
    Environment,
    Fraction,
    ListOf,
    Location,
    Name,
    Seconds,
    Table,
    Text,
    TextOrNumber,
    among,
    between,
    matching,
)
from harness.util.cache import default_data
from harness.util.errors import InputError, suggest

T = TypeVar("T")

PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds suites/: inside the package when installed, above it in a checkout.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

SIZES = ("small", "medium", "large")
Size = Annotated[Name, among(SIZES)]
DEFAULT_STACK = "default"
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MAX_SEED = 2**31 - 1


_MACHINE = matching(r"\w[\w. -]{0,79}", "must be up to 80 letters, digits, spaces, dots and dashes")
_ADDRESS = matching(
    r"(?i)(https?://[^\s/@?#]+(/[^\s@?#]*)?)?",
    'must be an address such as "https://host.example.org", with no password',
)
_PROJECT = matching(
    r"(?a)([A-Za-z]\w*)?", 'must be the key of a project, such as "JAX", and not its name'
)
Address = Annotated[Text, _ADDRESS, AfterValidator(lambda url: url.rstrip("/"))]
Label = Annotated[Text, matching(r"\S{1,255}", "must be 1 to 255 characters with no space")]
Line = Annotated[Text, matching(r"[^\x00-\x1f\x7f-\x9f]+", "must be one line of text")]


@dataclass(frozen=True)
class StackConfig(Table):
    python: Text | None = None
    setup: ListOf[Text] = field(default_factory=list)
    env: Environment = field(default_factory=dict)
    wrapper: ListOf[Text] = field(default_factory=list)
    image: Text | None = None
    own_baseline: StrictBool = False
    """It stays in use beside the others, and so is not held to their baseline."""


@dataclass(frozen=True)
class TierConfig(Table):
    suites: ListOf[Name] = field(default_factory=list)
    apps: ListOf[Name] = field(default_factory=list)
    only: ByName[ListOf[Text]] = field(default_factory=dict)
    size: Size = "small"
    cpu_size: Size | None = None
    budget: Seconds | None = None
    max_time: Duration | None = None
    sample: ByName[Annotated[int, between(1, 10_000_000)]] = field(default_factory=dict)
    """For some of its suites, how many of the tests to run."""
    optional: ListOf[Name] = field(default_factory=list)
    flaky: Annotated[Name, among(["pass", "fail"])] | None = None
    all_cores: StrictBool = True
    explain: StrictBool = False


@dataclass(frozen=True)
class GateConfig(Table):
    threshold: Fraction = 0.05
    thresholds: dict[Text, Fraction] = field(default_factory=dict)
    compile_threshold: Fraction = 0.25
    memory_threshold: Fraction = 0.1
    reference: Name | None = None
    cores: Annotated[int, between(0, 4096)] = 1
    budget: Seconds = 300.0
    processes: Annotated[int, between(3, 100)] = 10
    machine: Annotated[Text, _MACHINE] | None = None
    advisory: ListOf[Text] = field(default_factory=list)
    keep_stack: StrictBool = True
    store: Location | None = None


@dataclass(frozen=True)
class ExplainConfig(Table):
    budget: Seconds = 600.0
    automatic: StrictBool = True
    user_data: StrictBool = False
    """A script that shows an application's fault may hold the application's own inputs."""


def _jira_field(name: str) -> str:
    name = re.sub(r"(?i)^customfield", "customfield", name.strip())
    if name.lower() in ("project", "issuetype", "summary", "description", "labels"):
        raise ValueError("must not hold a field that the harness fills")
    return name


def _json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str, allow_nan=False))  # TOML has dates


JiraField = Annotated[Text, AfterValidator(_jira_field)]
JsonValue = Annotated[Any, AfterValidator(_json)]


@dataclass(frozen=True)
class JiraConfig(Table):
    url: Address = ""
    project: Annotated[Text, _PROJECT, AfterValidator(str.upper)] = ""
    type: Text = "Bug"
    components: ListOf[Text] = field(default_factory=list)
    labels: ListOf[Label] = field(default_factory=list)
    assignee: Text = ""
    assignees: ByName[Text] = field(default_factory=dict)
    fields: dict[JiraField, JsonValue] = field(default_factory=dict)
    max_new: Annotated[int, between(0, 1000)] = 10
    flaky_passes: Annotated[int, between(2, 1000)] = 10
    resolve: TextOrNumber = ""
    reopen: TextOrNumber = ""
    stay_closed: ListOf[Text] = field(
        default_factory=lambda: ["Won't Fix", "Won't Do", "Duplicate"]
    )
    timeout: Annotated[float, between(0.1, 600)] = 30.0
    ledger: Location | None = None
    attach_scripts: StrictBool = True
    existing: StrictBool = False
    """Findings that the baseline's stack shares get tickets too."""


def _jenkins_folder(value: str) -> str:
    names = [name.strip() for name in value.strip().strip("/").split("/")]
    if not all(re.fullmatch(r"\w([\w. -]*\w)?", name) for name in names):
        raise ValueError('must be a folder\'s name, such as "jax" or "team/jax"')
    return "/".join(names)


_PULL_REQUESTS = matching(
    r"(?i)github|none|refs/[\w./-]+/\*(/[\w.-]+)?",
    'must be "github", "none", or the refs of pull requests, such as "refs/merge-requests/*/head"',
)
_SCHEDULE = matching(
    r"([\w*/(),-]+( +[\w*/(),-]+){4})?", 'must be five fields of cron, such as "H 1 * * *", or ""'
)


@dataclass(frozen=True)
class JenkinsConfig(Table):
    url: Address = ""
    folder: Annotated[Text, AfterValidator(_jenkins_folder)] = "jax"
    repository: Text = ""
    branch: Line = "main"
    credential: Line = ""
    jenkinsfile: Line = "Jenkinsfile"
    pull_requests: Annotated[Text, _PULL_REQUESTS] | None = None
    history: Location = Path("/var/lib/jax-harness")
    lock: Location = Path("/tmp/jax-harness-lock")
    build: Text = ""
    stacks: Annotated[ListOf[Name], Field(min_length=1)] = field(
        default_factory=lambda: [DEFAULT_STACK]
    )
    backends: ListOf[Name] = field(default_factory=list)
    site: Name = ""
    agent: Line = "jax-{backend}"
    jobs: Annotated[int, between(1, 1024)] = 1
    schedule: Annotated[Text, _SCHEDULE] = "H 1 * * *"
    weekly_day: Annotated[Name, among([*DAYS, "never"])] = "saturday"
    jira_credential: Line = "jira"
    jira_login: Annotated[Name, among(["user", "token"])] = "user"
    push_credential: Line = "git-push"
    timeout: Annotated[float, between(0.1, 600)] = 30.0


@dataclass(frozen=True)
class Settings(Table):
    """The keys of harness.toml."""

    reports: Location
    baselines: Location
    known_failures: Location
    cache: Location
    project: Name = ""
    backend: Name = "auto"
    backends: ByName[BackendConfig] = field(default_factory=dict)
    stacks: ByName[StackConfig] = field(default_factory=dict)
    suites: ByName[SuiteConfig] = field(default_factory=dict)
    apps: ByName[AppConfig] = field(default_factory=dict)
    tiers: ByName[TierConfig] = field(default_factory=dict)
    sites: ByName[SiteConfig] = field(default_factory=dict)
    gate: GateConfig = GateConfig()
    explain: ExplainConfig = ExplainConfig()
    jira: JiraConfig = JiraConfig()
    jenkins: JenkinsConfig = JenkinsConfig()


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    root: Path
    """Where relative paths start."""
    file: Path | None
    bundled: frozenset[str]
    """The suites whose paths start at BUNDLED instead."""

    @property
    def backend_names(self) -> list[str]:
        return ["auto", *BACKENDS, *self.backends]

    @property
    def searches(self) -> Searches:
        return Searches([suite.search for suite in self.suites.values() if suite.search])

    @property
    def store(self) -> Path:
        """The folder of the kept stacks."""
        return self.gate.store or default_data() / "store"

    def stack(self, name: str) -> StackConfig:
        """The table of this name. Raises InputError if there is none, as `site` does."""
        return self._named("stacks", self.stacks, name)

    def site(self, name: str) -> SiteConfig:
        return self._named("sites", self.sites, name)

    def _named(self, key: str, tables: dict[str, T], name: str) -> T:
        if name not in tables:
            where = self.file or "harness.toml"
            raise InputError(f"{where} has no [{key}.{name}]. {suggest(name, tables)}")
        return tables[name]

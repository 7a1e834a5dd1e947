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
    """A path, or a name to look up on PATH after `setup`. By default, the harness's own."""
    setup: ListOf[Text] = field(default_factory=list)
    """Bash lines, run once in the config's folder and in no login shell. Workers get what they
    export."""
    env: Environment = field(default_factory=dict)
    """Variables, which override the caller's and those of `setup`."""
    wrapper: ListOf[Text] = field(default_factory=list)
    """A command through which each of its processes starts, such as a container's."""
    image: Text | None = None
    """What takes the place of `{image}` in `wrapper`."""
    own_baseline: StrictBool = False
    """It stays in use beside the others, so its baseline is `NAME@BACKEND-HARDWARE.json`."""


@dataclass(frozen=True)
class TierConfig(Table):
    suites: ListOf[Name] = field(default_factory=list)
    """Names of suites."""
    apps: ListOf[Name] = field(default_factory=list)
    """Names of applications."""
    only: ByName[ListOf[Text]] = field(default_factory=dict)
    """For a suite, the only paths to run: `only.jax-ut = ["tests/core_test.py"]`. Empty for all."""
    size: Size = "small"
    """The models' size: `small`, `medium` or `large`."""
    cpu_size: Size | None = None
    """In place of `size`, on the CPU."""
    budget: Seconds | None = None
    """In place of `gate.budget`. Your own `gate.budget` overrides a packaged tier's."""
    max_time: Duration | None = None
    """The limit of its runs, such as `"8h"`. Those of several tiers add up."""
    sample: ByName[Annotated[int, between(1, 10_000_000)]] = field(default_factory=dict)
    """For a suite, how many of its tests to run. A packaged sample spares your own `only`."""
    optional: ListOf[Name] = field(default_factory=list)
    """The suites that it may go without, if they cannot be staged and the project never had
    them."""
    flaky: Annotated[Name, among(["pass", "fail"])] | None = None
    """`pass` excuses every test that fails only sometimes, and `fail` not even a lone time-out."""
    all_cores: StrictBool = True
    """On the CPU, also pair on all cores, to catch a loss of threading."""
    explain: StrictBool = False
    """Explain the run's new faults."""


@dataclass(frozen=True)
class GateConfig(Table):
    threshold: Fraction = 0.05
    """The slowdown allowed, as a fraction or as `"5%"`."""
    thresholds: dict[Text, Fraction] = field(default_factory=dict)
    """Other thresholds, by id, folder or `*` pattern. The longest match decides."""
    compile_threshold: Fraction = 0.25
    """The rise allowed in compile time."""
    memory_threshold: Fraction = 0.1
    """The rise allowed in peak memory."""
    reference: Name | None = None
    """The stack to pair with when `--against` is not given."""
    cores: Annotated[int, between(0, 4096)] = 1
    """The cores for a pair or a sample on the CPU; 0 for all."""
    budget: Seconds = 300.0
    """The seconds for samples or pairs beyond each benchmark's first three."""
    processes: Annotated[int, between(3, 100)] = 10
    """The samples of each benchmark in a baseline."""
    machine: Annotated[Text, _MACHINE] | None = None
    """A label that names the baseline's file in place of the hardware."""
    advisory: ListOf[Text] = field(default_factory=list)
    """Ids, folders or `*` patterns of benchmarks that do not affect the verdict."""
    keep_stack: StrictBool = True
    """Baselines keep their stack, and runs are paired with it."""
    store: Location | None = None
    """The folder of the kept stacks, by default `$XDG_DATA_HOME/jax-harness/store`."""


@dataclass(frozen=True)
class ExplainConfig(Table):
    budget: Seconds = 600.0
    """The seconds that explaining may take."""
    automatic: StrictBool = True
    """Upgrades, and tiers with `explain`, explain their new faults."""
    user_data: StrictBool = False
    """A script may hold an application's own inputs."""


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
    """Jira's address. For a Cloud token with scopes,
    `https://api.atlassian.com/ex/jira/CLOUD_ID`."""
    project: Annotated[Text, _PROJECT, AfterValidator(str.upper)] = ""
    """The project's key."""
    type: Text = "Bug"
    """The issue type's name or id."""
    components: ListOf[Text] = field(default_factory=list)
    """Added to each new ticket."""
    labels: ListOf[Label] = field(default_factory=list)
    """Added to each new ticket."""
    assignee: Text = ""
    """A user name, or on Cloud an account id."""
    assignees: ByName[Text] = field(default_factory=dict)
    """For a suite, in place of `assignee`."""
    fields: dict[JiraField, JsonValue] = field(default_factory=dict)
    """More fields of a new ticket, by id, in the REST API's format."""
    max_new: Annotated[int, between(0, 1000)] = 10
    """The most new tickets for one run, beside the one that lists the rest."""
    flaky_passes: Annotated[int, between(2, 1000)] = 10
    """The runs in a row that a flaky test must pass to count as fixed."""
    resolve: TextOrNumber = ""
    """The transition for a fixed cause: its name, id or target status."""
    reopen: TextOrNumber = ""
    """The transition for a cause that is back. By default, the first to an open status."""
    stay_closed: ListOf[Text] = field(
        default_factory=lambda: ["Won't Fix", "Won't Do", "Duplicate"]
    )
    """Resolutions or statuses that are final."""
    timeout: Annotated[float, between(0.1, 600)] = 30.0
    """The seconds for one request."""
    ledger: Location | None = None
    """By default `jira-ledger.json` beside the run. Keep it out of a workspace that gets wiped."""
    attach_scripts: StrictBool = True
    """Attach an explained cause's script, which holds your code and data."""
    existing: StrictBool = False
    """Also file the findings that the baseline's stack shares."""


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
    """The server's address."""
    folder: Annotated[Text, AfterValidator(_jenkins_folder)] = "jax"
    """The Jenkins folder for the jobs, such as `team/jax`."""
    repository: Text = ""
    """Any git URL."""
    branch: Line = "main"
    """What the main job builds."""
    credential: Line = ""
    """The id of a credential that can only read the repository."""
    jenkinsfile: Line = "Jenkinsfile"
    """Its path in the repository."""
    pull_requests: Annotated[Text, _PULL_REQUESTS] | None = None
    """`github`, `none`, or refs such as `refs/merge-requests/*/head`. By default, from the host."""
    history: Location = Path("/var/lib/jax-harness")
    """A lasting folder that every agent mounts."""
    lock: Location = Path("/tmp/jax-harness-lock")
    """Builds that lock the same folder take turns, so that none spoils another's timings."""
    build: Text = ""
    """A shell line that leaves wheels in `dist/` within four hours. It sees $BACKEND and $STACK."""
    stacks: Annotated[ListOf[Name], Field(min_length=1)] = field(
        default_factory=lambda: [DEFAULT_STACK]
    )
    """Those to validate. All but one need `own_baseline`."""
    backends: ListOf[Name] = field(default_factory=list)
    """Each runs on its own agents, at the same time. By default, `backend`."""
    site: Name = ""
    """A cluster to run on."""
    agent: Line = "jax-{backend}"
    """The agents' label. With a site, its name stands for the backend's."""
    jobs: Annotated[int, between(1, 1024)] = 1
    """As `--jobs`. The variable HARNESS_JOBS on an agent comes first."""
    schedule: Annotated[Text, _SCHEDULE] = "H 1 * * *"
    """In Jenkins's cron, or "" for none."""
    weekly_day: Annotated[Name, among([*DAYS, "never"])] = "saturday"
    """The day on which `weekly` runs, or `never`."""
    jira_credential: Line = "jira"
    """The id of Jira's credential."""
    jira_login: Annotated[Name, among(["user", "token"])] = "user"
    """`user` for an e-mail with an API token (Cloud); `token` for a secret text (Data Center)."""
    push_credential: Line = "git-push"
    """A user-and-token credential that can push the branches `baseline/*`."""
    timeout: Annotated[float, between(0.1, 600)] = 30.0
    """The seconds for one request."""


@dataclass(frozen=True)
class Settings(Table):
    """The keys of harness.toml."""

    reports: Location
    """The folder of runs, by default `reports`."""
    baselines: Location
    """The folder of baselines, by default `baselines`."""
    known_failures: Location
    """By default `known-failures.toml`."""
    cache: Location
    """Safe to share and to delete. By default `$XDG_CACHE_HOME/jax-harness`."""
    project: Name = ""
    """Tells this project's runs from others in one folder, where its path and git cannot."""
    backend: Name = "auto"
    """Used when `--backend` is not given."""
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

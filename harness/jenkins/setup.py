"""`harness jenkins setup`: defines each job by a template and some values, and creates it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import jinja2

from harness.config.settings import JenkinsConfig
from harness.jenkins.jobs import Item, children
from harness.jenkins.server import Server
from harness.util.errors import InputError, UnavailableError

MAIN = "trusted/main"
"""It has its own folder, so that pull requests cannot use a credential stored there."""
PULL_REQUESTS = "pull-requests"

# The first build replaces these with the Jenkinsfile's. Until then they let `trigger` choose.
PARAMETERS = {"TIER": "preci"} | dict.fromkeys(
    (
        "STACKS",
        "BACKEND",
        "SITE",
        "NEW_STACK",
        "OLD_STACK",
        "TARGETS",
        "BISECT",
        "ACCEPT",
        "REASON",
    ),
    "",
)

FOLDER = "com.cloudbees.hudson.plugins.folder.Folder"
_GITHUB_SOURCE = "org.jenkinsci.plugins.github_branch_source.GitHubSCMSource"
_GIT_SOURCE = "jenkins.plugins.git.GitSCMSource"
_REPOSITORY = re.compile(
    r"(?i)(https?|git|ssh)://([\w.-]+@)?[\w.-]+(:\d+)?/\S+|([\w.-]+@)?\w[\w.-]*:[^\s:@]+|(file://)?/\S+"
)
_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Definition:
    name: str
    template: str
    values: dict[str, str]
    """Values from harness.toml, by XML path. An update changes only these."""
    plugins: str
    """The Jenkins plugins that the job needs, for error messages."""
    github: bool = False

    def new_config(self) -> ElementTree.Element:
        """The config.xml for a job that does not exist yet."""
        template = jinja2.Template((_TEMPLATES / self.template).read_text(encoding="utf-8"))
        root = ElementTree.fromstring(template.render(parameters=PARAMETERS, github=self.github))
        self.apply(root)
        return root

    def apply(self, root: ElementTree.Element) -> bool:
        """Write the values into a config.xml. Returns whether any changed; raises InputError."""
        changed = False
        for path, value in self.values.items():
            above, _, tag = path.rpartition("/")
            parent = root.find(above)
            if parent is None:
                raise InputError(
                    f"'{self.name}' exists, and is not the kind of job that setup makes. "
                    "Keep it by hand, delete it, or choose another jenkins.folder."
                )
            leaf = parent.find(tag)
            if value != ("" if leaf is None else leaf.text or ""):
                (ElementTree.SubElement(parent, tag) if leaf is None else leaf).text = value
                changed = True
        return changed


def definitions(settings: JenkinsConfig) -> list[Definition]:
    """The main job and any pull-request project. Raises InputError for a wrong repository."""
    if not _REPOSITORY.fullmatch(settings.repository):
        raise InputError(
            "jenkins.repository must be a git URL with no password, such as "
            '"https://git.example.org/team/validation.git".'
        )
    remote = "definition/scm/userRemoteConfigs/hudson.plugins.git.UserRemoteConfig"
    values = {
        f"{remote}/url": settings.repository,
        f"{remote}/credentialsId": settings.credential,
        "definition/scm/branches/hudson.plugins.git.BranchSpec/name": f"*/{settings.branch}",
        "definition/scriptPath": settings.jenkinsfile,
    }
    main = Definition(f"{settings.folder}/{MAIN}", "main.xml", values, "Pipeline and Git")
    on_github = re.match(r"(?i)(\w+://)?[^/:]*github", settings.repository)
    refs = settings.pull_requests or ("github" if on_github else "none")
    if refs.lower() == "none":
        return [main]
    github = refs.lower() == "github"
    source = f"sources/data/*/source[@class='{_GITHUB_SOURCE if github else _GIT_SOURCE}']"
    own = {
        "remote": settings.repository,
        "traits/jenkins.plugins.git.traits.DiscoverOtherRefsTrait/ref": refs.removeprefix("refs/"),
    }
    own = _on_github(settings.repository) if github else own
    values = {f"{source}/{path}": value for path, value in own.items()} | {
        f"{source}/credentialsId": settings.credential,
        "factory/scriptPath": settings.jenkinsfile,
    }
    name, plugins = (
        f"{settings.folder}/{PULL_REQUESTS}",
        "GitHub Branch Source" if github else "Git",
    )
    return [main, Definition(name, "pull-requests.xml", values, plugins, github)]


def _on_github(url: str) -> dict[str, str]:
    found = re.fullmatch(
        r"(?:https://|ssh://git@|git@)([\w.-]+)(:\d+)?[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?", url
    )
    if not found:
        raise InputError(
            "jenkins.repository does not read like GitHub's HOST/OWNER/NAME. Correct it, or set "
            'jenkins.pull_requests to "none" or to the refs that pull requests have.'
        )
    host, port, owner, repository = found.groups("")
    site = f"https://{host.lower()}{port if url.startswith('https') else ''}"
    return {
        "apiUri": "https://api.github.com" if site == "https://github.com" else f"{site}/api/v3",
        "repoOwner": owner,
        "repository": repository,
        "repositoryUrl": f"{site}/{owner}/{repository}",
    }


def set_up(server: Server, settings: JenkinsConfig, *, dry_run: bool) -> Iterator[tuple[str, str]]:
    """Create or update each job. Yields its name with `create`, `update` or `keep`."""
    for definition in definitions(settings):
        item, missing = _nearest(server, definition.name.split("/"))
        if missing:
            if not dry_run:
                _create(server, item, missing, definition)
            yield definition.name, "create"
            continue
        # Edit it in place, to keep the schedule that builds registered and any manual changes.
        root = _config_of(server, item)
        changed = definition.apply(root)
        if changed and not dry_run:
            server.post(f"{item.path}/config.xml", _encoded(root))
        yield definition.name, "update" if changed else "keep"


def _nearest(server: Server, names: list[str]) -> tuple[Item, list[str]]:
    """The deepest existing item on this path, and the names below it that are missing."""
    item = Item()
    for depth, name in enumerate(names):
        inside = children(server, item)
        if inside is None:
            raise InputError(f"'{item}' is a job, not a folder. Choose another jenkins.folder.")
        if name.lower() not in map(str.lower, inside):
            return item, names[depth:]
        item /= next(other for other in inside if other.lower() == name.lower())
    return item, []


def _create(server: Server, parent: Item, names: list[str], definition: Definition) -> None:
    """Create the missing folders and the job. Existing folders hold credentials, so they stay."""
    job = definition.new_config()
    folders = [(ElementTree.Element(FOLDER), "Folders")] * (len(names) - 1)
    for name, (root, plugins) in zip(names, [*folders, (job, definition.plugins)], strict=True):
        try:
            server.post(f"{parent.path}/createItem?name={quote(name, safe='')}", _encoded(root))
        except UnavailableError as error:
            raise UnavailableError(
                f"{error} '{parent / name}' needs these plugins: {plugins}. "
                "It is safe to run setup again."
            ) from None
        parent /= name


def _config_of(server: Server, item: Item) -> ElementTree.Element:
    # Jenkins declares XML 1.1, which Python's parser does not claim to read.
    text = re.sub(r"^\s*<\?xml[^>]*>", "", server.text(f"{item.path}/config.xml"))
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(
            f"Cannot read the config.xml of '{item}': {error}. Edit that job in Jenkins."
        ) from None


def _encoded(root: ElementTree.Element) -> bytes:
    """ASCII with character references, which no default charset on the server can misread."""
    return bytes(ElementTree.tostring(root, encoding="us-ascii"))

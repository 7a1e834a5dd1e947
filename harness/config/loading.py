"""Reads harness.toml, and lays it over the packaged defaults."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.backends import BACKENDS
from harness.config.backends import check_backend
from harness.config.settings import BUNDLED, Config, Settings
from harness.config.sites import check_site
from harness.config.suites import SuiteConfig
from harness.config.values import key_of, load_written
from harness.util.cache import default_cache
from harness.util.errors import InputError, suggest
from harness.util.files import read_toml
from harness.util.git import checkout_of
from harness.util.text import name_of

_DEFAULTS = Path(__file__).with_name("defaults.toml")
_PRECI = BUNDLED / "suites" / "preci.toml"


def load_config(file: Path | None = None, folder: Path | None = None) -> Config:
    """Read `file`, or else any harness.toml of the project that holds `folder` (the current one).

    Raises InputError, which names the file and the key.
    """
    folder = project_folder((folder or Path.cwd()).absolute())
    if file is None and os.path.lexists(folder / "harness.toml"):
        file = folder / "harness.toml"
    return _load(file.absolute() if file else None, folder)


def project_folder(start: Path) -> Path:
    """The nearest folder, from `start` upwards, with a config, baselines or known failures.

    The search ends at the top of a checkout, and passes over another user's files, since a config
    can run any command. If it finds none, it is `start`.
    """
    top, owners = checkout_of(start), {os.getuid(), 0}
    for folder in (start, *start.parents):
        with suppress(OSError):
            if folder == start:
                owners.add(folder.stat().st_uid)
            if any(folder == start or mark.lstat().st_uid in owners for mark in _marks(folder)):
                return folder
        if folder == top:
            break
    return start


def _marks(folder: Path) -> Iterator[Path]:
    yield from filter(os.path.lexists, (folder / "harness.toml", folder / "known-failures.toml"))
    for file in folder.glob("baselines/*-*.json"):
        with file.open("rb") as stream:
            if b'"recordings"' in stream.read(100):
                yield file
    yield from folder.glob("baselines/passed-tests/*.json")


def default_config(folder: Path) -> Config:
    """The packaged defaults, whatever the folder holds."""
    return _load(None, folder)


def _load(file: Path | None, folder: Path) -> Config:
    root = (file.parent if file else folder).resolve()
    defaults: dict[str, Any] = _laid_over(read_toml(_DEFAULTS), read_toml(_PRECI)) | {
        "reports": str(root / "reports"),
        "baselines": str(root / "baselines"),
        "known_failures": str(root / "known-failures.toml"),
        "cache": str(default_cache().absolute()),
    }
    given = read_toml(file) if file else {}
    if _has(given, "gate", "budget"):  # it outranks the budgets of the packaged tiers
        for tier in defaults["tiers"].values():
            del tier["budget"]
    for tier in defaults["tiers"].values():  # a source that the user chose must be there
        sources = ("git", "ref", "checkout")
        names = tier.get("optional", [])
        tier["optional"] = [
            n for n in names if not any(_has(given, "suites", n, k) for k in sources)
        ]
    for name, tier in defaults["tiers"].items():  # tests that the user chose all run
        sampled = tier.get("sample", {}).items()
        tier["sample"] = {s: n for s, n in sampled if not _has(given, "tiers", name, "only", s)}
    settings = load_written(Settings, _laid_over(defaults, given), file or _DEFAULTS)
    _check(settings, file or _DEFAULTS)
    bundled = frozenset(
        name
        for name in defaults["suites"]
        if not settings.suites[name].outside and not _has(given, "suites", name, "paths")
    )
    return Config(**vars(settings), root=root, file=file, bundled=bundled)


def _has(table: Any, *path: str) -> bool:
    """Whether the user's tables hold this chain of keys, in any letter case."""
    items = table.items() if isinstance(table, dict) else ()
    return not path or any(name_of(k) == path[0] and _has(v, *path[1:]) for k, v in items)


def _laid_over(defaults: Any, given: Any) -> Any:
    """Merge two tables key by key. A key given twice stays twice, for validation to name."""
    if not (isinstance(defaults, dict) and isinstance(given, dict)):
        return given
    merged, unused = dict(defaults), set(defaults)
    for key, value in given.items():
        name = next((n for n in (key, name_of(key), key_of(key)) if n in unused), None)
        if name:
            unused.remove(name)
            merged[name] = _laid_over(defaults[name], value)
        else:
            merged[f"{key} " if key in merged else key] = value
    return merged


def _check(settings: Settings, file: Path) -> None:
    """Raise InputError for what no single key shows to be wrong."""
    jira, suites = settings.jira, settings.suites

    def require(key: str, names: Iterable[str], kind: str, defined: Collection[str]) -> None:
        for name in names:
            if name not in defined:
                raise InputError(
                    f"{file}: {key} names no {kind} '{name}'. {suggest(name, defined)}"
                )

    for name, suite in suites.items():
        _check_suite(name, suite, file)
    for name in settings.apps:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(
                f"{file}: apps.{name} needs a name of letters, digits, dots and dashes."
            )
        if name in suites or name in settings.tiers:
            raise InputError(f"{file}: apps.{name} has the name of a suite or a tier. Rename it.")
    for name, backend in settings.backends.items():
        check_backend(name, backend, f"{file}: backends.{name}")
    if settings.backend not in (names := ["auto", *BACKENDS, *settings.backends]):
        hint = suggest(settings.backend, names)
        raise InputError(f"{file}: backend cannot be '{settings.backend}'. {hint}")
    for name, site in settings.sites.items():
        check_site(site, f"{file}: sites.{name}")
    if bool(jira.url) != bool(jira.project):
        absent = "project" if jira.url else "url"
        raise InputError(f"{file}: jira.{absent} is missing. Jira needs both `url` and `project`.")
    require("jira.assignees", jira.assignees, "suite", suites)
    require("gate.reference", filter(None, [settings.gate.reference]), "stack", settings.stacks)
    require("jenkins.stacks", settings.jenkins.stacks, "stack", settings.stacks)
    require("jenkins.backends", settings.jenkins.backends, "backend", names[1:])
    require("jenkins.site", filter(None, [settings.jenkins.site]), "site", settings.sites)
    for name, tier in settings.tiers.items():
        if name in suites:
            raise InputError(f"{file}: '{name}' is both a tier and a suite. Rename one.")
        if not (tier.suites or tier.apps):
            raise InputError(
                f"{file}: tiers.{name}.suites is missing or empty. Name a suite, or give `apps`."
            )
        members = [*suites, *settings.apps, *(f"apps/{app}" for app in settings.apps)]
        require(f"tiers.{name}.suites", tier.suites, "suite", members)
        require(f"tiers.{name}.apps", tier.apps, "application", settings.apps)
        require(f"tiers.{name}.optional", tier.optional, "suite", suites)
        require(f"tiers.{name}.only", tier.only, "suite", suites)
        require(f"tiers.{name}.sample", tier.sample, "suite", suites)


def _check_suite(name: str, suite: SuiteConfig, file: Path) -> None:
    where = f"{file}: suites.{name}"
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"{where} needs a name of letters, digits, dots and dashes.")
    if not suite.outside:
        if not suite.paths:
            raise InputError(f"{where} needs `paths`, or `git` and `ref`, to say what to run.")
        for key in ("ref", "patch", "include"):
            if getattr(suite, key):
                raise InputError(f"{where}.{key} needs `git` or `checkout` beside it.")
        return
    if not suite.ref and not suite.checkout:
        raise InputError(f"{where}.ref is missing. Give the tag or commit to run.")
    for key in ("git", "ref"):
        if (getattr(suite, key) or "").startswith("-"):
            raise InputError(f"{where}.{key} must not start with a dash.")
    for path in (*suite.paths, *suite.include):
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise InputError(f"{where}: '{path}' must be a path inside the repository.")

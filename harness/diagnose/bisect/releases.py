"""A package's releases, from an index or from a folder of wheels."""

import functools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from uv import find_uv_bin

from harness.backends import backend_of
from harness.diagnose.bisect.index import index_url, releases_of
from harness.diagnose.bisect.versions import BaseStack, Versions
from harness.results.run import DerivedStack
from harness.stack.installing import PIP_SECONDS, install_releases
from harness.stack.linking import layout_of, link_packages, site_path
from harness.stack.opening import Overlay
from harness.stack.requirements import UNDER_TEST
from harness.util import processes
from harness.util.cache import build_once, cache_key
from harness.util.errors import InputError, UnavailableError, guess


def index_versions(base: BaseStack, package: str, good: str, bad: str) -> Versions:
    releases = releases_of(package)
    row = _between(releases, good, bad, f"The index has no {package}")
    final = not (row[0].is_prerelease or row[-1].is_prerelease)
    names = [str(version) for version in row if not (final and version.is_prerelease)]
    yanked = {str(version) for version in row if releases[version].yanked}
    return Versions(names, functools.partial(_build_release, base, package), yanked)


def wheel_versions(base: BaseStack, package: str, good: str, bad: str, folder: Path) -> Versions:
    """The versions in a folder of wheels. All the wheels of one version are installed together."""
    if not folder.is_dir():
        raise InputError(f"--wheels {folder} is no folder.")
    wheels: dict[Version, dict[str, Path]] = defaultdict(dict)
    tag = "cp" + "".join(base.fingerprint.python.split(".")[:2])
    for wheel in sorted(folder.rglob("*.whl"), key=lambda file: (tag in file.name, file)):
        try:
            name, version, *_ = parse_wheel_filename(wheel.name)
        except InvalidWheelFilename:
            continue
        wheels[version][name] = wheel.absolute()
    own = sorted(version for version in wheels if package in wheels[version])
    row = _between(own, good, bad, f"{folder} has no wheel of {package}")
    return Versions(
        list(map(str, row)), lambda name: base.with_wheels(wheels[Version(name)].values())
    )


def _between(known: Iterable[Version], good: str, bad: str, lacks: str) -> list[Version]:
    """The known versions from the good end to the bad, in either order. Raises InputError."""
    row, ends = list(known), []
    for given in (good, bad):
        try:
            ends.append(row.index(Version(given)))
        except (InvalidVersion, ValueError):
            hint = guess(given, map(str, row))
            span = f"It has {row[0]} to {row[-1]}." if row else "Check --package."
            raise InputError(f"{lacks} {given}. {hint}{span}") from None
    if ends[0] == ends[1]:
        raise InputError("--good and --bad are the same version. Name two.")
    return row[min(ends) : max(ends) + 1][:: 1 if ends[0] < ends[1] else -1]


def _build_release(base: BaseStack, package: str, version: str) -> DerivedStack:
    """jax, jaxlib and the plugin get a whole environment. Any other is laid over the stack."""
    backend = backend_of(base.fingerprint)
    if package not in ("jax", "jaxlib", *backend.plugins(base.fingerprint.packages)):
        pin, python = f"{package}=={version}", base.fingerprint.python
        return base.with_overlays([install_releases(base.stack, python, [pin], base.config.cache)])
    jax = version if package.startswith("jax") else backend.jax_for(package, version)
    jaxlib = max((v for v in releases_of("jaxlib") if jax and v <= Version(jax)), default=None)
    pins = backend.release_set(base.fingerprint.packages, jax, str(jaxlib)) if jaxlib else None
    if not (pins and jaxlib):
        raise UnavailableError(f"no jaxlib and plugin are known to fit {package} {version}")
    if not package.startswith("jax"):
        pins = [*(pin for pin in pins if not pin.startswith(package)), f"{package}=={version}"]
    minor = _python_for(base, releases_of("jaxlib")[jaxlib].pythons)
    both = releases_of(package)[Version(version)], releases_of("jaxlib")[jaxlib]
    day = max((release.uploaded for release in both if release.uploaded), default=None)
    home = base.config.cache / "environments" / cache_key(pins, minor, index_url())
    build_once(home, lambda draft: _make_environment(base, draft, minor, pins, day))
    others = list(map(Overlay, _other_packages(base, home, minor)))
    return base.with_overlays(others, str(home / "bin" / "python"))


def _python_for(base: BaseStack, supported: set[str]) -> str:
    """The stack's own version if it will do, or else the nearest that will."""
    own = int(base.fingerprint.python.split(".")[1])
    minors = [minor for minor in (int(v.split(".")[1]) for v in supported) if minor >= 10]
    if not minors:
        raise UnavailableError("it supports no Python from 3.10 on")
    return f"3.{min(minors, key=lambda minor: abs(minor - own))}"


def _make_environment(
    base: BaseStack, home: Path, minor: str, pins: Sequence[str], released: date | None
) -> None:
    """Make a virtual environment with `pins`, and with their dependencies as of their release."""
    _uv(base, "venv", "--relocatable", "--python", _interpreter(base, minor), str(home))
    install = ["pip", "install", "--python", str(home / "bin" / "python")]
    day = [f"--exclude-newer={released + timedelta(2)}"] if released else []
    _uv(base, *install, *day, *pins)
    _uv(base, *install, "pytest>=8.1", "pytest-benchmark>=4")


def _interpreter(base: BaseStack, minor: str) -> str:
    """The stack's Python, another on this machine, conda-forge's, or one that uv downloads."""
    if base.fingerprint.python.startswith(f"{minor}."):
        return layout_of(base.stack.python, base.stack.env).python
    find = [find_uv_bin(), "python", "find", "--no-project", "--system", minor]
    if (found := processes.run(find, PIP_SECONDS, base.stack.env)).code == 0:
        return found.stdout.strip()
    if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        return minor
    home = base.config.cache / "pythons" / minor
    create = [conda, "create", "-y", "-q", "-p", str(home), "-c", "conda-forge", f"python={minor}"]
    if not (home / "bin" / "python").exists() and (done := processes.run(create, PIP_SECONDS)).code:
        raise UnavailableError(f"{conda} cannot install Python {minor}: {done.last_error}")
    return str(home / "bin" / "python")


def _other_packages(base: BaseStack, home: Path, minor: str) -> list[Path]:
    """What else the user's tests may import from their stack, if it has the same Python."""
    if not base.fingerprint.python.startswith(f"{minor}."):
        return []
    layout = layout_of(base.stack.python, base.stack.env)
    staged = (text for suite in base.config.suites.values() for text in suite.requires)
    own = {
        canonicalize_name(info.name.partition("-")[0]) for info in home.glob("lib/*/*/*.dist-info")
    }
    own |= {canonicalize_name(Requirement(text).name) for text in staged}

    def wanted(name: str) -> bool:
        return name not in own and not re.fullmatch(f"{UNDER_TEST.pattern}|pip|llvmlite", name)

    links, sites = base.folder / f"others-{home.name}", list(map(Path, layout.sites))
    build_once(links, lambda draft: link_packages(sites, wanted, [], draft / site_path(minor)))
    editable = [Path(folder) for folder in layout.path if folder not in layout.sites]
    return [
        links / site_path(minor),
        *(folder for folder in editable if not (folder / "jax").is_dir()),
    ]


def _uv(base: BaseStack, *arguments: str) -> None:
    # Copied files, since an edit to a hard-linked one would reach uv's cache.
    env = {"UV_DEFAULT_INDEX": index_url(), "UV_LINK_MODE": "copy", **base.stack.env}
    if "PIP_CERT" in os.environ:
        env.setdefault("SSL_CERT_FILE", os.environ["PIP_CERT"])
    done = processes.run([find_uv_bin(), "--quiet", "--no-config", *arguments], PIP_SECONDS, env)
    if done.code != 0:
        raise UnavailableError(" ".join(done.stderr.split())[:400] or done.last_error)

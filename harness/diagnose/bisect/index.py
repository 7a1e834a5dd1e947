"""Reads a package's releases from the index that pip is set to use."""

import functools
import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import requests
from packaging.version import InvalidVersion, Version
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, NoSuchProjectError, PyPISimple

from harness.util import processes
from harness.util.credentials import scrub
from harness.util.errors import InputError, UnavailableError

SECONDS = 60


@dataclass(frozen=True)
class Release:
    uploaded: date | None
    """The day of its first file, if the index says."""
    yanked: bool
    pythons: set[str]
    """The versions, such as `3.12`, that it has compiled wheels for."""


@functools.cache
def index_url() -> str:
    """pip's help gives its index, from whichever file or variable sets it."""
    command = [sys.executable, "-m", "pip", "download", "--help"]
    said = processes.run(command, SECONDS, {**os.environ, "COLUMNS": "1000"}).stdout
    if not (found := re.search(r"--index-url <url>.*?\(default\s+(\S+)\)", said, re.S)):
        raise UnavailableError("pip names no package index. Set PIP_INDEX_URL.")
    return (os.environ.get("PIP_INDEX_URL") or found[1]).rstrip("/")


@functools.cache
def releases_of(package: str) -> dict[Version, Release]:
    """Oldest first. Raises InputError for an unknown package, and UnavailableError otherwise."""
    session, files = requests.Session(), defaultdict(list)
    session.verify = os.environ.get("PIP_CERT") or True
    try:
        with PyPISimple(index_url(), session=session, accept=ACCEPT_JSON_PREFERRED) as index:
            page = index.get_project_page(package, timeout=SECONDS)
    except NoSuchProjectError:
        said = f"{index_url()} has no {package}. Check --package, or give --wheels."
        raise InputError(scrub(said)) from None
    except (requests.RequestException, ValueError) as error:
        said = f"Cannot read {index_url()}: {error}. Give --wheels instead."
        raise UnavailableError(scrub(said)) from None
    for file in page.packages:
        with suppress(InvalidVersion):
            files[Version(file.version or "")].append(file)
    return {version: _release(files[version]) for version in sorted(files)}


def _release(files: list[DistributionPackage]) -> Release:
    return Release(
        min((file.upload_time.date() for file in files if file.upload_time), default=None),
        all(file.is_yanked for file in files),
        {f"3.{minor}" for file in files for minor in re.findall(r"-cp3(\d+)-cp", file.filename)},
    )

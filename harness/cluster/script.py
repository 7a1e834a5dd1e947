"""The shell scripts that run a job and stage its suites."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from harness.backends import MASK_VARIABLES
from harness.config.sites import SiteConfig
from harness.stack.opening import boot_command, checked_lines
from harness.stack.variables import variables_that_matter
from harness.util.credentials import without_secrets

LOG = "job.log"

_ALSO_CARRIED = (
    "PYTHONPATH",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "JAX_PLATFORMS",
    "PJRT_NAMES_AND_LIBRARY_PATHS",
)


def job_script(site: SiteConfig, root: Path, job: Path, environ: Mapping[str, str]) -> str:
    """The script of the job whose folder is `job`. It passes on $SECONDS, the walltime used."""
    command = shlex.join(boot_command(sys.executable, "harness.cli.job", str(job)))
    log = f"exec >>{shlex.quote(str(job / LOG))} 2>&1 || exit 1"
    lines = ["#!/bin/bash -l", log, *_prelude(site, root, environ), f'exec {command} "$SECONDS"']
    return "\n".join(lines) + "\n"


def staging_script(site: SiteConfig, root: Path, run: Path, environ: Mapping[str, str]) -> str:
    command = shlex.join(boot_command(sys.executable, "harness.cli.stage", str(run)))
    return "\n".join([*_prelude(site, root, environ), f"exec {command}"]) + "\n"


def _prelude(site: SiteConfig, root: Path, environ: Mapping[str, str]) -> list[str]:
    """Lines that set up the site, and copy from `environ` the variables that affect results."""
    environ = without_secrets(environ)
    carried = {k: v for k, v in variables_that_matter(environ).items() if k not in MASK_VARIABLES}
    carried |= {name: environ[name] for name in _ALSO_CARRIED if environ.get(name)}
    modules = [shlex.join(["module", "load", *site.modules])] if any(site.modules) else []
    return [
        f"cd {shlex.quote(str(root))} || exit 1",
        *_exports(carried),
        *checked_lines([*site.setup, *modules]),
        *_exports(site.env),
    ]


def _exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]

"""The keys of a `[backends.NAME]` table."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from packaging.utils import canonicalize_name
from pydantic import AfterValidator

from harness.backends import BACKENDS
from harness.config.values import ListOf, Table, Text, Variable, matching
from harness.shared.fingerprint import BackendDefinition
from harness.util.errors import InputError
from harness.util.files import located

BACKEND_NAME = r"(?a)\w[\w-]{0,39}"


def _command(text: str) -> str:
    shlex.split(text)  # raises ValueError for an open quote
    return text


Command = Annotated[Text, AfterValidator(_command)]
_PLATFORM = matching(r"[\w.-]*", 'must be one name, as JAX_PLATFORMS takes it, such as "tpu"')
_LIBRARY = matching(r"[^,:]*", "must hold no comma or colon, which JAX cannot read in a path")


@dataclass(frozen=True)
class ToolsConfig(Table):
    driver: Command = ""
    """A command that prints the driver's version."""
    toolkit: Command = ""
    """A command that prints the toolkit's version."""
    clock: Command = ""
    """A command that prints the device's clock in MHz."""
    devices: Command = ""
    """A command that lists the devices, for `doctor` to suggest."""


@dataclass(frozen=True)
class BackendConfig(Table):
    platform: Annotated[Text, _PLATFORM] = ""
    """Its name in JAX_PLATFORMS, by default NAME. Give it alone if the plugin registers itself."""
    library: Annotated[Text, _LIBRARY] = ""
    """Its .so or JSON file, from the config's folder or else from the stack's site-packages."""
    mask: Variable | None = None
    """The variable that selects devices by number. Without one, all workers share the first."""
    packages: ListOf[Annotated[Text, AfterValidator(canonicalize_name)]] = field(
        default_factory=list
    )
    """Its pip packages, the plugin's own first. By default, the one that holds `library`."""
    tools: ToolsConfig = ToolsConfig()

    def definition(self, name: str, root: Path) -> BackendDefinition:
        """A library that is not under `root` stays as it is, to be looked for in each stack."""
        library = located(self.library, root)
        return BackendDefinition(
            name,
            self.platform or name,
            str(library) if self.library and library.exists() else self.library,
            self.mask or "",
            self.packages,
            {key: command for key, command in vars(self.tools).items() if command},
        )


def check_backend(name: str, backend: BackendConfig, where: str) -> None:
    """Raise InputError for what no single key shows to be wrong."""
    if name in ("auto", *BACKENDS):
        raise InputError(f"{where}: '{name}' is built in. Give this backend another name.")
    if not re.fullmatch(BACKEND_NAME, name):
        raise InputError(f"{where} needs a name of up to 40 letters, digits and dashes.")
    if not (backend.library or backend.platform):
        raise InputError(
            f"{where} needs `library`, the plugin's .so file, or `platform`, its name in JAX."
        )
    if backend.platform.lower() == "cpu":
        raise InputError(
            f"{where}.platform is jaxlib's own CPU. Give the name under which the plugin is "
            "registered, or leave it out and give `library`."
        )

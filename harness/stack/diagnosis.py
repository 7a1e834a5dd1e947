"""Why a backend does not start, and what in a stack does not belong together."""

import re
from collections import defaultdict
from collections.abc import Iterator

from harness.backends import BACKENDS, backend_of
from harness.shared.fingerprint import Fingerprint
from harness.stack.probing import Probe
from harness.util.errors import StackError

NEEDED = ("jax", "jaxlib")

_NO_DEVICE = re.compile(r"cuInit|NO_DEVICE|[Nn]o (visible|supported) (GPU )?devices")


class BackendError(StackError):
    """The backend did not start. `stack` is as much of its fingerprint as could be read."""

    def __init__(self, message: str, stack: Fingerprint | None = None) -> None:
        super().__init__(message)
        self.stack = stack


def mismatches(stack: Fingerprint) -> list[str]:
    """A sentence for each part that pip installed, but that was not built for the rest."""
    return list(backend_of(stack).mismatches(stack))


def why_not_started(probe: Probe) -> list[str]:
    """Each cause that can be found, with its fix. Empty if the stack can run tests."""
    stack = probe.fingerprint
    missing = [name for name in NEEDED if stack.python and name not in stack.packages]
    lacks = [f"The stack lacks {', '.join(missing)}. Install with its own pip."] if missing else []
    if not probe.error:
        return lacks
    # JAX's own advice, to unset JAX_PLATFORMS, would run everything on the CPU.
    said = probe.error.partition("(set JAX_PLATFORMS")[0].strip().rstrip(":")
    return [*lacks, *mismatches(stack), *_causes(probe), f"The stack said: {said}"]


def require_started(probe: Probe) -> None:
    """Raise BackendError, with every cause that can be found, unless the stack can run tests."""
    if causes := why_not_started(probe):
        said = "\n".join(f"  {cause}" for cause in causes)
        stack = probe.fingerprint
        raise BackendError(f"The {stack.backend} backend did not start.\n{said}", stack)


def _causes(probe: Probe) -> Iterator[str]:
    stack, backend = probe.fingerprint, backend_of(probe.fingerprint)
    text = f"{probe.error}\n{probe.stderr}"
    libraries = {
        *re.findall(r"(lib[\w.+-]+): cannot open shared object", text),
        *probe.missing_libraries,
    }
    by_fix, raised = defaultdict(list), _raised_by_plugin(probe.stderr)
    for library in sorted(libraries):
        by_fix[_where_to_get(library, stack)].append(library)
    for fix, names in by_fix.items():
        yield f"The plugin cannot load {', '.join(names)}. {fix}"
    if symbol := re.search(r"undefined symbol: (\w+)|version `(\S+)' not found", text):
        yield (
            f"A library lacks {symbol[1] or symbol[2]}, so it is not the version that the plugin "
            "was built with. Check the driver's loader and the toolkit on LD_LIBRARY_PATH."
        )
    yield from backend.driver_faults(stack)
    if flag := re.search(r"Unknown flags? in XLA_FLAGS: (.*)", text):
        yield f"This jaxlib does not know {flag[1].strip()}. Take it out of XLA_FLAGS."
    if {"XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"} <= stack.env.keys():
        yield "XLA_CLIENT_MEM_FRACTION and XLA_PYTHON_CLIENT_MEM_FRACTION are both set. Unset one."
    if (own := stack.definition) and probe.error.startswith("there is no file"):
        yield (
            f"The library of backend '{own.name}' is missing. Build or install it, or correct its "
            "path, which starts at the config's folder or at the stack's site-packages."
        )
    elif not stack.platform:
        if "numpy" in text.lower() and "jax" in stack.packages:
            yield (
                "jax does not import with this NumPy. Install jax, jaxlib, numpy, scipy and "
                "ml-dtypes in one pip command, so that they are resolved together."
            )
    elif own and "list of known backends" in probe.error and not libraries:
        yield " ".join(
            [
                f"No plugin has registered the platform '{own.platform}'.",
                *([f"One raised {raised}."] if raised else []),
                f"Install it, or define [backends.{own.name}]. For the CPU, give --backend cpu.",
            ]
        )
    elif backend.plugin_packages and not stack.plugin and not own:
        yield f"The stack has no {stack.backend} plugin. Run: {backend.install_command}."
    elif raised and not (libraries or _NO_DEVICE.search(raised)):
        yield f"The plugin raised {raised}. {backend.toolkit_fix(stack)}"
    elif backend.list_command and not stack.devices and not libraries:
        yield from backend.hidden_devices(stack)
        driver = "" if stack.driver else ", and no driver was found"
        yield (
            f"The plugin found no GPU{driver}. Check that `{backend.list_command}` lists one, and "
            "that this job or container was given it."
        )
        if raised:
            yield f"The plugin raised {raised}."


def _raised_by_plugin(stderr: str) -> str:
    """The last exception that was logged, or ''. JAX logs a plugin's, and goes on without it."""
    found = re.findall(
        r"^[\w.]*(?:Error|Exception): .*(?:\n[A-Z][\w ]+ version: .*)*", stderr, re.M
    )
    return " ".join(found[-1].split()).rstrip(".") if found else ""


def _where_to_get(library: str, stack: Fingerprint) -> str:
    fixes = (pair for backend in BACKENDS.values() for pair in backend.driver_libraries.items())
    toolkit = backend_of(stack).toolkit_fix(stack)
    return next((fix for start, fix in fixes if library.startswith(start)), toolkit)

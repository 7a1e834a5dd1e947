"""What differs between two stacks."""

from harness.backends import MASK_VARIABLES
from harness.shared.fingerprint import Fingerprint

_CORE = ("jax", "jaxlib", "numpy", "scipy", "ml-dtypes")


def stack_changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    """One line for each difference, the likeliest causes of a fault first."""
    before, after = _facts(old), _facts(new)
    names = [name for name in before | after if before.get(name, "") != after.get(name, "")]
    if not (old.library_digest and new.library_digest) or {"plugin", "plugin wheel"} & {*names}:
        names = [name for name in names if name != "plugin library"]  # unknown, or implied
    if old.startup is None or new.startup is None:
        names = [name for name in names if not name.startswith("python runs ")]
    if "jax" in names and "jax source" in names:
        names.remove("jax source")  # a new version has new source
    return [
        f"{name}: {before.get(name) or 'none'} -> {after.get(name) or 'none'}"
        for name in sorted(names, key=lambda name: (_rank(name), name))
    ]


def driver_changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    """A part that only one side reports is no change: the tool that asks may be missing."""
    return [
        f"{name}: {old.driver[name]} -> {version}"
        for name, version in new.driver.items()
        if old.driver.get(name, version) != version
    ]


def _facts(stack: Fingerprint) -> dict[str, str]:
    modified = f" ({len(stack.jax_modified)} modified)" if stack.jax_modified else ""
    listed_already = {stack.plugin.get("name"), *stack.toolkit}
    return {
        **{f"driver {name}": value for name, value in stack.driver.items()},
        **{f"toolkit {name}": value for name, value in stack.toolkit.items()},
        "plugin": " ".join(stack.plugin.values()),
        "plugin wheel": ", ".join(f"{name} {digest}" for name, digest in stack.installed.items()),
        "plugin library": stack.library_digest,
        "hardware": stack.hardware,
        **{name: stack.packages.get(name, "") for name in _CORE},
        "jax source": stack.jax_digest + modified,
        "python": stack.python,
        **{f"python runs {name}": digest for name, digest in (stack.startup or {}).items()},
        "image": stack.image[:19],
        # A mask says which of several like devices was free, and changes from run to run.
        **{f"${name}": value for name, value in stack.env.items() if name not in MASK_VARIABLES},
        **{
            f"package {name}": version
            for name, version in stack.packages.items()
            if name not in _CORE and name not in listed_already
        },
    }


def _rank(name: str) -> int:
    order = ("driver", "toolkit", "plugin", "hardware", *_CORE, "$", "python", "package", "image")
    return next(rank for rank, start in enumerate(order) if name.startswith(start))

"""The interface of a backend, with defaults that suit a GPU behind a PJRT plugin."""

import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from harness.shared.fingerprint import Fingerprint

Strings = Mapping[str, str]
"""Environment variables, or the versions of packages."""
Tool = Callable[..., str]
"""Runs a command in the stack's environment, and returns its output: '' if it is absent."""


class Backend:
    """All that is particular to one kind of device."""

    name = ""
    platforms: tuple[str, ...] = ()
    """The names that it may have in JAX_PLATFORMS."""
    on_cpu = False
    mask_variable = ""
    """The variable that selects the devices that a process sees."""
    plugin_packages = ""
    toolkit_packages = ""
    """Regular expressions for the names of pip packages."""
    plugin_modules = ""
    """And for the names of its modules in `jax_plugins`."""
    plugin_libraries: tuple[str, ...] = ()
    """Patterns for its PJRT library, from the folder that holds jax/."""
    runtime_extra: tuple[str, str] = ("", "")
    """The plugin's extra that installs its runtime, and the start of a package that it brings."""
    install_command = ""
    list_command = ""
    """The vendor's command that lists the devices."""
    driver_libraries: ClassVar[dict[str, str]] = {}
    """For the start of a library's file name, how to install it."""

    def owns(self, device: Any) -> bool:
        """Whether a JAX device belongs to this backend."""
        return str(device.platform).lower() == self.name

    def plugins(self, packages: Strings) -> list[str]:
        """The installed packages that provide it, with the one to report first."""
        names = [name for name in packages if re.fullmatch(self.plugin_packages, name)]
        return sorted(names, key=lambda name: name.endswith("-pjrt"))

    def platform(self, packages: Strings, error: str = "") -> str:
        """The backend's name in JAX_PLATFORMS. `error` is JAX's refusal of a name tried before."""
        return self.name

    def platform_env(self, platform: str, env: Strings) -> dict[str, str]:
        """The variables to add to `env` to make it JAX's default.

        The CPU comes second because host callbacks and many of JAX's tests need a CPU device.
        JAX can pass over the first name, so every worker checks where it really computes.
        """
        return {
            "JAX_PLATFORMS": ",".join(dict.fromkeys([platform, "cpu"])),
            "JAX_PLATFORM_NAME": "",
        }

    def masks(self, devices: int, env: Strings, jobs: int) -> list[dict[str, str]]:
        """The variables for each of up to `jobs` workers. A mask in `env` is never widened."""
        if min(jobs, devices) == 1:
            return [{}]
        given = env.get(self.mask_variable, "").replace(",", " ").split()
        names = given or map(str, range(devices))
        return list(map(self.mask_of, names))[: min(jobs, devices)]

    def mask_of(self, device: str) -> dict[str, str]:
        """The variables that leave a process only this device. `mask_variable` comes first."""
        return {self.mask_variable: device}

    def fingerprint(self, stack: Fingerprint, env: Strings, tool: Tool, stderr: str) -> Fingerprint:
        """`stack` with its hardware, plugin, driver and toolkit. `stderr` is the probe's."""
        packages = stack.packages
        name = next(iter(self.plugins(packages)), "")
        return replace(
            stack,
            hardware=next(iter(stack.devices), ""),
            plugin={"name": name, "version": packages[name]} if name else {},
            toolkit={n: v for n, v in packages.items() if re.fullmatch(self.toolkit_packages, n)},
        )

    def clock(self) -> tuple[float | None, bool]:
        """The device's clock in MHz, or None if it cannot be read, and whether it is throttled."""
        return None, False

    def may_be_exclusive(self, tool: Tool) -> bool:
        """Whether the driver says that a device takes one process at a time."""
        return False

    def why_not_shared(self, stack: Fingerprint) -> str:
        """Why the two sides of a pair cannot be on a device at once, or ''."""
        return "the device takes one process at a time" if stack.exclusive else ""

    def uses_tf32(self, stack: Fingerprint) -> bool:
        """Whether float32 matrix products lose precision by default."""
        return False

    def share_of_card(self, stack: Fingerprint) -> str:
        """How much of a card one device is, in words."""
        return "a whole card"

    def mismatches(self, stack: Fingerprint) -> Iterator[str]:
        """A sentence for each installed part that was built for another version of the rest."""
        jaxlib = stack.packages.get("jaxlib", "none")
        for name in self.plugins(stack.packages):
            version = stack.packages[name]
            if name.startswith("jax-") and release(version)[:3] != release(jaxlib)[:3]:
                yield (
                    f"{name} {version} does not match jaxlib {jaxlib}. "
                    f"Run: pip install {name}=={jaxlib}"
                )

    def release_set(self, packages: Strings, jax: str, jaxlib: str) -> list[str] | None:
        """The pins that give a release of jax the plugin in `packages`; None if there is none."""
        names = [name for name in self.plugins(packages) if name.startswith("jax-")]
        pins = (f"{self.with_runtime(name, packages)}=={jaxlib}" for name in names)
        return [f"jax=={jax}", f"jaxlib=={jaxlib}", *pins]

    def with_runtime(self, package: str, packages: Strings) -> str:
        """A package's name, with the extra that brings its runtime if that came from pip."""
        extra, brought = self.runtime_extra
        has_runtime = extra and any(name.startswith(brought) for name in packages)
        return f"{package}[{extra}]" if has_runtime and package.endswith("-plugin") else package

    def driver_faults(self, stack: Fingerprint) -> Iterator[str]:
        """A sentence if the driver is known to be too old for the plugin."""
        return iter(())

    def jax_for(self, plugin: str, version: str) -> str:
        """The release of jax that a release of its plugin was built for, or ''."""
        return version

    def missing_libraries(self, site: Path, tool: Tool) -> list[str]:
        """Every library that a plugin in `site` cannot find. The loader names only the first."""
        files = [str(file) for pattern in self.plugin_libraries for file in site.glob(pattern)]
        return re.findall(r"(\S+) => not found", tool("ldd", *files)) if files else []

    def toolkit_fix(self, stack: Fingerprint) -> str:
        """How to get a missing library that is not the driver's."""
        return "Put it on LD_LIBRARY_PATH."

    def hidden_devices(self, stack: Fingerprint) -> Iterator[str]:
        """A sentence for each variable that may be why the plugin finds no device."""
        if (mask := self.mask_variable) in stack.env:
            yield f"{mask}='{stack.env[mask]}' may hide every device. Unset it, or name a real one."


def release(version: str) -> tuple[int, ...]:
    """The numbers that a version starts with: (0, 4, 38) for `0.4.38.dev1`."""
    start = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, start[0].split("."))) if start else ()


def gpu_description(device: Any) -> str:
    """Text that names a device's vendor. CUDA, ROCm and oneAPI all use the platform `gpu`."""
    platform = str(device.platform).lower()
    return f"{device.client.platform_version} {device!r}".lower() if platform == "gpu" else platform


def output_of(*command: str) -> str:
    """A command's output, or '' if it is absent or hangs."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""

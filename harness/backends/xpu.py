"""Intel GPUs, through the Intel Extension for OpenXLA or JAX's oneAPI plugin."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from harness.backends.base import Backend, Strings, Tool, gpu_description, output_of, release
from harness.shared.fingerprint import Fingerprint

EXTENSION = "intel-extension-for-openxla"

_PLATFORMS = ("xpu", "sycl", "oneapi")
_SYSTEM_PACKAGES = (
    "level-zero",
    "libze1",
    "intel-level-zero-gpu",
    "libze-intel-gpu1",
    "intel-opencl-icd",
    "intel-i915-dkms",
)


class IntelRelease(NamedTuple):
    jaxlib: str
    jax: tuple[str, str]
    """The oldest and the newest."""
    oneapi: str
    libsycl: int
    platform: str


# From the README of each release branch, and from the wheels, which declare none of it.
_RELEASES = {
    "0.1": IntelRelease("0.4.13", ("0.4.13", "0.4.14"), "2023.1", 6, "xpu"),
    "0.2": IntelRelease("0.4.20", ("0.4.20", "0.4.26"), "2024.0", 7, "xpu"),
    "0.3": IntelRelease("0.4.24", ("0.4.24", "0.4.27"), "2024.1", 7, "xpu"),
    "0.4": IntelRelease("0.4.26", ("0.4.26", "0.4.27"), "2024.2", 7, "xpu"),
    "0.5": IntelRelease("0.4.30", ("0.4.30", "0.4.31"), "2025.0", 8, "sycl"),
    "0.6": IntelRelease("0.4.38", ("0.4.38", "0.4.38"), "2025.1", 8, "sycl"),
    "0.7": IntelRelease("0.5.0", ("0.5.0", "0.5.0"), "2025.2", 8, "sycl"),
}


def _needs_of(packages: Strings) -> IntelRelease | None:
    return _RELEASES.get(".".join(packages.get(EXTENSION, "").split(".")[:2]))


class Xpu(Backend):
    name = "xpu"
    platforms = _PLATFORMS
    mask_variable = "ZE_AFFINITY_MASK"
    plugin_packages = rf"{EXTENSION}|jax-oneapi-(plugin|pjrt)"
    plugin_modules = r"intel_extension_for_openxla|xla_oneapi\w*"
    plugin_libraries = (
        "jax_plugins/intel_*/pjrt_plugin_*.so",
        "jax_plugins/xla_oneapi/xla_oneapi_plugin.so",
    )
    runtime_extra = ("with-oneapi", "intel-sycl-rt")
    toolkit_packages = r"intel-sycl-rt|dpcpp-cpp-rt|mkl|onemkl-sycl-blas"
    install_command = f"pip install {EXTENSION} or 'jax-oneapi-plugin[with-oneapi]'"
    list_command = "xpu-smi discovery"
    driver_libraries: ClassVar[dict[str, str]] = {
        "libze_": "Install the GPU driver's Level Zero loader (package libze1 or level-zero).",
        "libOpenCL": "Install the OpenCL loader (package ocl-icd-libopencl1 or ocl-icd).",
    }

    def owns(self, device: Any) -> bool:
        return any(name in gpu_description(device) for name in _PLATFORMS)

    def platform(self, packages: Strings, error: str = "") -> str:
        registered = error.partition("list of known backends")[2]
        if listed := [name for name in _PLATFORMS if f"'{name}'" in registered]:
            return listed[0]
        known = _needs_of(packages)
        return known.platform if known else "sycl" if EXTENSION in packages else "oneapi"

    def release_set(self, packages: Strings, jax: str, jaxlib: str) -> list[str] | None:
        if EXTENSION not in packages:
            return super().release_set(packages, jax, jaxlib)
        for version, needs in reversed(_RELEASES.items()):
            if release(needs.jax[0]) <= release(jax) <= release(needs.jax[1]):
                return [f"jax=={jax}", f"jaxlib=={needs.jaxlib}", f"{EXTENSION}=={version}.*"]
        return None

    def jax_for(self, plugin: str, version: str) -> str:
        needs = _needs_of({plugin: version})
        return version if plugin != EXTENSION else needs.jax[0] if needs else ""

    def masks(self, devices: int, env: Strings, jobs: int) -> list[dict[str, str]]:
        kind, _, selected = env.get("ONEAPI_DEVICE_SELECTOR", "").rpartition(":")
        if min(jobs, devices) > 1 and selected.replace(",", "").isdigit():
            # The selector counts what the mask leaves, so it is the one to divide.
            return [{"ONEAPI_DEVICE_SELECTOR": f"{kind}:{n}"} for n in selected.split(",")][:jobs]
        return super().masks(devices, env, jobs)

    def fingerprint(self, stack: Fingerprint, env: Strings, tool: Tool, stderr: str) -> Fingerprint:
        stack = super().fingerprint(stack, env, tool, stderr)
        commit = re.search(r"Extension for OpenXLA version: \S+ commit: (\w+)", stderr)
        # Under COMPOSITE a device is a whole card, not a tile, unless the mask names tiles.
        composite = env.get("ZE_FLAT_DEVICE_HIERARCHY", "").upper() == "COMPOSITE"
        card = stack.devices and composite and "." not in env.get(self.mask_variable, "")
        return replace(
            stack,
            hardware=f"{stack.hardware}, whole card" if card else stack.hardware,
            plugin=stack.plugin | ({"commit": commit[1]} if commit and stack.plugin else {}),
            driver=_driver(tool),
            toolkit=_with_oneapi(stack.toolkit, env, tool),
        )

    def clock(self) -> tuple[float | None, bool]:
        # Masks count tiles and xpu-smi counts cards, so all cards are read: the busy one is
        # the one with the highest clock.
        found = parse_intel(output_of("xpu-smi", "dump", "-d", "-1", "-m", "2,35", "-n", "1"))
        # Version 2.0 has neither -m nor -n, and prints columns unless it is asked for CSV.
        flags = ("--metrics", "2,35", "--number", "1", "--format", "csv")
        return found if found[0] else parse_intel(output_of("xpu-smi", "dump", "-d", "-1", *flags))

    def why_not_shared(self, stack: Fingerprint) -> str:
        # Its initialize() passes on neither XLA_PYTHON_CLIENT_PREALLOCATE nor ..._MEM_FRACTION.
        if EXTENSION in stack.packages:
            return f"{EXTENSION} takes 75% of the device in every process"
        return super().why_not_shared(stack)

    def uses_tf32(self, stack: Fingerprint) -> bool:
        return stack.env.get("XLA_FP32_MATH_MODE", "").strip().lower() == "tf32"

    def share_of_card(self, stack: Fingerprint) -> str:
        tile = re.search(r"Max 1[3-5]50", stack.hardware) and "whole card" not in stack.hardware
        return "one tile of a card's two" if tile else "a whole card"

    def mismatches(self, stack: Fingerprint) -> Iterator[str]:
        if needs := _needs_of(stack.packages):
            yield from _extension_mismatches(stack, needs)
        yield from super().mismatches(stack)

    def toolkit_fix(self, stack: Fingerprint) -> str:
        needs = _needs_of(stack.packages)
        oneapi = f"oneAPI {needs.oneapi}" if needs else "the oneAPI that it was built with"
        load = f"Load {oneapi} (compiler and MKL) in the stack's setup lines"
        has_extra = "jax-oneapi-plugin" in stack.packages
        return f"{load}, or install the plugin's with-oneapi extra." if has_extra else f"{load}."

    def hidden_devices(self, stack: Fingerprint) -> Iterator[str]:
        selector = stack.env.get("ONEAPI_DEVICE_SELECTOR")
        if selector and not re.search(r"level_zero|\*:", selector):
            yield f"ONEAPI_DEVICE_SELECTOR={selector} hides Level Zero GPUs. Use level_zero:gpu."
        yield from super().hidden_devices(stack)


def _driver(tool: Tool) -> dict[str, str]:
    """Versions of the driver's parts. Some are opaque, so compare them only for equality."""
    found: dict[str, str] = {}
    with contextlib.suppress(ValueError, AttributeError):
        card = json.loads(tool("xpu-smi", "discovery", "-d", "0", "-j"))
        for key in ("driver_version", "gfx_firmware_version", "kernel_version"):
            found[key] = str(card.get(key) or "")
    # The opencl lines repeat the same GPUs. The last bracket is the user-mode driver.
    lines = re.findall(r"^\[[^\]]*level_zero:gpu.*\[(.+)\]\s*$", tool("sycl-ls"), re.M)
    found["level_zero"] = ", ".join(sorted(set(lines)))
    for query in (
        ("dpkg-query", "-W", "-f=${Package} ${Version}\n"),
        ("rpm", "-q", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n"),
    ):
        found.update(re.findall(r"^(\S+) (\d\S*)$", tool(*query, *_SYSTEM_PACKAGES), re.M))
    return {key: value for key, value in found.items() if value}


def _with_oneapi(toolkit: Strings, env: Strings, tool: Tool) -> dict[str, str]:
    """Add the versions of the system's oneAPI to those of pip's."""
    found = dict(toolkit)
    for key, variable in (("oneapi", "CMPLR_ROOT"), ("mkl", "MKLROOT")):
        # The folder may be a link called `latest`.
        folder = Path(env[variable]).resolve().name if env.get(variable) else ""
        if re.fullmatch(r"\d{4}(\.\d+)+", folder):
            found.setdefault(key, folder)
    if icpx := re.search(r"Compiler (\d{4}[\d.]+)", tool("icpx", "--version")):
        found["oneapi"] = icpx[1]
    return found


def _extension_mismatches(stack: Fingerprint, needs: IntelRelease) -> Iterator[str]:
    plugin = f"{EXTENSION} {stack.packages[EXTENSION]}"
    jax, jaxlib = (stack.packages.get(name, "none") for name in ("jax", "jaxlib"))
    oldest, newest = map(release, needs.jax)
    if release(jaxlib) != release(needs.jaxlib) or not oldest <= release(jax) <= newest:
        yield (
            f"{plugin} is built for jaxlib {needs.jaxlib}, but the stack has jax {jax} and "
            f"jaxlib {jaxlib}. Run: pip install jax=={needs.jax[0]} jaxlib=={needs.jaxlib}"
        )
    oneapi = stack.toolkit.get("intel-sycl-rt") or stack.toolkit.get("oneapi", "")
    found, built = release(oneapi)[:2], release(needs.oneapi)
    # libsycl's ABI changes with the year, and within a year a runtime may be newer, not older.
    if found and (found[0] != built[0] or found < built):
        yield (
            f"{plugin} is built with oneAPI {needs.oneapi} (libsycl.so.{needs.libsycl}), but the "
            f"stack has oneAPI {oneapi}. Load {needs.oneapi} in the stack's setup lines."
        )


def parse_intel(text: str) -> tuple[float | None, bool]:
    """Rows are: time, card, MHz, throttle reason."""
    rows = re.findall(r"^[^,\n]*,\s*\d+,\s*([1-9]\d*(?:\.\d+)?),(.*)$", text, re.M)
    if not rows:
        return None, False
    clock, reason = max((float(clock), reason.strip().lower()) for clock, reason in rows)
    return clock, reason not in ("", "n/a", "not throttled", "none")

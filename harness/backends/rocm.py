"""AMD GPUs."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from harness.backends.base import Backend, Strings, Tool, gpu_description, output_of
from harness.shared.fingerprint import Fingerprint

INNER_MASK = "HIP_VISIBLE_DEVICES"
"""It counts the devices that ROCR_VISIBLE_DEVICES leaves. So does CUDA_VISIBLE_DEVICES."""


class Rocm(Backend):
    name = "rocm"
    platforms = ("rocm",)
    mask_variable = "ROCR_VISIBLE_DEVICES"
    plugin_packages = r"jax-rocm\d+-(plugin|pjrt)"
    plugin_modules = r"xla_rocm\d*"
    plugin_libraries = ("jax_plugins/xla_rocm*/xla_rocm_plugin.so",)
    toolkit_packages = r"rocm(-sdk-(core|libraries[\w-]*))?"
    install_command = "pip install 'jax[rocm7-local]', at the stack's jax version"
    list_command = "rocm-smi"
    driver_libraries: ClassVar[dict[str, str]] = {"libdrm": "Install libdrm and libdrm-amdgpu."}

    def owns(self, device: Any) -> bool:
        return "rocm" in gpu_description(device)

    def masks(self, devices: int, env: Strings, jobs: int) -> list[dict[str, str]]:
        """The devices that both of the given masks leave."""
        outer = env.get(self.mask_variable, "").replace(",", " ").split()
        inner = (env.get(INNER_MASK) or env.get("CUDA_VISIBLE_DEVICES", "")).replace(",", " ")
        if chosen := inner.split():
            places = [int(n) for n in chosen if n.isdigit() and int(n) < len(outer)]
            names = [outer[place] for place in places] if outer else chosen
            env = {self.mask_variable: ",".join(names or outer)}
        return super().masks(devices, env, jobs)

    def mask_of(self, device: str) -> dict[str, str]:
        return {self.mask_variable: device, INNER_MASK: "0"}  # as JAX's own conftest does

    def fingerprint(self, stack: Fingerprint, env: Strings, tool: Tool, stderr: str) -> Fingerprint:
        stack = super().fingerprint(stack, env, tool, stderr)
        driver = re.search(r"Driver version: *(\S+)", tool("rocm-smi", "--showdriverversion"))
        toolkit = dict(stack.toolkit)
        file = Path(env.get("ROCM_PATH") or "/opt/rocm", ".info", "version")
        with contextlib.suppress(IndexError):
            toolkit.setdefault("rocm", tool("cat", str(file)).split()[0])
        return replace(stack, driver={"amdgpu": driver[1]} if driver else {}, toolkit=toolkit)

    def clock(self) -> tuple[float | None, bool]:
        """The clock of the fastest card, which is the busy one. rocm-smi shows no throttling."""
        clocks = re.findall(r"sclk clock level.*\((\d+)Mhz\)", output_of("rocm-smi", "-g"), re.I)
        return max(map(float, clocks), default=0) or None, False

    def toolkit_fix(self, stack: Fingerprint) -> str:
        return "Install the ROCm that the plugin is named for, or put its lib/ on LD_LIBRARY_PATH."

    def hidden_devices(self, stack: Fingerprint) -> Iterator[str]:
        if INNER_MASK in stack.env:
            yield f"{INNER_MASK}='{stack.env[INNER_MASK]}' may hide every device. Unset it."
        yield from super().hidden_devices(stack)

"""NVIDIA GPUs."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness.backends.base import Backend, Strings, Tool, gpu_description, output_of
from harness.shared.fingerprint import Fingerprint

# Power cap, hardware slowdown, two kinds of thermal slowdown, and power brake. Idle is harmless.
_THROTTLES = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
_OLDEST_DRIVERS = {"12": 525, "13": 580}
_BEFORE_AMPERE = re.compile(r"\b([PV]100S?|T4|[KMP]\d0|P4|GTX|TITAN|RTX 20\d\d|Quadro)\b")


class Cuda(Backend):
    name = "cuda"
    platforms = ("cuda",)
    mask_variable = "CUDA_VISIBLE_DEVICES"
    plugin_packages = r"jax-cuda\d+-(plugin|pjrt)"
    plugin_modules = r"xla_cuda\w*"
    toolkit_packages = r"nvidia-(cuda-runtime|cuda-nvcc|cublas|cudnn|nccl)(-cu\d+)?"
    install_command = "pip install 'jax[cuda12]' or 'jax[cuda13]', at the stack's jax version"
    runtime_extra = ("with-cuda", "nvidia-cublas")
    list_command = "nvidia-smi"
    driver_libraries = dict.fromkeys(["libcuda.", "libnvidia"], "Install the NVIDIA driver.")

    def owns(self, device: Any) -> bool:
        return "cuda" in gpu_description(device)

    def plugins(self, packages: Strings) -> list[str]:
        built_in = "+cuda" in packages.get("jaxlib", "")
        names = [*super().plugins(packages), *(["jaxlib"] if built_in else [])]
        return sorted(names, key=lambda name: name.endswith("-pjrt"))

    def fingerprint(self, stack: Fingerprint, env: Strings, tool: Tool, stderr: str) -> Fingerprint:
        stack = super().fingerprint(stack, env, tool, stderr)
        listed = tool("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
        driver = ", ".join(sorted(set(re.findall(r"^\d[\d.]+$", listed, re.M))))
        nvcc = re.search(r", V([\d.]+)", tool("nvcc", "--version"))
        toolkit = stack.toolkit | ({"nvcc": nvcc[1]} if nvcc else {})
        return replace(stack, driver={"nvidia": driver} if driver else {}, toolkit=toolkit)

    def clock(self) -> tuple[float | None, bool]:
        gpu = os.environ.get(self.mask_variable, "").split(",")[0].strip() or "0"
        query = "--query-gpu=clocks.sm,clocks_throttle_reasons.active"
        return parse_nvidia(
            output_of("nvidia-smi", "-i", gpu, query, "--format=csv,noheader,nounits")
        )

    def may_be_exclusive(self, tool: Tool) -> bool:
        modes = tool("nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader")
        return "exclusive" in modes.lower()

    def uses_tf32(self, stack: Fingerprint) -> bool:
        precision = stack.env.get("JAX_DEFAULT_MATMUL_PRECISION", "").strip().lower()
        return not (
            _BEFORE_AMPERE.search(stack.hardware)
            or precision in ("highest", "float32", "f32_f32_f32")
            or stack.env.get("NVIDIA_TF32_OVERRIDE", "").strip() == "0"
        )

    def share_of_card(self, stack: Fingerprint) -> str:
        return "a MIG slice of a card" if "MIG" in stack.hardware else "a whole card"

    def driver_faults(self, stack: Fingerprint) -> Iterator[str]:
        cuda = re.match(r"jax-cuda(\d+)", stack.plugin.get("name", ""))
        needed = _OLDEST_DRIVERS.get(cuda[1], 0) if cuda else 0
        drivers = re.findall(r"(\d+)\.[\d.]+", stack.driver.get("nvidia", ""))
        if cuda and any(int(driver) < needed for driver in drivers):
            yield (
                f"Driver {stack.driver['nvidia']} is too old for CUDA {cuda[1]}, which needs "
                f"{needed} or newer. Upgrade it, or install the plugin for an older CUDA."
            )

    def toolkit_fix(self, stack: Fingerprint) -> str:
        return "Install the plugin's with-cuda extra, or put CUDA on LD_LIBRARY_PATH."


def parse_nvidia(text: str) -> tuple[float | None, bool]:
    clock = re.match(r"\s*([1-9]\d*),", text)
    mask = re.search(r"0x[0-9A-Fa-f]+", text)
    throttled = bool(mask and int(mask[0], 16) & _THROTTLES)
    return float(clock[1]) if clock else None, throttled

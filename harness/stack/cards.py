"""Makes a stack ready for `--compile-for`: it computes on the CPU, and compiles for a card too."""

from dataclasses import replace

from harness.backends import BACKENDS
from harness.stack.probing import Probe
from harness.util.errors import InputError

VARIABLES = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "HARNESS_COMPILING": "1"}
XLA_FLAG = "--xla_gpu_autotune_level=0"
"""Tuning would time kernels on the card."""


def for_card(found: Probe, card: str) -> Probe:
    """A probe of the CPU, under a name of its own for baselines and history. Raises InputError."""
    stack = found.fingerprint
    if not card or found.error:
        return found
    if not (plugins := BACKENDS["cuda"].plugins(stack.packages)):
        raise InputError(
            f"--compile-for needs the CUDA plugin, which stack '{stack.name}' lacks. Install "
            "jax[cuda12] in it; no driver is needed."
        )
    plugin = stack.plugin or {"name": plugins[0], "version": stack.packages[plugins[0]]}
    hardware = f"compiling for {card} on {stack.hardware}"
    return replace(found, fingerprint=replace(stack, hardware=hardware, plugin=plugin))

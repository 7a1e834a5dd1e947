"""Keeps compilation and autotuning caches from carrying results from one build to another.

Their keys hold a version, and a compiler that is rebuilt keeps its version.
"""

import re
from collections.abc import Mapping

DRIVER_CACHES = (
    "CUDA_CACHE_PATH",
    "NEO_CACHE_DIR",
    "SYCL_CACHE_DIR",
    "MIOPEN_USER_DB_PATH",
    "MIOPEN_CUSTOM_CACHE_DIR",
    "TRITON_CACHE_DIR",
)
"""The variables that name the folder of a cache that is on by default."""
_CACHE_FLAG = r"--xla_gpu_(per_fusion_autotune_cache_dir|kernel_cache_file)=\S*"


def without_caches(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without JAX's and XLA's caches. Autotuning results that no run writes to are input."""
    found = {name: value for name, value in env.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    flags = found.get("XLA_FLAGS", "")
    dumps = re.findall(r"--xla_gpu_dump_autotune_results_to=(\S+)", flags)
    loads = (rf"--xla_gpu_load_autotune_results_from={re.escape(file)}(?!\S)" for file in dumps)
    rest, removed = re.subn("|".join([_CACHE_FLAG, *loads]), "", flags)
    if removed:
        found["XLA_FLAGS"] = " ".join(rest.split())
    return found

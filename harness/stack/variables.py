"""Which environment variables change results or speed."""

import re
from collections.abc import Mapping

from harness.util.credentials import is_harmless

_MATTERS = re.compile(
    r"(JAX|XLA|ZE|ZES|ONEAPI|SYCL|XETLA|ONEDNN|DNNL|CCL|NCCL|CUDNN|CUBLAS|OMP|OPENBLAS|MKL)_\w+"
    r"|CUDA_(VISIBLE_DEVICES|DEVICE_\w+|LAUNCH_BLOCKING|MODULE_LOADING)"
    r"|(HIP|ROCR)_VISIBLE_DEVICES|(HSA|MIOPEN|ROCBLAS|HIPBLASLT|RCCL)_\w+|LIBTPU_INIT_ARGS"
    r"|NVIDIA_TF32_OVERRIDE|TF_(XLA|CUDNN|GPU)_\w+|LD_PRELOAD|NUMBA_NUM_THREADS"
    r"|(PJRT_)?NPROC|TF_NUM_INT(RA|ER)OP_THREADS"
)
_NEVER = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME")
_CHOOSING = re.compile(r"JAX_PLATFORM(S|_NAME)|PJRT_NAMES_AND_LIBRARY_PATHS|HARNESS_\w+")


def variables_that_matter(env: Mapping[str, str]) -> dict[str, str]:
    names = (name for name in sorted(env) if _MATTERS.fullmatch(name) and name not in _NEVER)
    return {name: env[name] for name in names if is_harmless(name, env[name])}


def variables_to_carry(env: Mapping[str, str]) -> dict[str, str]:
    """The caller's variables that a container gets: those that matter, or choose what is tested."""
    found = variables_that_matter(env) | {k: v for k, v in env.items() if _CHOOSING.fullmatch(k)}
    return {name: value for name, value in found.items() if name != "LD_PRELOAD"}

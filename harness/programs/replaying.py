"""Compiles and runs a StableHLO module, through private functions of jax 0.4.26 and later.

Scripts for bug reports hold a copy of this file and of tensors.py, so they import only jax and
what jax needs.
"""

import inspect
import re
import time
from typing import Any

from .tensors import unpack


def shards_of(tensor: dict[str, Any], count: int) -> list[Any]:
    """Cut a tensor into the part for each device."""
    places = tensor["shards"] if count > 1 and tensor["shards"] else [[]] * count
    return [unpack(tensor)[(*(slice(*axis) for axis in place), ...)] for place in places]


def compile_program(program: dict[str, Any], devices: Any = None) -> Any:
    """Compile a program for these devices, or else for the first of JAX's default ones."""
    import jax
    import numpy as np
    from jax._src import compiler
    from jax._src.interpreters import mlir
    from jaxlib import xla_client
    from jaxlib.mlir import ir

    if "lapack" in program["text"]:
        jax.jit(jax.numpy.linalg.cholesky).lower(np.eye(2))  # this loads LAPACK
    count, devices = program["devices"], devices or jax.devices()[: program["devices"]]
    replicas = program.get("replicas", 1)
    ids = np.array([device.id for device in devices]).reshape(replicas, -1)
    options: Any = compiler.get_compile_options(replicas, count // replicas, ids)
    options.env_option_overrides = list(program.get("options", {}).items())
    build = options.executable_build_options
    build.use_spmd_partitioning = count > replicas
    if hasattr(build, "use_shardy_partitioner"):
        build.use_shardy_partitioner = "sdy." in program["text"]
    for side, allowed in zip(("parameters", "output"), program["propagation"], strict=False):
        setattr(build, f"allow_spmd_sharding_propagation_to_{side}", allowed)
    # This is JAX's own way in, so whatever a stack has wrapped around it applies. Its parameters
    # change between releases, and a wrapper hides them, so they are read from the source.
    declared = inspect.getsource(compiler).partition("def compile_or_get_cached(")[2]
    names = re.findall(r"(\w+):", declared.partition(")")[0])
    with mlir.make_ir_context():
        given = {
            "backend": devices[0].client,
            "computation": ir.Module.parse(program["text"]),
            "devices": np.array(devices),
            "compile_options": options,
            "host_callbacks": [],
            "executable_devices": xla_client.DeviceList(tuple(devices)),
        }
        return compiler.compile_or_get_cached(*(given[name] for name in names if name in given))


def place(program: dict[str, Any]) -> list[Any]:
    """The inputs, on their devices. The sharding is nominal: only each device's buffer counts."""
    import jax
    import numpy as np
    from jax._src import config

    devices, arrays = jax.devices()[: program["devices"]], []
    mesh = jax.sharding.Mesh(np.array(devices), ("devices",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    tokens = [[np.zeros(0, bool)] * len(devices)] * program.get("tokens", 0)
    for parts in [*tokens, *(shards_of(tensor, len(devices)) for tensor in program["inputs"])]:
        with config.enable_x64(True):  # or inputs of 64 bits would be narrowed
            placed = [jax.device_put(p.copy(), d) for p, d in zip(parts, devices, strict=True)]
            shape = parts[0].shape
            arrays.append(jax.make_array_from_single_device_arrays(shape, sharding, placed))
    return list(jax.block_until_ready(arrays))


def execute(executable: Any, inputs: list[Any]) -> list[list[Any]]:
    """Run an executable, and return each output's part on each device."""
    import jax

    results = executable.execute_sharded(inputs).disassemble_into_single_device_arrays()
    return list(jax.block_until_ready(results))


def fastest(executable: Any, program: dict[str, Any]) -> float:
    """The seconds of the fastest call in a third of a second."""
    times, deadline = list[float](), time.perf_counter() + 0.3
    while len(times) < 2 or time.perf_counter() < deadline:
        inputs = place(program)  # again, since a call may consume them
        start = time.perf_counter()
        execute(executable, inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def difference(outputs: list[list[Any]], expected: list[dict[str, Any]]) -> float:
    """The largest error, over the size of the expected values. It is 1 for a wrong NaN."""
    import numpy as np

    largest = 0.0
    for parts, tensor in zip(outputs, expected, strict=True):
        for part, want in zip(parts, shards_of(tensor, len(parts)), strict=True):
            if part.shape != want.shape:
                return 1.0
            exact = want.dtype.kind in "biu"
            got, want = (
                np.asarray(v) if exact else np.asarray(v).astype(complex) for v in (part, want)
            )
            wrong = (got != want) & ((got == got) | (want == want))
            if exact or not (np.isfinite(got[wrong]) & np.isfinite(want[wrong])).all():
                largest = max(largest, float(wrong.any()))
            elif wrong.any():
                size = max(np.abs(values[np.isfinite(values)]).max() for values in (got, want))
                largest = max(largest, float(np.abs(got[wrong] - want[wrong]).max() / size))
    return min(largest, 1.0)

"""Each fault as a test, with a release that has it and, if any is known, one that does not.

The numbers are those of the public reports in the repositories of JAX and XLA.
"""

import textwrap
from dataclasses import dataclass

from benchmarks.common import REPOSITORY

_HEAD = """\
import os

os.environ["XLA_FLAGS"] = os.getenv("XLA_FLAGS", "") + "{flags}"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose


def test_fault({fixture}):
"""
_ROWS = 'rows = NamedSharding(Mesh(np.array(jax.devices()), ["d"]), PartitionSpec("d"))\n'


@dataclass(frozen=True)
class Fault:
    bad: str
    good: str
    layer: str
    """Where its report, or the fix, puts it."""
    body: str

    @property
    def is_slowdown(self) -> bool:
        return "benchmark(" in self.body

    @property
    def source(self) -> str:
        sharded = self.layer == "partitioner" and "device_count" not in self.body
        flags = " --xla_force_host_platform_device_count=4" if sharded else ""
        fixture = next((f for f in ("jax_benchmark", "benchmark") if f"{f}(" in self.body), "")
        body = _ROWS * sharded + textwrap.dedent(self.body).strip("\n")
        return _HEAD.format(flags=flags, fixture=fixture) + textwrap.indent(body, "    ") + "\n"


def _found(name: str, bad: str, good: str) -> tuple[str, Fault]:
    """One that the generated programs found."""
    script = (REPOSITORY / "suites" / "generated" / "faults" / f"{name}.py").read_text()
    body = "".join(
        line for line in script.splitlines(True) if not line.startswith(("import", "from"))
    )
    return name, Fault(bad, good, "partitioner" if "sharded" in name else "compiler", body)


FAULTS = dict(
    [
        _found("exp_of_constant_nan", "0.6.2", "0.10.2"),
        _found("exp_of_constant_nan_in_float32", "0.10.2", "0.12.2"),
        _found("exp_of_infinity_less_infinity", "0.10.2", "0.12.2"),
        _found("sum_of_product_at_rank_7", "0.10.2", "0.6.2"),
        _found("dot_at_rank_8", "0.10.2", "0.6.2"),
        _found("max_drops_nan", "0.10.2", "0.6.2"),
        _found("sum_of_maximum_drops_nan", "0.10.2", "0.6.2"),
        _found("sum_then_convert_rounds", "0.10.2", "0.6.2"),
        _found("sum_then_convert_to_int32_rounds", "0.10.1", "0.6.2"),
        _found("convolution_with_negative_padding", "0.10.2", ""),
        _found("sharded_set_out_of_range", "0.10.2", "0.12.2"),
        _found("sharded_negative_pad", "0.10.2", "0.12.2"),
        _found("sharded_max_drops_nan", "0.10.2", "0.12.2"),
        _found("sharded_max_of_negatives", "0.4.26", "0.6.2"),
        _found("sharded_clipped_take", "0.4.26", "0.6.2"),
    ]
) | {
    "hessian_of_lengths": Fault("0.10.2", "0.11.0", "compiler", """
        x = np.random.default_rng(0).uniform(1, 2, (4096, 3)).astype("float32")
        got = jax.jit(jax.vmap(jax.hessian(lambda v: jnp.sqrt(jnp.sum(v**2)))))(x)
        r = np.linalg.norm(x.astype(float), axis=1)[:, None, None]
        assert_allclose(got, np.eye(3) / r - x[:, :, None] * x[:, None] / r**3, atol=1e-5)
    """),
    "xla_49176_rows_moved_in_place": Fault("0.10.2", "0.4.33", "compiler", """
        x = np.arange(70, dtype="int32").reshape(7, 10)
        got = jax.jit(lambda x: (5 * x).at[1:].set((5 * x)[:-1])[None])(x)
        assert_allclose(got[0], 5 * x[[0, 0, 1, 2, 3, 4, 5]])
    """),
    "xla_49121_nested_dynamic_slices": Fault("0.10.2", "0.12.2", "compiler", """
        def inner(x, i, j):
            return lax.dynamic_slice(lax.dynamic_slice(x, [i], [5]), [j], [2])
        assert_allclose(jax.jit(inner)(np.arange(16.0), 2, 8), [5, 6])
    """),
    "jax_33348_loop_without_effect": Fault("0.8.0", "0.9.0", "compiler", """
        def body(x):
            lax.fori_loop(0, 3, lambda _, y: y, 0)
            return jnp.full_like(x, 7)
        def settled():
            target = jnp.array([7, 7])
            return lax.while_loop(lambda x: jnp.any(x != target), body, target)
        assert_allclose(jax.jit(settled)(), [7, 7])
    """),
    "jax_31374_fft_in_a_scan": Fault("0.7.0", "0.6.2", "compiler", """
        z = np.arange(8).astype("complex64")
        got, _ = jax.jit(lambda z: lax.scan(lambda z, _: (jnp.fft.fft(z), 0), z, length=4))(z)
        assert_allclose(got, 64 * z, atol=0.01)
    """),
    "xla_38964_constant_as_int4": Fault("0.10.2", "0.11.1", "compiler", """
        def halves():
            return lax.bitcast_convert_type(jnp.uint8(np.array([0x21, 0x43])), jnp.int4)
        assert_allclose(jax.jit(lambda: halves().astype("int32"))(), [[1, 2], [3, 4]])
    """),
    "jax_37817_modulus_of_infinity": Fault("0.10.2", "0.12.2", "jax", """
        z = np.complex64([complex(np.inf, np.nan), 3 + 4j])
        assert_allclose(jax.jit(abs)(z), [np.inf, 5])
    """),
    "jax_39905_small_determinant": Fault("0.9.0", "0.11.1", "jax", """
        a = (9000.7 + np.diag([1.0, 2.0, 3.0])).astype("float32")
        assert_allclose(jax.jit(jnp.linalg.det)(a), np.linalg.det(a.astype(float)), rtol=0.01)
    """),
    "xla_49118_clamped_sharded_update": Fault("0.10.2", "", "partitioner", """
        def update(x, start):
            return lax.dynamic_update_slice(x, jnp.float32([3]), [start])
        x = jax.device_put(np.zeros(8, "float32"), rows)
        assert_allclose(jax.jit(update, out_shardings=rows)(x, 12), 3 * np.eye(8)[7])
    """),
    "jax_39301_transposed_sharded_roll": Fault("0.10.2", "0.4.33", "partitioner", """
        def ring(x, roll=jnp.roll):
            return roll(x, 1) + roll(x, -1)
        def loss(x):
            return jnp.sum(jax.linear_transpose(ring, x)(x)[0] ** 2)
        x = np.float32([3, 1, 4, 2])
        got = jax.jit(jax.grad(loss))(jax.device_put(x, rows))
        assert_allclose(got, 2 * ring(ring(x, np.roll), np.roll))
    """),
    "jax_32548_window_with_one_tangent": Fault("0.10.2", "", "jax", """
        def pick(a, b):
            return jnp.maximum(a[0], b[0]), jnp.where(a[0] > b[0], a[1], b[1])
        def maxima(x):
            return lax.reduce_window((x, jnp.ones(4)), (-np.inf, 0.0), pick, [2], [2], "VALID")[0]
        assert_allclose(jax.jvp(maxima, [jnp.arange(4.0)], [jnp.arange(4.0)])[1], [1, 3])
    """),
    "slow_loop": Fault("0.4.33", "0.4.31", "compiler", """
        decay = jax.jit(lambda x: lax.scan(lambda x, _: (0.99 * x + 0.1, 0), x, length=20_000)[0])
        jax_benchmark(decay, jnp.ones(4))
    """),
    "jax_40101_slow_stacking": Fault("0.11.1", "0.11.0", "compiler", """
        def step(x, _):
            return (y := 3.6 * x * (1 - x)), y
        jax_benchmark(jax.jit(lambda x: lax.scan(step, x, length=8000)[1]), jnp.float32(0.2))
    """),
    "jax_40150_slow_scalar_carries": Fault("0.10.2", "0.4.31", "compiler", """
        def loss(gain):
            def step(xs, u):
                return [x + 0.02 * (gain * jnp.tanh(y) - x + u) for x, y in zip(xs, xs[1:] + xs)], 0
            return sum(lax.scan(step, list(jnp.arange(30.0)), jnp.linspace(0, 1, 400))[0])
        jax_benchmark(jax.jit(jax.grad(loss)), 0.4)
    """),
    "xla_41173_slow_compile_at_high_rank": Fault("0.9.1", "0.9.0", "compiler", """
        def overlap(gates, start):
            state = start
            for n, gate in enumerate(gates):
                state = jnp.tensordot(gate, state, ([2, 3], [2 * n + 1, 8 - n]))
            return jnp.sum(state * start.T)
        jax_benchmark(jax.jit(jax.grad(overlap)), [jnp.ones([2] * 4)] * 3, jnp.ones([2] * 9))
    """),
}  # fmt: skip

"""Faults that users reported in released JAX, and how to recognise a failure as one of them.

Each name is that of a script in suites/generated/faults. The patterns are model-labelled, and the
suites never read them.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Fault:
    report: str
    bad: str
    """A release that has it."""
    good: str
    """A release that does not, if there is one."""
    finding: str = ""
    """A regular expression for a finding's kind and shrunk program."""
    search: Literal["all", "costs", "upgrade", "upgrade-of-mutants"] = "all"
    """The part of the search that can find it."""
    cases: str = ""
    """The start of the ids of the cases of `ops` or `features` that it would fail."""


FAULTS = {
    "rows_moved_in_place": Fault(
        "xla 49176", "0.7.0", "0.12.2", r"wrong.*(copy_within|overlap.*update)"
    ),
    "nested_dynamic_slices": Fault(
        "xla 49121",
        "0.7.0",
        "0.12.2",
        r"wrong.*dynamic_(slice|block) > dynamic_(slice|block).*range",
    ),
    "loop_without_effect": Fault("jax 33348", "0.7.0", "0.9.0", r"crash.*dead_loop"),
    "fft_in_a_loop": Fault("jax 31374", "0.7.0", "0.9.0", r"crash.*(loop|scan|repeated).*fft"),
    "constant_bitcast_to_int4": Fault(
        "xla 38964",
        "0.7.0",
        "0.11.1",
        r"wrong.* constant: unpack.*narrow",
        cases="suites/ops/tables/test_narrow.py::test_bitcast[bitcast_split-int4",
    ),
    "modulus_of_infinity": Fault(
        "jax 37817",
        "0.7.0",
        "0.12.2",
        cases="suites/ops/tables/test_extremes.py::test_complex_extreme[abs-",
    ),
    "small_determinant": Fault(
        "jax 39905", "0.7.0", "0.11.1", cases="suites/ops/tables/test_matrices.py::test_matrix[det-"
    ),
    "sharded_clamped_update": Fault(
        "xla 49118", "0.7.0", "", r"wrong.* sharded: dynamic_update \(index out of range"
    ),
    "sharded_transposed_roll": Fault(
        "jax 39301",
        "0.7.0",
        "0.4.31",
        r"error.*during context.*sharded.*(roll|stencil)",
        cases="suites/features/test_partitioning.py::test_partitioned_derivatives[stencil-one_element",
    ),
    "window_with_one_tangent": Fault(
        "jax 32548", "0.7.0", "", r"same tree structure.*jvp: window_pairs"
    ),
    "slow_stacking": Fault(
        "jax 40101", "0.11.1", "0.11.0", r"run time that outgrows.* in trips", "costs"
    ),
    "slow_scalar_carries": Fault(
        "jax 40150", "0.7.0", "0.4.31", r"slower: .*loop.*many arrays, scalars", "upgrade"
    ),
    "slow_compile_at_high_rank": Fault(
        "xla 41173", "0.9.1", "0.9.0", r"compile time that outgrows.* in rank", "costs"
    ),
    "sort_of_many_operands": Fault(
        "jax 23727",
        "0.4.33",
        "0.5.0",
        r"number of sorted inputs",
        cases="suites/ops/tables/test_operand_counts.py::test_operands[sort_",
    ),
    "modulus_of_counting_constant": Fault(
        "jax 26051", "0.7.0", "0.4.33", r"(crash|RET_CHECK).*constant: abs"
    ),
    "callbacks_that_call_jax": Fault("jax 24255", "0.7.0", "0.12.2", r"hang.*callback"),
    "memory_of_all_pairs": Fault(
        "xla 49131",
        "0.7.0",
        "0.12.2",
        r"far more memory.*broadcast_in_dim.*> reduce",
        "upgrade-of-mutants",
    ),
    "corners_of_padding": Fault(
        "jax 26888",
        "0.5.0",
        "0.6.2",
        cases="suites/ops/tables/test_options.py::test_options[pad_",
    ),
    "batch_of_singular_triangles": Fault(
        "jax 15429", "0.4.26", "0.4.31", cases="suites/ops/tables/test_matrices.py::test_singular["
    ),
    "uneven_8_bit_draws": Fault(
        "jax 27702",
        "0.4.26",
        "0.8.0",
        cases="suites/ops/tables/test_distributions.py::test_randint[uint8",
    ),
}

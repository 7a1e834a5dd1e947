"""A program as Python that needs only JAX and NumPy. The backend runs this very text."""

import re
from collections.abc import Sequence

from ..choices import Choices
from ..program import Shape
from ..script import IMPORTS, VIRTUAL
from .data import PICK, Condition, arguments
from .forms import SHARD, TRANSFORMS, WRAPPERS
from .plan import DERIVATIVES, MAPPED, MEMBERS, Plan
from .quick import UNOPTIMIZED

CHECKS = """
def compare(got, want, tolerance):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), f"wrong type: {got.aval}"
    if tolerance is not None:
        wide = complex if want.dtype.kind == "c" else None if want.dtype.kind in "biu" else float
        got, want = np.asarray(got).astype(wide or got.dtype), want.astype(wide or want.dtype)
        with np.errstate(all="ignore"):
            near = abs(got - want) <= tolerance if tolerance else False
        right = near | (got == want) | ((got != got) & (want != want))
        assert right.all(), f"got {got[~right][:4]}, not {want[~right][:4]}, in {(~right).sum()}"
"""
_SAME_DERIVATIVE = """
def compare(u, v, t, c):  # two ways to compute the product of the Jacobian and t
    np.testing.assert_allclose(u, v, rtol=1e-4, atol=1e-3 + 1e-4 * np.abs(v).max(initial=0))
"""
_ADJOINT = """
def compare(u, v, t, c):  # c . (J t) = (c J) . t
    left, right = np.asarray(u, float) * c, np.asarray(v, float) * t
    tolerance = 1e-3 + 1e-4 * (abs(left).sum() + abs(right).sum())
    np.testing.assert_allclose(left.sum(), right.sum(), rtol=0, atol=tolerance)
"""


def checks(plan: Plan) -> str:
    """Defines `compare`."""
    if plan.transform not in DERIVATIVES:
        return CHECKS
    return _ADJOINT if plan.transform == "vjp" else _SAME_DERIVATIVE


def functions(plan: Plan) -> str:
    """Defines `steps`, which applies them plainly, and `f`, which is the program in its form."""
    text, function = _steps(plan, "steps", sharded=False), "steps"
    if plan.sharded:
        text, function = text + SHARD + "\n" + _steps(plan, "sharded", sharded=True), "sharded"
    for name in plan.wrappers:
        if WRAPPERS[name] not in text:
            text += f"\n{WRAPPERS[name]}"
        function = f"{name}({function})"
    if "zeros()" in text:
        results = [plan.steps[-1], *plan.steps[:1] * plan.two_results]
        zeros = ", ".join(f'jnp.zeros({step.shape}, "{step.dtype}")' for step in results)
        text += f"\n\ndef zeros():\n    return [{zeros}]\n"
    if plan.transform:
        text += f"\n{TRANSFORMS[plan.transform]}"
        derivative = plan.transform in DERIVATIVES
        function = (
            f"lambda *a: derivatives({function}, *a)" if derivative else f"transformed({function})"
        )
    text += "\n\n" + (f"axes = {tuple(plan.axes)}\n" if plan.transform in MAPPED else "")
    if plan.sharded:  # JAX may refuse a result that is sharded unevenly, so each is gathered
        return f"{text}inner = {function}\nf = lambda *a: [shard(y) for y in inner(*a)]\n"
    return f"{text}f = {function}\n"


def _steps(plan: Plan, name: str, sharded: bool) -> str:
    lines = [f"x = {step.text}" for step in plan.steps]
    if plan.two_results:
        lines[0] = f"first = {lines[0]}"
    if sharded:
        # The same shape is sharded alike wherever it stands, so that shrinking keeps it so.
        shapes = [(operand.name, operand.shape) for operand in plan.operands]
        first = [_sharding(plan, *each) for each in shapes if each[0] == "x" or plan.seed % 3 == 0]
        lines = [
            *first,
            *lines,
            _sharding(plan, "x", plan.steps[-1].shape) if plan.seed % 4 else "",
        ]
    lines.append("return [x, first]" if plan.two_results else "return [x]")
    body = "".join(f"    {line}\n" for line in lines if line)
    return f"\ndef {name}({', '.join(operand.name for operand in plan.operands)}):\n{body}\n"


def _sharding(plan: Plan, name: str, shape: Shape) -> str:
    choose = Choices(plan.seed + len(shape))
    axes = choose.shuffled(range(len(shape)))
    ways: list[list[object]] = [[("p", "q")], [("p", "q")], [("p", "q")], ["p", "q"], ["q"]]
    spec = dict(zip(axes, choose.one_of(ways), strict=False))
    listed = ", ".join(repr(spec.get(axis)) for axis in range(len(shape)))
    return f"{name} = shard({name}, {listed})" if shape else ""


def passed(plan: Plan, count: int) -> int:
    """How many of the `count` arguments, from the first on, are not constants."""
    own = count - len(plan.operands) + 1
    return {"constant": 0, "constant operands": own}.get(plan.passing, count)


def preamble(plan: Plan, condition: Condition) -> str:
    """Defines the `arguments` and the functions."""
    listed = "".join(f"    {argument.source()},\n" for argument in arguments(plan, condition))
    head = f'{VIRTUAL * plan.sharded}{IMPORTS}\njax.config.update("jax_enable_x64", {plan.x64})\n'
    return f"{head}\n{PICK}\n\narguments = [\n{listed}]\n\n{functions(plan)}"


def reference(plan: Plan) -> str:
    """Defines `want`."""
    text = "want = [np.asarray(y) for y in steps(*a)]"
    if plan.transform in MAPPED:
        member = "[p if k is None else np.take(p, n, k) for p, k in zip(arguments, axes)]"
        text = f"rows = [steps(*map(jnp.asarray, {member})) for n in range({MEMBERS})]\n    "
        text += "want = [np.stack(y) for y in zip(*rows)]"
    elif plan.transform == "repeated":
        text = "want = [np.asarray(y) for y in steps(*steps(*steps(*a), *a[1:]), *a[1:])]"
    elif plan.transform in DERIVATIVES:
        text = "want = steps(*a[2:])  # only to show that the steps themselves run"
    return (
        '\nwith jax.default_device(jax.devices("cpu")[0]):  # one operation at a time\n'
        f"    a = [jnp.asarray(p) for p in arguments]\n    {text}\n"
    )


def call(plan: Plan, count: int) -> str:
    """Defines `got`."""
    own, jitted, given = passed(plan, count), "jax.jit(f)", "*arguments"
    if plan.passing == "donated":
        jitted, given = f"jax.jit(f, donate_argnums=range({count}))", "*map(jnp.array, arguments)"
    elif own < count:
        jitted = f"jax.jit(lambda *a: f(*a, *map(jnp.asarray, arguments[{own}:])))"
        given = f"*arguments[:{own}]"
    if plan.unoptimized:
        jitted += f".lower({given}).compile({UNOPTIMIZED})"
    return f"got = jax.block_until_ready({jitted}({given}))\n"


def assertions(plan: Plan, tolerances: Sequence[float | None]) -> str:
    """A tolerance of None leaves the values unchecked."""
    if plan.transform in DERIVATIVES:
        return f"\n{checks(plan)}\n\ncompare(*got, *arguments[:2])\n" if tolerances[0] == 0 else ""
    lines = (f"compare(got[{n}], want[{n}], {limit!r})\n" for n, limit in enumerate(tolerances))
    return f"\n{checks(plan)}\n\n{''.join(lines)}"


def whole(plan: Plan, condition: Condition, tolerances: Sequence[float | None]) -> str:
    """Without tolerances, it asserts nothing."""
    text = preamble(plan, condition) + reference(plan) + call(plan, len(arguments(plan, condition)))
    return re.sub(r"\n{4,}", "\n\n\n", text + (assertions(plan, tolerances) if tolerances else ""))

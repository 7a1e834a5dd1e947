"""Changes to a program. None knows an operation by name: the verifier discards what is invalid."""

import re
from collections.abc import Callable
from dataclasses import replace

from ..choices import Choices, T
from ..program import Shape, require
from . import graph
from .graph import CONSTANT, Block, Step, Value, program_of

MAX_PATTERN = 2048
MAX_RANK = 8
FILLS = (0, 1, -1, 2, 0.5)
_INTEGER = re.compile(r"(?:(?<=dense<)|(?<![\w.<-]))-?\d+(?![\w.])")

FAMILIES = [
    [name for name, dtype in graph.DTYPES.items() if dtype.kind in kinds]
    for kinds in ("b", "i", "u", "fV", "c")
]
"""The dtypes that a compiler treats much alike."""

Other = Callable[[], Block]


def _one(choose: Choices, options: list[T]) -> T:
    require(options)
    return choose.one_of(options)


def fills_for(value: Value) -> list[float | str]:
    """The constants that can stand for it, and differ."""
    if not value.shape or value.size > MAX_PATTERN:
        return list(FILLS)
    patterns = list(graph.PATTERNS)
    return [*FILLS, *(patterns if len(value.shape) > 1 else patterns[: graph.VECTOR_PATTERNS])]


def with_constants(program: Block, fills: dict[Value, float | str]) -> Block:
    made = [Step(CONSTANT, results=(v,), fill=fill, mutated=True) for v, fill in fills.items()]
    return program_of((*made, *program.steps), program.results)


def constant(program: Block, choose: Choices, other: Other) -> Block:
    """An argument becomes a constant with some structure; or all do."""
    chosen = choose.shuffled(program.arguments)[: choose.one_of([1, 1, None])]
    require(chosen)
    return with_constants(program, {value: choose.one_of(fills_for(value)) for value in chosen})


def reuse(program: Block, choose: Choices, other: Other) -> Block:
    """One value takes the place of an argument of its type."""
    old, earlier = _one(choose, list(program.arguments)), list(program.arguments)
    for step in program.steps:
        if old in graph.needs(step):
            break
        earlier += step.results if step.name != CONSTANT else ()
    new = _one(choose, [v for v in earlier if v.type == old.type and v != old])
    return program_of(graph.substituted(program, {old: new}).steps, program.results)


def expose(program: Block, choose: Choices, other: Other) -> Block:
    """A value that the compiler could have fused away or overwritten is a result too."""
    inner = [v for s in program.steps if s.name != CONSTANT for v in s.results]
    value = _one(choose, [value for value in inner if value not in program.results])
    return program_of(program.steps, (*program.results, value))


def multiply(program: Block, choose: Choices, other: Other) -> Block:
    """A step gets several times its operands. Where they go is guessed."""
    step = _one(choose, [step for step in program.steps if step.operands])
    times, groups = round(2 ** (1 + choose.between(0, 50) / 10)), choose.between(1, 2)
    constants = {each.results[0] for each in program.steps if each.name == CONSTANT}

    def interleaved(copies: list[tuple[Value, ...]]) -> tuple[Value, ...]:
        size, rest = divmod(len(copies[0]), groups)
        require(not rest)
        return tuple(v for n in range(groups) for c in copies for v in c[n * size :][:size])

    def repeated(values: tuple[Value, ...]) -> list[tuple[Value, ...]]:
        more = range(times - 1)
        return [values] + [
            tuple(v if v in constants else graph.new_value(v) for v in values) for _ in more
        ]

    def widened(region: Block) -> Block:
        types = [[value.dtype for value in each.results] for each in (region, step)]
        if types[0] != types[1]:  # it is a predicate
            return replace(region, arguments=interleaved(repeated(region.arguments)))
        copies = [graph.copied(region) for _ in range(times)]
        return Block(
            interleaved([copy.arguments for copy in copies]),
            tuple(each for copy in copies for each in copy.steps),
            tuple(value for copy in copies for value in copy.results),
        )

    results = sum(repeated(step.results), ()) if choose.chance(0.5) else step.results
    operands, regions = interleaved(repeated(step.operands)), tuple(map(widened, step.regions))
    return _with(program, step, replace(step, operands=operands, results=results, regions=regions))


def nudge(program: Block, choose: Choices, other: Other) -> Block:
    """One integer of a step's attributes moves."""
    step, found = _one(
        choose, [(s, m) for s in program.steps for m in _INTEGER.finditer(s.attributes)]
    )
    number = int(found[0])
    number = choose.one_of([number - 1, number + 1, number + 2, 2 * number + 1, -number - 1, 0])
    text = f"{step.attributes[: found.start()]}{number}{step.attributes[found.end() :]}"
    require(text != step.attributes)
    return _with(program, step, replace(step, attributes=text))


def retype(program: Block, choose: Choices, other: Other) -> Block:
    """One dtype becomes another throughout."""
    old = _one(choose, [*program.arguments, *program.results]).dtype
    return converted(program, {old: choose.one_of(choose.one_of(FAMILIES))}, {})


def resize(program: Block, choose: Choices, other: Other) -> Block:
    """One length of an axis becomes another throughout."""
    old = _one(choose, [n for v in (*program.arguments, *program.results) for n in v.shape])
    return converted(program, {}, {old: choose.length(choose.between(0, 11))})


def reshape(program: Block, choose: Choices, other: Other) -> Block:
    """One shape becomes another throughout, of any rank."""
    old = _one(choose, [*program.arguments, *program.results]).shape
    rank = choose.between(0, choose.between(1, MAX_RANK))
    return with_shape(program, old, tuple(choose.length(MAX_RANK // rank) for _ in range(rank)))


def with_shape(program: Block, old: Shape, new: Shape) -> Block:
    return graph.mapped(program, lambda v: v._replace(shape=new) if v.shape == old else v)


def splice(program: Block, choose: Choices, other: Other) -> Block:
    """A result of one program becomes an argument of another, which is adapted to its type."""
    first, second = choose.shuffled([program, other()])
    pairs = [
        (r, a) for r in first.results for a in second.arguments if len(r.shape) == len(a.shape)
    ]
    result, argument = _one(choose, pairs)
    lengths = dict(zip(argument.shape, result.shape, strict=True))
    second = converted(second, {argument.dtype: result.dtype}, lengths)
    second = graph.mapped(second, lambda v: result if v.number == argument.number else v)
    return program_of((*first.steps, *second.steps))


def _with(program: Block, old: Step, new: Step) -> Block:
    return program_of(tuple(new if s is old else s for s in program.steps), program.results)


def converted(block: Block, dtypes: dict[str, str], lengths: dict[int, int]) -> Block:
    def change(value: Value) -> Value:
        shape = tuple(lengths.get(length, length) for length in value.shape)
        return Value(value.number, shape, dtypes.get(value.dtype, value.dtype))

    def follow(found: re.Match[str]) -> str:
        """A large number is likely to be the length, and a small one to be an axis."""
        return str(lengths.get(int(found[0]), found[0])) if int(found[0]) > 2 else found[0]

    block = graph.mapped(block, change)
    steps = (
        replace(step, attributes=_INTEGER.sub(follow, step.attributes)) if step.attributes else step
        for step in block.steps
    )
    return replace(block, steps=tuple(steps))


MUTATIONS = (constant, reuse, expose, multiply, nudge, retype, resize, reshape, splice, splice)

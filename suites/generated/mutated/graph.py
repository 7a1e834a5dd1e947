"""A StableHLO program as plain data, read from and written as MLIR's generic text."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {
    "i1": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "complex<f32>": np.dtype("complex64"),
    "complex<f64>": np.dtype("complex128"),
}
CONSTANT = "stablehlo.constant"
TENSOR = re.compile(r"tensor<((?:\d+x)*)(complex<\w+>|\w+)>")
PATTERNS: dict[str, Callable[[Any], Any]] = {
    "ramp": lambda places: places,
    "falling": lambda places: places.size - places,
    "alternating": lambda places: places % 2,
    "one-hot": lambda places: places == places.size // 2,
    "rows": lambda places: np.indices(places.shape)[0],
    "columns": lambda places: np.indices(places.shape)[-1],
    "diagonal": lambda places: np.indices(places.shape)[0] == np.indices(places.shape)[-1],
}
"""Each makes a constant from an array of its elements' places."""
VECTOR_PATTERNS = 4
"""The others need two axes."""
MAX_STEPS = 30_000

_STEP = re.compile(
    r'(?:(%\w+)(?::\d+)? = )?"([\w.]+)"\(([^)]*)\)(?: <\{(.*?)\}>(?= [({:]))?(.*)', re.DOTALL
)
_ENDING = re.compile(r"(?: \{(.*)\})? : \((.*)\) -> (.*)")
_TYPE = re.compile(r"tuple<.*>|tensor<[^<>]*(?:<\w+>)?>|![\w.]+")
# Made-up data keeps none of these promises, and without the last a sort has several right results.
_FLAGS = {"indices_are_sorted": "false", "unique_indices": "false", "is_stable": "true"}
# It must suit the dtype, which a mutation may change.
_COMPARE_TYPE = re.compile(r"compare_type = #stablehlo<comparison_type \w+>, ")
_numbers = itertools.count()


@functools.lru_cache(maxsize=4096)
def _type(shape: tuple[int, ...], dtype: str) -> str:
    return f"tensor<{''.join(f'{length}x' for length in shape)}{dtype}>"


class Value(NamedTuple):
    number: int
    shape: tuple[int, ...]
    dtype: str

    @property
    def type(self) -> str:
        return _type(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Step:
    name: str
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    attributes: str = ""
    regions: tuple[Block, ...] = ()
    fill: float | str | None = None
    """For a constant: its one value, or the name of a pattern."""
    mutated: bool = False


@dataclass(frozen=True)
class Block:
    arguments: tuple[Value, ...]
    steps: tuple[Step, ...]
    results: tuple[Value, ...]


def new_value(like: Value) -> Value:
    return Value(next(_numbers), like.shape, like.dtype)


def value_of(type_: str) -> Value:
    """What is no tensor keeps its type in place of a dtype."""
    tensor = TENSOR.fullmatch(type_)
    shape = tuple(map(int, tensor[1].split("x")[:-1])) if tensor else ()
    return Value(next(_numbers), shape, tensor[2] if tensor else type_)


def walk(block: Block) -> Iterator[Step]:
    for step in block.steps:
        yield step
        for region in step.regions:
            yield from walk(region)


def needs(step: Step) -> list[Value]:
    """Its operands, and what its regions read from outside."""
    inner = (value for region in step.regions for value in free_values(region))
    return list(dict.fromkeys([*step.operands, *inner]))


def operations(block: Block) -> list[Step]:
    """Its own steps, less the constants."""
    return [step for step in block.steps if step.name != CONSTANT]


def free_values(block: Block) -> list[Value]:
    own = {*block.arguments, *(value for step in block.steps for value in step.results)}
    used = [*(value for step in block.steps for value in needs(step)), *block.results]
    return [value for value in dict.fromkeys(used) if value not in own]


def program_of(steps: tuple[Step, ...], also: tuple[Value, ...] = ()) -> Block:
    """What the steps need is an argument, and what they make and do not use is a result."""
    used = {value for step in steps for value in needs(step)}
    steps = tuple(s for s in steps if s.name != CONSTANT or s.results[0] in used)
    results = tuple(v for step in steps for v in step.results if v not in used or v in also)
    return Block(tuple(free_values(Block((), steps, ()))), steps, results)


def mapped(block: Block, change: Callable[[Value], Value]) -> Block:
    def each(values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(map(change, values))

    steps = (
        Step(
            step.name,
            each(step.operands),
            each(step.results),
            step.attributes,
            tuple(mapped(region, change) for region in step.regions),
            step.fill,
            step.mutated,
        )
        for step in block.steps
    )
    return Block(each(block.arguments), tuple(steps), each(block.results))


def substituted(block: Block, changes: dict[Value, Value]) -> Block:
    return mapped(block, lambda value: changes.get(value, value))


def copied(block: Block) -> Block:
    """With new values in place of those that it defines."""
    new = {value: value for value in free_values(block)}
    return mapped(block, lambda value: new.get(value) or new.setdefault(value, new_value(value)))


def read(text: str) -> Block:
    """The main function of a module in generic form, with every call inlined.

    Only a constant of one plain value is kept. Any other may be data, and is left undefined.
    """
    lines = iter(map(str.strip, text.splitlines()))
    while not next(lines).startswith('"builtin.module"'):
        pass
    functions = {
        re.findall(r'sym_name = "([^"]*)"', step.attributes)[0]: step.regions[0]
        for step in _read_block(lines, {})[0].steps
        if step.name == "func.func"
    }
    return _inlined(functions["main"], functions, itertools.count())


def _read_block(lines: Iterator[str], names: dict[str, Value]) -> tuple[Block, str]:
    """Also returns the line that closes it."""
    arguments, steps, results = list[Value](), list[Step](), tuple[Value, ...]()
    while not (line := next(lines)).startswith("}"):
        if line.startswith("^"):
            for name, type_ in re.findall(r"(%\w+): (.*?)(?=, %|\):$)", line):
                names[name] = value_of(type_)
                arguments.append(names[name])
            continue
        defined, name, used, properties, rest = _STEP.findall(line)[0]
        operands, regions = tuple(names[n] for n in used.split(", ") if n), []
        while rest in (" ({", "}, {"):
            region, rest = _read_block(lines, names)
            regions.append(region)
        attributes, _, types = _ENDING.findall(rest.removeprefix("})"))[0]
        attributes = _COMPARE_TYPE.sub("", ", ".join(filter(None, [properties, attributes])))
        made = tuple(map(value_of, _TYPE.findall(types)))
        names |= {f"{defined}#{n}" if made[1:] else defined: v for n, v in enumerate(made)}
        for flag, setting in _FLAGS.items():
            attributes = re.sub(rf"{flag} = \w+", f"{flag} = {setting}", attributes)
        if name.endswith(".return"):
            results = operands
        elif not name.endswith(".constant"):
            steps.append(Step(name, operands, made, attributes, tuple(regions)))
        elif (fill := _plain(attributes, made[0])) is not None:
            steps.append(Step(CONSTANT, results=made, fill=fill))
    return Block(tuple(arguments), tuple(steps), results), line


def _plain(attributes: str, value: Value) -> float | None:
    """A constant's one value, if it is a small whole number, infinite, or 2**n or one less."""
    found = re.match(r"value = dense<\(?([-+.\w]+)(?:,0\.0+e\+00\))?>", attributes)
    if not found or value.dtype not in DTYPES:
        return None
    word, dtype = {"true": "1", "false": "0"}.get(found[1], found[1]), DTYPES[value.dtype]
    if word.startswith("0x") and dtype.kind != "c":
        number = float(np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype))
    else:
        number = float(word) if "." in word else int(word, 0)
    power = any(abs(math.frexp(n)[0]) == 0.5 for n in (number, number + 1))
    return number if math.isinf(number) or power or number in range(-64, 65) else None


def _inlined(block: Block, functions: dict[str, Block], count: Iterator[int]) -> Block:
    steps, same = list[Step](), dict[Value, Value]()
    for step in block.steps:
        if next(count) > MAX_STEPS:
            raise ValueError("the program is too long")
        step = substituted(Block((), (step,), ()), same).steps[0] if same else step
        callee = re.search(r'(?:callee|decomposition) = @"?([^",]+)', step.attributes)
        if callee:
            body = copied(functions[callee[1]])
            body = substituted(body, dict(zip(body.arguments, step.operands, strict=True)))
            body = _inlined(body, functions, count)
            steps += body.steps
            same |= dict(zip(step.results, body.results, strict=True))
        else:
            regions = tuple(_inlined(region, functions, count) for region in step.regions)
            steps.append(replace(step, regions=regions))
    return Block(block.arguments, tuple(steps), tuple(same.get(v, v) for v in block.results))


def array_of(step: Step) -> Any:
    """A constant's elements."""
    (value,) = step.results
    array = np.array(step.fill)
    if isinstance(step.fill, str):
        array = np.asarray(PATTERNS[step.fill](np.arange(value.size).reshape(value.shape)))
    with np.errstate(all="ignore"):
        return np.broadcast_to(array.astype(DTYPES[value.dtype]), value.shape)


def _literal(constant: Step) -> str:
    """Its bytes, or those of its one value. Each release packs booleans in its own way."""
    if not constant.results[0].size:
        return ""
    array = array_of(constant)
    array = array if isinstance(constant.fill, str) else array.flat[0]
    if array.dtype.kind == "b":
        return str(array.tolist()).lower()
    return f'"0x{array.tobytes().hex()}"'


def text_of(*programs: Block) -> str:
    """A module whose main function is on line 1, and has a step on each line after that.

    Several programs stand side by side and share nothing. Each step's location is "pN" for the Nth.
    """
    numbers: dict[tuple[int, int], int] = {}

    def names(n: int, values: tuple[Value, ...]) -> list[str]:
        return [f"%v{numbers.setdefault((n, v.number), len(numbers))}" for v in values]

    def types(values: Iterable[Value]) -> str:
        return f"({', '.join([value.type for value in values])})"

    def declared(n: int, block: Block) -> list[str]:
        return [f"{names(n, (value,))[0]}: {value.type}" for value in block.arguments]

    def region(n: int, block: Block) -> str:
        head = f"^bb0({', '.join(declared(n, block))}):"
        steps = (*block.steps, Step("stablehlo.return", block.results))
        return f"{{{head} {' '.join([line(n, step) for step in steps])}}}"

    def line(n: int, step: Step) -> str:
        parts = [f'"{step.name}"({", ".join(names(n, step.operands))})']
        if step.results:
            parts.insert(0, f"{', '.join(names(n, step.results))} =")
        if step.regions:
            parts.append(f"({', '.join([region(n, block) for block in step.regions])})")
        if step.fill is not None:
            literal = _literal(step)
            parts.append(f"{{value = dense<{literal}> : {step.results[0].type}}}")
        elif step.attributes:
            parts.append(f"{{{step.attributes}}}")
        text = f"{' '.join(parts)} : {types(step.operands)} -> {types(step.results)}"
        return f'{text} loc("p{n}")' if programs[1:] else text

    each = list(enumerate(programs))
    arguments = ", ".join([text for n, program in each for text in declared(n, program)])
    lines = [line(n, step) for n, program in each for step in program.steps]
    results = ", ".join([name for n, program in each for name in names(n, program.results)])
    returned = types(value for program in programs for value in program.results)
    head = f"module @mutant {{ func.func public @main({arguments}) -> {returned} {{"
    return "\n".join([head, *lines, f'"func.return"({results}) : {returned} -> ()', "} }"])

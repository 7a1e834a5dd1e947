"""Makes valid mutants: at random, by a sweep over every operation, and at a large size."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax._src.interpreters import mlir
from jaxlib.mlir import ir

from ..choices import Choices
from ..program import InvalidError
from . import graph, mutations
from .graph import Block, Step, Value
from .mutations import FAMILIES, MUTATIONS, Other
from .pieces import MAX_ELEMENTS, Corpus, is_usable

MAX_MUTATIONS = 4
TRIES = 4
MAX_STEPS = 16
LARGE_ELEMENTS = range(1 << 22, (1 << 28) + 1)
"""In the largest array of a large mutant, which is compiled and never run."""

_INFERRED = re.compile(r'"-":(\d+):\d+: [^\n]*inferred type\(s\) ([^\n]*) are incompatible')
# By NumPy's kinds of dtype. XLA accepts these, and is then inconsistent or crashes.
_REFUSED_BY_JAX = {"stablehlo.power": "iu", "stablehlo.remainder": "c", "stablehlo.add": "b"}

Mutation = Callable[[Block, Choices, Other], Block]


@functools.cache
def _context() -> Any:
    return mlir.make_ir_context()


def _slips_through(step: Step) -> bool:
    """Whether it is invalid, or JAX would refuse it, though StableHLO's verifier does not."""
    if kinds := _REFUSED_BY_JAX.get(step.name):
        return graph.DTYPES[step.results[0].dtype].kind in kinds
    if step.name == "stablehlo.compare" and step.operands[0].dtype.startswith("complex"):
        return not re.search("direction (EQ|NE)", step.attributes)
    if step.name == "stablehlo.bitcast_convert":
        wide, narrow = sorted((*step.operands, *step.results), key=lambda v: -_bits(v.dtype))
        parts = _bits(wide.dtype) // _bits(narrow.dtype)
        return narrow.shape != (wide.shape if parts == 1 else (*wide.shape, parts))
    if step.name == "stablehlo.fft":
        lengths = _numbers("fft_length", step)
        signal = step.results[0] if "IRFFT" in step.attributes else step.operands[0]
        return signal.shape[-len(lengths) :] != lengths
    if step.name == "stablehlo.gather":
        sizes = _numbers("slice_sizes", step)
        dropped = (
            *_numbers("collapsed_slice_dims", step),
            *_numbers("operand_batching_dims", step),
        )
        return any(sizes[axis] == 0 for axis in dropped)
    return False


def _bits(dtype: str) -> int:
    return 1 if dtype == "i1" else 8 * graph.DTYPES[dtype].itemsize


def _numbers(attribute: str, step: Step) -> tuple[int, ...]:
    found = re.search(rf"{attribute} = (?:array<i64:|dense<\[?|\[)([-\d, ]*)", step.attributes)
    return tuple(map(int, re.findall(r"-?\d+", found[1]))) if found else ()


def verified(program: Block, max_elements: int = MAX_ELEMENTS) -> Block | None:
    """With the result types that the verifier infers. None if it is invalid."""
    for _ in range(len(program.steps) + 1):
        if not (program.results and all(is_usable(step, max_elements) for step in program.steps)):
            return None
        try:
            ir.Module.parse(graph.text_of(program), _context())
            return None if any(map(_slips_through, graph.walk(program))) else program
        except (ir.MLIRError, IndexError, OverflowError) as error:
            found = _INFERRED.search(str(error))
        if not found:
            return None
        old = program.steps[int(found[1]) - 2].results
        new = [graph.value_of(tensor[0]) for tensor in graph.TENSOR.finditer(found[2])]
        if len(new) != len(old) or any(a.dtype != b.dtype for a, b in zip(old, new, strict=True)):
            return None
        changes = {a: Value(a.number, b.shape, b.dtype) for a, b in zip(old, new, strict=True)}
        program = graph.substituted(program, changes)
    return None


def mutated(program: Block, mutation: Mutation, corpus: Corpus, choose: Choices) -> Block | None:
    """None if a few tries give nothing valid."""
    for _ in range(TRIES):
        with contextlib.suppress(InvalidError):
            changed = mutation(program, choose, lambda: corpus.piece(choose))
            short = len(graph.operations(changed)) <= MAX_STEPS
            if changed != program and short and (valid := verified(changed)):
                return valid
    return None


def at_random(
    corpus: Corpus, choose: Choices, again: Callable[[], Block | None]
) -> Iterator[Block]:
    """Changes a piece, or what `again` gives, several times. Each change makes a mutant."""
    while True:
        program = again() or corpus.piece(choose)
        for mutation in choose.shuffled(MUTATIONS)[:MAX_MUTATIONS]:
            if changed := mutated(program, mutation, corpus, choose):
                yield (program := changed)


def sweep(corpus: Corpus, choose: Choices) -> Iterator[Block]:
    """Each operation by itself, in each family of dtypes, with each constant and each mutation.

    At random, one such case would come up once in tens of thousands of mutants. Each round takes
    other real steps, and other dtypes.
    """
    while True:
        for name, family in choose.shuffled(itertools.product(corpus.kinds, FAMILIES)):
            if program := _in_family(corpus, name, family, choose):
                yield from _variants(program, corpus, choose)


def _in_family(corpus: Corpus, name: str, family: Sequence[str], choose: Choices) -> Block | None:
    """A real step in one of the dtypes, or else one that is converted."""
    real = corpus.kinds[name]
    for _ in range(TRIES):
        old = choose.one_of([dtype for dtype in real if dtype in family] or list(real))
        program = corpus.around(choose.one_of(real[old]), 0, choose)
        if old not in family:
            program = mutations.converted(program, {old: choose.one_of(family)}, {})
        if valid := verified(program):
            return valid
    return None


def _variants(program: Block, corpus: Corpus, choose: Choices) -> Iterator[Block]:
    forms = [program]
    if program.arguments:  # with no axis, one and several, where the operation allows it
        old = choose.one_of(program.arguments).shape
        shapes = [(), (choose.length(3),), (choose.length(2), choose.length(3))]
        others = (new for new in shapes if len(new) != min(len(old), 2))
        forms += filter(None, (verified(mutations.with_shape(program, old, new)) for new in others))
    done: set[float | str] = set()
    if program.arguments:
        for form in choose.shuffled(forms):
            value = choose.one_of(form.arguments)
            for fill in mutations.fills_for(value):
                if isinstance(fill, str) or fill not in done:
                    done.add(fill)
                    yield mutations.with_constants(form, {value: fill})
    for mutation in (mutations.reuse, mutations.multiply, mutations.nudge, mutations.resize):
        if changed := mutated(program, mutation, corpus, choose):
            yield changed


def large(corpus: Corpus, choose: Choices) -> Block | None:
    """Pieces, spliced, with some lengths raised until an array has millions of elements."""
    program = corpus.piece(choose)
    for _ in range(choose.between(0, 2)):
        program = mutated(program, mutations.splice, corpus, choose) or program
    shapes = [value.shape for step in program.steps for value in (*step.operands, *step.results)]
    lengths = sorted({length for shape in shapes for length in shape if length > 1})
    for _ in range(TRIES if len(graph.operations(program)) > 1 and lengths else 0):
        raised = choose.shuffled(lengths)[: choose.between(1, 2)]
        axes = max(sum(length in raised for length in shape) for shape in shapes)
        new = {old: choose.length(choose.between(22, 26) // axes) for old in raised}
        if valid := verified(mutations.converted(program, {}, new), LARGE_ELEMENTS[-1]):
            made = [value.size for step in valid.steps for value in (*step.operands, *step.results)]
            if max(made) in LARGE_ELEMENTS:
                return valid
    return None

"""Cuts small programs out of real ones."""

import re

from jaxlib.mlir import ir

from harness.programs import editing

from ..choices import Choices
from . import graph
from .graph import CONSTANT, Block, Step, Value

TRIPS = 8
MAX_CUT = 6
MAX_INNER_STEPS = 150
MAX_ELEMENTS = 1 << 18
# No verifier checks a library call, and the others need several devices or have no one result.
_LEFT_OUT = re.compile(r"custom_call|rng|all_|collective|_id|sdy\.|dynamic_broadcast")

Kind = tuple[str, str]
"""An operation and a dtype."""


def kinds_in(program: Block) -> set[Kind]:
    return {kind_of(step) for step in graph.walk(program) if step.name != CONSTANT}


def kind_of(step: Step) -> Kind:
    return step.name, "".join(value.dtype for value in (*step.operands, *step.results)[:1])


def is_usable(step: Step, max_elements: int = MAX_ELEMENTS) -> bool:
    inner = list(graph.walk(Block((), (step,), ()))) if step.regions else [step]
    values = [value for each in inner for value in (*each.operands, *each.results)]
    return (
        bool(step.results)
        and len(inner) <= MAX_INNER_STEPS
        and not any(_LEFT_OUT.search(each.name) for each in inner)
        and all(value.dtype in graph.DTYPES and value.size <= max_elements for value in values)
    )


class Corpus:
    """Each kind of operation is as likely to be drawn as any other, however often it occurs."""

    def __init__(self) -> None:
        self._makers: dict[Value, Step] = {}
        self._users: dict[Value, list[Step]] = {}
        self._order: dict[Value, int] = {}
        self.kinds: dict[str, dict[str, list[Step]]] = {}
        self.in_applications: set[Kind] = set()
        """The kinds that the project's own captures have."""

    def add(self, text: str, own: bool = False) -> None:
        if not (program := read(text)):
            return
        self._add(program)
        if own:
            self.in_applications |= kinds_in(program)

    def _add(self, block: Block) -> None:
        for step in block.steps:
            if is_usable(step):
                self._makers |= dict.fromkeys(step.results, step)
                self._order[step.results[0]] = len(self._order)
                for value in step.operands:
                    self._users.setdefault(value, []).append(step)
                if step.name != CONSTANT:
                    name, dtype = kind_of(step)
                    self.kinds.setdefault(name, {}).setdefault(dtype, []).append(step)
            for region in step.regions:
                self._add(region)

    def piece(self, choose: Choices) -> Block:
        """An operation and some of its neighbours, with their constants."""
        dtypes = self.kinds[choose.one_of(list(self.kinds))]
        first = choose.one_of(dtypes[choose.one_of(list(dtypes))])
        return self.around(first, choose.between(0, MAX_CUT), choose)

    def around(self, first: Step, neighbours: int, choose: Choices) -> Block:
        """One of its steps, with up to so many others."""
        steps = {first.results[0]: first}
        for _ in range(neighbours):
            step = choose.one_of(list(steps.values()))
            makers = [self._makers[v] for v in step.operands if v in self._makers]
            users = [user for v in step.results for user in self._users.get(v, ())]
            if near := [each for each in (*makers, *users) if each.name != CONSTANT]:
                step = choose.one_of(near)
                steps[step.results[0]] = step
        for value in [value for step in steps.values() for value in graph.needs(step)]:
            if value in self._makers and self._makers[value].name == CONSTANT:
                steps[value] = self._makers[value]
        ordered = sorted(steps, key=self._order.__getitem__)
        return graph.copied(graph.program_of(tuple(steps[value] for value in ordered)))


def read(text: str) -> Block | None:
    """None for a module that is too long, or has syntax that we do not know."""
    try:
        with editing.editing(editing.without_donation(text)) as module:
            editing.use_highest_precision(module)
            if "stablehlo.while" in text:  # with made-up data it might never end
                editing.cut_loops(module, TRIPS)
            return graph.read(module.operation.get_asm(print_generic_op_form=True))
    except (ValueError, LookupError, ir.MLIRError):
        return None

"""What runs in the process that has the backend: a batch of programs, or one alone."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from ..program import Array
from . import data, expected, quick, script
from .data import Condition
from .plan import DERIVATIVES, Plan


@dataclass
class Screened:
    """What a batch shows of one program."""

    suspect: Condition | None = None
    """The condition under which it has to be examined alone, if it has to be."""
    judged: bool = False
    """Its values were compared within a useful tolerance."""


@dataclass(frozen=True)
class Verdict:
    """What a run alone shows. `eager error` means that it failed one operation at a time."""

    status: Literal["right", "wrong", "error", "eager error"]
    text: str = ""
    tolerances: Sequence[float | None] = ()


def _said(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


@dataclass
class _Member:
    """A program of a batch."""

    plan: Plan
    function: Callable[..., Any]
    compare: Callable[..., None]
    runs: list[tuple[Condition, list[Array], list[expected.Expected]]]
    """The arguments under each condition, and what they must give."""
    result: Screened = field(default_factory=Screened)

    def given(self, run: int, donated: bool) -> list[Array]:
        arguments = self.runs[min(run, len(self.runs) - 1)][1]
        own = arguments[: script.passed(self.plan, len(arguments))]
        return own if donated == (self.plan.passing == "donated") else []

    def trace(self, given: list[Any]) -> Any:
        try:
            return self.function(*given, *map(jnp.asarray, self.runs[0][1][len(given) :]))
        except Exception:
            self.result.suspect = self.runs[0][0]
            return []

    def check(self, run: int, got: list[Any]) -> None:
        if self.result.suspect or run >= len(self.runs):
            return
        condition, arguments, wanted = self.runs[run]
        try:
            if self.plan.transform not in DERIVATIVES:
                for array, want in zip(got, wanted, strict=True):
                    self.compare(array, want.array, want.tolerance)
            elif wanted[0].tolerance == 0:
                self.compare(*got, *arguments[:2])
        except AssertionError:
            self.result.suspect = condition
        self.result.judged |= wanted[0].is_useful


def _member(plan: Plan) -> _Member:
    names = {"jax": jax, "jnp": jnp, "lax": jax.lax, "np": np}
    exec(script.functions(plan), names)
    runs: list[tuple[Condition, list[Array], list[expected.Expected]]] = []
    for condition in data.conditions(plan):
        arguments = [argument.array() for argument in data.arguments(plan, condition)]
        wanted = expected.results(plan, arguments, eagerly=False)
        if not runs or any(want.tolerance is not None for want in wanted):
            runs.append((condition, arguments, wanted))
    return _Member(plan, names["f"], _comparison(script.checks(plan)), runs)  # type: ignore[arg-type]


@functools.cache
def _comparison(text: str) -> Any:
    names: dict[str, Any] = {"np": np}
    exec(text, names)
    return names["compare"]


def screen(plans: Sequence[Plan], quickly: bool) -> list[Screened] | None:
    """Compile them together, and hold each to NumPy. None if together they do not compile."""
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", plans[0].x64)
    quick.trace_quickly()
    members, results = [], []
    for plan in plans:
        try:
            members.append(_member(plan))
            results.append(members[-1].result)
        except Exception:
            results.append(Screened(suspect=data.conditions(plan)[0]))

    def together(donated: list[Any], others: list[Any]) -> list[Any]:
        return [m.trace(a + b) for m, a, b in zip(members, donated, others, strict=True)]

    def given(run: int) -> list[Any]:
        return [[member.given(run, donated) for member in members] for donated in (True, False)]

    try:
        lowered = jax.jit(together, donate_argnums=0).lower(*given(0))
        compiled = lowered.compile(quick.options() if quickly else None)
    except Exception:
        return None
    for run in range(max((len(member.runs) for member in members), default=0)):
        for member, got in zip(members, jax.block_until_ready(compiled(*given(run))), strict=True):
            member.check(run, got)
    return results


def examine(plan: Plan, condition: Condition, compared: bool) -> Verdict:
    """Run its script: compiled alone as a user would, and held to JAX's own eager results.

    Unless it is to be `compared`, it is only compiled and run, which takes a third of the time.
    """
    warnings.simplefilter("ignore")
    names: dict[str, Any] = {}
    try:
        exec(script.preamble(plan, condition) + script.reference(plan) * compared, names)
        wanted = expected.results(plan, names["arguments"], eagerly=True) if compared else []
    except Exception as error:
        return Verdict("eager error", _said(error))
    try:
        exec(script.call(plan, len(names["arguments"])), names)
    except Exception as error:
        return Verdict("error", _said(error))
    tolerances = [want.tolerance for want in wanted]
    try:
        exec(script.assertions(plan, tolerances) if compared else "", names)
    except AssertionError as error:
        return Verdict("wrong", str(error).strip(), tolerances)
    return Verdict("right", tolerances=tolerances)

"""Judges one output by how far it moves on the old stack. docs/applications.md has the rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from harness.shared.outputs import UNBOUNDED, Output, Spread
from harness.shared.values import Array, Values

SPREADS = 10
FLOOR_ULPS = 100
"""A difference is rounding up to so many spreads plus so many ulps. The second term is for long
sums, which differ honestly by more than a nudge moves them."""
NARROW_FLOOR_ULPS = 4
"""For 16 bits or fewer, which are summed in 32, and where 100 ulps would be most of the value."""
WIDE_MARGIN = 10
"""Both terms are this much wider for one element by itself, and for a sensitive output, since a
few runs say little of either's spread."""
SENSITIVE = 1e-5
"""With a larger spread, the rule would pass products that were rounded to TF32."""
STRETCHES = 48
MAX_PROGRAM_SPREAD = 1e-3
"""A program is too sensitive to judge if most of its results that differ move further."""


@dataclass(frozen=True)
class Rule:
    single_precision: bool = False
    """The programs computed in 32 bits at most, whatever their results were saved as."""
    rtol: float | None = None
    atol: float | None = None

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None


def judge(name: str, old: Values, new: Values | None, spread: Spread | None, rule: Rule) -> Output:
    """The verdict on an output. With no `spread`, a doubtful one is too sensitive to judge."""
    erratic = spread is not None and spread.largest >= UNBOUNDED
    if new is None and erratic:
        return Output(name, "not-compared", note="the old stack does not always give it")
    if new is None:
        return Output(name, "changed", note="it is missing")
    if not old.dtype:
        same = "the same" if new.digest == old.digest else "different"
        return Output(
            name, "not-compared", note=f"no numbers can be read in it; its bytes are {same}"
        )
    if (new.shape, new.dtype, new.digest) == (old.shape, old.dtype, old.digest):
        return Output(name, "identical", 0.0)
    if new.array is None:
        return Output(name, "changed", note="its numbers can no longer be read")
    if new.shape != old.shape:
        note = f"its shape was {list(old.shape)}, and is {list(new.shape)}"
        return Output(name, "too-sensitive" if erratic else "changed", note=note)
    if old.array is None:
        return Output(name, "too-sensitive", note="it differs, and the store lacks the old values")
    errors, scale = _errors(old.array, new.array), _scale(old.array)
    if not errors.any():
        return Output(name, "identical", 0.0)
    found = Output(
        name,
        "within-rounding",
        _bounded(errors.max() / scale),
        spread.largest if spread else None,
        differences=_along(errors / scale),
        spreads=spread.along if spread else [],
    )
    if rule.is_given:
        return _by_given(found, old.array, new.array, errors, spread, rule)
    return _by_spread(found, old, new, errors, spread, rule)


def _by_given(
    found: Output, old: Array, new: Array, errors: Array, spread: Spread | None, rule: Rule
) -> Output:
    allowed = (rule.atol or 0) + (rule.rtol or 0) * _sizes(old)
    if not (wrong := errors > allowed).any():
        return replace(found, note="within rtol and atol")
    if spread and not spread.repeatable and spread.largest * _scale(old) > allowed.max():
        return replace(found, verdict="too-sensitive", note=_UNREPEATABLE)
    return replace(found, verdict="changed", note=_example(old, new, errors, wrong))


_UNREPEATABLE = "it differs between the old stack's own runs"


def _by_spread(
    found: Output, old: Values, new: Values, errors: Array, spread: Spread | None, rule: Rule
) -> Output:
    assert old.array is not None and new.array is not None and found.difference is not None
    moved, floor = spread.largest if spread else 0.0, _floor(old, rule)
    scale = _scale(old.array)
    sensitive = moved > max(SENSITIVE, floor) or (moved > 0 and not floor)
    allowed = SPREADS * moved * (WIDE_MARGIN if sensitive else 1) + floor
    unrounded = np.maximum(errors - _last_digits(old, new), 0)
    wrong = unrounded > allowed * scale
    if floor:
        wrong |= unrounded > WIDE_MARGIN * _allowed_by_size(old.array, spread, floor)
    if moved >= UNBOUNDED:
        wrong[:] = False
    elif spread and not spread.repeatable:
        wrong = np.isinf(errors)
    if wrong.any() and spread is None:
        return replace(found, verdict="too-sensitive", note="its spread could not be measured")
    if wrong.any():
        return replace(found, verdict="changed", note=_example(old.array, new.array, errors, wrong))
    if spread and not spread.repeatable:
        return replace(found, verdict="too-sensitive", note=_UNREPEATABLE)
    if sensitive and found.difference > floor:
        return replace(found, verdict="too-sensitive", note="one ulp moves it too far")
    if found.difference > max(allowed, SPREADS * SENSITIVE):
        return replace(found, verdict="too-sensitive", note="it is written with too few digits")
    return found


@dataclass(frozen=True)
class JudgedResults:
    wrong: dict[int, Output]
    """By their places, the furthest off first."""
    settled: bool
    """False if most of those that differ are too sensitive to judge."""
    identical: bool


def judge_results(
    old: Sequence[Values], new: Sequence[Values], spreads: Sequence[Spread]
) -> JudgedResults:
    """The results of one call of a program. There is nothing to fall back on for a sensitive one,
    so it gets no wider margin."""
    wrong, vague, differing = {}, 0, 0
    for place, (before, after) in enumerate(zip(old, new, strict=False)):
        found = judge(
            f"result {place + 1}", before, after, spreads[place] if spreads else None, Rule()
        )
        differing += found.verdict != "identical"
        sensitive = found.verdict == "too-sensitive"
        if sensitive and (found.spread is None or found.spread > MAX_PROGRAM_SPREAD):
            vague += 1
        elif found.verdict == "changed" or (
            sensitive and (found.difference or 0) > SPREADS * (found.spread or 0)
        ):
            wrong[place] = found
    ranked = sorted(wrong.items(), key=lambda item: -(item[1].difference or UNBOUNDED))
    return JudgedResults(dict(ranked), 2 * vague <= differing, not differing)


def spread_between(old: Values, other: Values | None) -> Spread:
    """How far an output has moved in another run of the same stack."""
    if other is None or other.shape != old.shape or (other.array is None) != (old.array is None):
        return Spread(UNBOUNDED)
    if old.array is None or other.array is None or other.digest == old.digest:
        return Spread()
    errors, scale = _errors(old.array, other.array), _scale(old.array)
    powers = _powers(_sizes(old.array))
    by_size = {int(p): _bounded(errors[powers == p].max()) for p in np.unique(powers[errors > 0])}
    return Spread(_bounded(errors.max(initial=0) / scale), by_size, _along(errors / scale))


def widest(one: Spread, other: Spread) -> Spread:
    powers = sorted({*one.by_size, *other.by_size})
    both = one.along and other.along
    return Spread(
        max(one.largest, other.largest),
        {p: max(one.by_size.get(p, 0), other.by_size.get(p, 0)) for p in powers},
        list(map(max, one.along, other.along)) if both else one.along or other.along,
        one.repeatable and other.repeatable,
        one.renamed or other.renamed,
    )


def _floor(old: Values, rule: Rule) -> float:
    """The relative difference that is rounding, whatever the spread. Whole numbers have none."""
    assert old.array is not None
    try:
        ulp = float(ml_dtypes.finfo(old.array.dtype).eps)  # type: ignore[no-untyped-call]
    except ValueError:
        return 0.0
    single = float(np.finfo(np.float32).eps)
    if ulp > single:
        return NARROW_FLOOR_ULPS * ulp
    return FLOOR_ULPS * (single if rule.single_precision else ulp)


def _allowed_by_size(old: Array, spread: Spread | None, floor: float) -> Array:
    """The error allowed in each element, from the spread of those of about its size or smaller.

    This finds a fault in small elements beside large ones. A small difference of large terms moves
    as far as they do, and so gets their tolerance. A zero has no size, and is left to the largest.
    """
    sizes = _sizes(old)
    powers, moved = _powers(sizes), np.zeros(sizes.shape)
    if spread:
        for power, furthest in spread.by_size.items():
            moved = np.where(powers >= power - 1, np.maximum(moved, furthest), moved)
    flushed = float(np.finfo(np.float32 if floor > 1e-10 else np.float64).tiny)
    return np.where(sizes > 0, SPREADS * moved + floor * sizes + flushed, np.inf)


def _widened(array: Array) -> Array:
    return array.ravel().astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _errors(old: Array, new: Array) -> Array:
    """Each element's distance. It is infinite where only one side is finite."""
    before, after = _widened(old), _widened(new)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(after - before), nan=np.inf, posinf=np.inf)
    errors[(after == before) | (np.isnan(after) & np.isnan(before))] = 0
    if old.dtype.kind in "iu" and new.dtype == old.dtype:  # past 53 bits, floats hide a difference
        errors = np.maximum(errors, old.ravel() != new.ravel())
    return np.asarray(errors)


def _sizes(array: Array) -> Array:
    return np.asarray(np.nan_to_num(np.abs(_widened(array)), nan=0, posinf=0))


def _scale(array: Array) -> float:
    return float(_sizes(array).max(initial=0)) or 1.0


def _powers(sizes: Array) -> Array:
    return np.asarray(np.floor(np.log10(np.maximum(sizes, 1e-320))), np.int16)


def _last_digits(old: Values, new: Values) -> Array:
    """Two values may print one last digit apart, however close they are."""
    return np.asarray(np.minimum(old.last_digit, new.last_digit) * 1.001)


def _bounded(value: float) -> float:
    return float(f"{min(value, UNBOUNDED):.3g}")


def _along(errors: Array) -> list[float]:
    stretches = np.array_split(errors, min(STRETCHES, errors.size)) if errors.size else []
    return [_bounded(stretch.max()) for stretch in stretches]


def _example(old: Array, new: Array, errors: Array, wrong: Array) -> str:
    place = int(np.where(wrong, errors, -1).argmax())
    was, now = (_widened(array)[place].item() for array in (old, new))
    digits = 7 if f"{was:.7g}" != f"{now:.7g}" else 17
    values = f"was {was:.{digits}g}, and is {now:.{digits}g}"
    if math.prod(old.shape) == 1:
        return f"it {values}"
    index = [int(n) for n in np.unravel_index(place, old.shape)]
    return f"{int(wrong.sum()):,} of {wrong.size:,} elements; {index} {values}"

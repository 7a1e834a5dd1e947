"""Numbers as people read them."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds >= 3600:
        return f"{seconds // 3600:.0f} h {seconds % 3600 // 60:.0f} min"
    if seconds >= 100:
        return f"{seconds // 60:.0f} min {int(seconds % 60)} s"
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def amount(value: float | None, unit: str) -> str:
    """Such as `1.23M halos/s`."""
    if value is None:
        return "-"
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= 0.9995 * scale:
            return f"{value / scale:.3g}{prefix} {unit}"
    return f"{value:.3g} {unit}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:#.3g}x"


def interval(low: float | None, high: float | None) -> str:
    """Such as `+2.0% to +8.0%`, from two ratios. A bound that says nothing is left out."""
    if not (low and high):
        return "-"
    if high / low < 10:
        return f"{change(low)} to {change(high)}"
    if low >= 1:
        return f"{change(low)} or more"
    return f"{change(high)} or less" if high < 2 else "too wide to tell"


def change(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return times(ratio) if ratio >= 10 else f"{ratio - 1:+.1%}"

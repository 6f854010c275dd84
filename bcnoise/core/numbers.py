"""These functions write numbers as a sentence or a table shows them."""

import math

from bcnoise.core.records import Interval

MISSING = "–"


def number(value: float | None) -> str:
    """Show three significant figures, or all of those before the point."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    form = ",.0f" if 99.95 <= abs(value) < 1e9 else "#.3g"
    return _with_minus_signs(format(value, form))


def score(value: float | None) -> str:
    """Show three decimal places, with no sign before a zero."""
    return MISSING if value is None else _with_minus_signs(f"{value:z.3f}")


def interval(estimate: Interval | None) -> str:
    """Show the mean and its limits, to the second figure of the interval's width."""
    if estimate is None:
        return MISSING
    mean = estimate.mean
    low, high = estimate.limits
    if low == high:
        return number(mean)
    places = max(1 - math.floor(math.log10((high - low) / 2)), 0)
    form = f"z,.{places}f" if places <= 5 else ".3g"
    return _with_minus_signs(f"{mean:{form}} [{low:{form}}, {high:{form}}]")


def percent(share: float | None) -> str:
    """Show a share as a percentage. It is rounded down, so that a guarantee stays one."""
    return MISSING if share is None else f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def rounded_up(value: float | None) -> str:
    """Show an upper bound, which rounding must not lower."""
    if value is None:
        return MISSING
    unit = _last_place(value)
    return number(math.ceil(value / unit) * unit)


def rounded_down(value: float | None) -> str:
    """Show a lower bound, which rounding must not raise."""
    if value is None:
        return MISSING
    unit = _last_place(value)
    return number(math.floor(value / unit + 1e-9) * unit)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _last_place(value: float) -> float:
    """Return what the last figure that `number` shows of this value is worth."""
    if value == 0:
        return 1
    first_place = math.floor(math.log10(abs(value)))
    return min(10.0 ** (first_place - 2), 1)


def _with_minus_signs(text: str) -> str:
    return text.replace("-", "−").replace("e−", "e-")

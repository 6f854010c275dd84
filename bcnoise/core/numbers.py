"""Numbers as a sentence or a table shows them."""

import math

from bcnoise.core.records import Interval

MISSING = "–"


def number(value: float | None) -> str:
    """Three significant figures, or all of those before the point."""
    if value is None:
        return MISSING
    return _signed(f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}" if value else "0")


def score(value: float | None) -> str:
    return MISSING if value is None else _signed(f"{value:z.3f}")


def interval(estimate: Interval | None) -> str:
    """The mean and its limits, to the second figure of the interval's width."""
    if estimate is None:
        return MISSING
    mean = estimate.mean
    (low, high) = estimate.limits
    if low == high:
        return number(mean)
    places = max(1 - math.floor(math.log10((high - low) / 2)), 0)
    form = f"z,.{places}f" if places <= 5 else ".3g"
    return _signed(f"{mean:{form}} [{low:{form}}, {high:{form}}]")


def percent(share: float | None) -> str:
    """Rounded down, so that a guarantee stays one."""
    return MISSING if share is None else f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def rounded_up(value: float | None) -> str:
    """For an upper bound, which rounding must not lower."""
    if value is None:
        return MISSING
    unit = min(10.0 ** (math.floor(math.log10(abs(value))) - 2), 1) if value else 1
    return number(math.ceil(value / unit) * unit)


def rounded_down(value: float | None) -> str:
    """For a lower bound, which rounding must not raise."""
    if value is None:
        return MISSING
    unit = min(10.0 ** (math.floor(math.log10(abs(value))) - 2), 1) if value else 1
    return number(math.floor(value / unit + 1e-9) * unit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _signed(text: str) -> str:
    return text.replace("-", "−").replace("e−", "e-")

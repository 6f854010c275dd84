"""How numbers are printed."""

from bcnoise.core.numbers import interval, percent, rounded_up
from bcnoise.core.records import Interval


def test_numbers_are_rounded_so_that_guarantees_hold():
    assert [percent(0.9699), percent(0.29), rounded_up(12.31), rounded_up(-1234.9)] == [
        "96.9%",
        "29%",
        "12.4",
        "−1,234",
    ]
    assert interval(Interval(mean=-0.0312, low=-0.2561, high=0.1949)) == "−0.03 [−0.26, 0.19]"

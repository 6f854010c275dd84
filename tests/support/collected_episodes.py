"""Collecting episodes, and comparing them."""

from numpy.testing import assert_array_equal

import bcnoise

FIELDS = ("observations", "labels", "executed", "noise", "rewards", "final_observation", "terminated", "seed")


def collected(**flags):
    return bcnoise.load_dataset(bcnoise.collect(**{"workers": 1} | flags)["path"])


def assert_same_episodes(first, second):
    for a, b in zip(first, second, strict=True):
        for name in FIELDS:
            assert_array_equal(getattr(a, name), getattr(b, name))

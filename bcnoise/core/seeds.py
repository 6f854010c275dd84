"""Every random stream is a function of (seed, purpose, index) alone."""

from typing import Literal

import numpy as np

Purpose = Literal[
    "training",
    "validation",
    "monitoring",
    "evaluation",
    "collection",
    "reevaluation",
    "comparison",
    "gate",
    "joint gate",
    "confirmation",
    "screening",
    "target",
]
Use = Literal[
    "weights",
    "batches",
    "split",
    "nudges",
    "replicates",
    "dropout",
    "sensors",
    "sampling",
    "controller",
    "queries",
    "slots",
]

# Stored results depend on these numbers: add to them, never renumber.
_STREAMS: dict[Purpose | Use, int] = {
    "training": 0,
    "validation": 1,
    "monitoring": 2,
    "evaluation": 3,
    "collection": 4,
    "weights": 5,
    "batches": 6,
    "split": 7,
    "nudges": 8,
    "replicates": 9,
    "dropout": 10,
    "sensors": 11,
    "sampling": 12,
    "controller": 13,
    "queries": 14,
    "reevaluation": 15,
    "comparison": 16,
    "gate": 17,
    "joint gate": 18,
    "confirmation": 19,
    "slots": 20,
    "screening": 21,
    "target": 22,
}


def generator(seed: int, stream: Purpose | Use, index: int = 0) -> np.random.Generator:
    """Return the random generator of a stream. For a purpose, it draws the noise of the episode `index`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS[stream], index, 0)))


def derive_seed(seed: int, stream: Purpose | Use, index: int) -> int:
    """Return a seed below 2**31, as EnvPool requires. For a purpose, it resets the episode `index`."""
    state = np.random.SeedSequence(seed, spawn_key=(_STREAMS[stream], index, 1)).generate_state(1)
    return int(state[0]) >> 1

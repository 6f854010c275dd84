"""Every random stream, as a function of (seed, purpose, index) alone."""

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
]
Use = Literal[
    "weights", "batches", "split", "nudges", "replicates", "dropout", "sensors", "sampling", "controller", "queries"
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
}


def generator(seed: int, stream: Purpose | Use, index: int = 0) -> np.random.Generator:
    """For a purpose, the source of one episode's noise."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS[stream], index, 0)))


def derive_seed(seed: int, stream: Purpose | Use, index: int) -> int:
    """For a purpose, one episode's environment seed. It is below 2**31, which EnvPool requires."""
    state = np.random.SeedSequence(seed, spawn_key=(_STREAMS[stream], index, 1)).generate_state(1)
    return int(state[0]) >> 1

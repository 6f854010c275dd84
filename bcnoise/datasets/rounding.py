"""Some observation columns vary only by rounding error, as a sine of π does, and are taken for constants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array

# Errors that a few operations leave, beside numbers of size 1.
_OF_FLOAT64 = 1e-13
_OF_FLOAT32 = 3e-7
_FEW_VALUES = 16
_SAMPLED_EPISODES = 200
_SAMPLED_STEPS = 20_000


@dataclass(frozen=True)
class Rounding:
    """This says which columns are taken for constants, with a warning for each that was in doubt."""

    constant: Array  # for each column
    warnings: list[str]


def could_be_rounding(means: Array, spreads: Array) -> Array:
    """Say of each column whether its spread is as small as float32's rounding error."""
    return np.asarray(spreads <= _OF_FLOAT32 * np.maximum(np.abs(means), 1))


def rounding_in(episodes: Sequence[Episode], positions: Sequence[int]) -> Rounding:
    """Find the constant columns in a sample of the episodes at these positions.

    A variation the size of float32's rounding may be a measurement in small units, if the actions follow it.
    """
    episode_stride = len(positions) // _SAMPLED_EPISODES + 1
    sample = [episodes[at] for at in positions[::episode_stride]]
    stride = sum(map(len, sample)) // _SAMPLED_STEPS + 1
    table = np.concatenate([episode.observations[::stride] for episode in sample]).astype(float)
    labels = np.concatenate([episode.labels[::stride] for episode in sample]).astype(float)
    means = table.mean(axis=0)
    spreads = (table - table[0]).std(axis=0)
    # Where every column is tiny, so are the units.
    size = np.maximum(np.abs(means), min(np.abs(table).max(initial=0), 1))
    constant = spreads <= _OF_FLOAT64 * size
    warnings = []
    for column in np.flatnonzero(~constant & (spreads <= _OF_FLOAT32 * size)):
        values = table[:, column] - means[column]
        if abs(means[column]) > 1 and len(np.unique(values)) > _FEW_VALUES:
            continue  # a precise measurement far from zero
        constant[column] = not _related(values, labels)
        verdict = (
            "The actions do not follow it, so it is taken for a constant. If it is a measurement, give it in larger "
            "numbers."
            if constant[column]
            else "The actions follow it, so it is taken for a measurement. If it is rounding error, leave it out."
        )
        warnings.append(f"Observation {column} varies by only {spreads[column]:.1g}, as rounding error does. {verdict}")
    return Rounding(constant, warnings)


def _related(values: Array, labels: Array) -> bool:
    """Say whether an action is correlated with the values, or with their size, far beyond chance."""
    centred = labels - labels.mean(axis=0)
    for feature in (values, np.abs(values) - np.abs(values).mean()):
        chance = np.linalg.norm(feature) * np.linalg.norm(centred, axis=0) / np.sqrt(len(values))
        if (np.abs(feature @ centred) > 5 * chance).any():
            return True
    return False

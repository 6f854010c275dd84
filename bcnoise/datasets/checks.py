"""These checks find episodes that may not mean what the user thinks, or that contradict what the user declared."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bcnoise.config.folders import changed_expert
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.policy import replay
from bcnoise.core.spaces import Array, Spaces
from bcnoise.experts.loading import Expert

_ROUNDING = 1e-4  # of a bound, by which a printed action may pass it


def warn_of_actions_outside(episodes: Iterable[Episode], spaces: Spaces) -> None:
    """Warn of labels outside the action box, which may be in other units."""
    low_size = np.where(np.isfinite(spaces.low), np.abs(spaces.low), 0).astype(float)
    high_size = np.where(np.isfinite(spaces.high), np.abs(spaces.high), 0)
    slack = np.maximum(_ROUNDING * low_size, _ROUNDING * high_size) + 1e-6
    outside = 0
    steps = 0
    lowest = np.inf
    highest = -np.inf
    for episode in episodes:
        excess = np.abs(episode.labels - spaces.clip(episode.labels))
        outside += int((excess > slack).any(axis=1).sum())
        steps += len(episode)
        lowest = min(lowest, episode.labels.min())
        highest = max(highest, episode.labels.max())
    if outside and np.isfinite([spaces.low, spaces.high]).any():
        warn(
            f"{100 * outside / steps:.3g}% of the actions lie outside the action box [{spaces.low.min():g}, "
            f"{spaces.high.max():g}]: they range from {lowest:g} to {highest:g}. Training clips them to the box. "
            "If they are in other units, convert them and import them again."
        )


def warn_of_long_episodes(lengths: Iterable[int], time_limit: int | None) -> None:
    """Warn of episodes that exceed the time limit, which may be several that were joined."""
    too_long = [length for length in lengths if time_limit and length > time_limit]
    if too_long:
        warn(
            f"An episode of {max(too_long):,} steps exceeds the time limit of {time_limit:,} ({len(too_long):,} in "
            "all do), so several may have been joined, and their returns added. Mark their ends with timeouts or an "
            "episode column, or give the recordings' own --max-episode-steps."
        )


def warn_of_few_starts(env_id: str | None, starts: Iterable[str], courses: Iterable[str]) -> None:
    """Warn of episodes that share their starts, from each one's digests.

    Give episodes without noise where there are any: only those can be identical.
    """
    starts = list(starts)
    name = env_id or "the recordings"
    distinct_starts = len(set(starts))
    if distinct_starts == len(starts):
        return
    distinct = len(set(courses))
    if distinct_starts == 1:
        text = f"Every episode of {name} has the same start, so the results are about that one start."
        if distinct == 1:
            text += " Without noise the episodes are identical: they count as one, which has no interval."
        warn(text)
    elif distinct_starts <= len(starts) / 2:
        warn(
            f"The {len(starts):,} episodes of {name} have only {distinct_starts:,} distinct starts, so the results "
            "are about those few."
        )


def check_draws(episodes: Iterable[Episode], noise: Noise) -> None:
    """A certificate rests on the declared law, so draws that plainly contradict it are refused."""
    draws = [episode.noise for episode in episodes if episode.noise is not None]
    if not draws:
        return
    unscaled = np.concatenate(draws) / np.array(noise.scale or 1.0)
    if fault := unlike_gaussian(unscaled, noise.sigma):
        raise InputError(
            f"--sigma {noise.sigma:g} declares independent Gaussian noise, and the recorded noise draws have {fault}."
        )


def unlike_gaussian(draws: Array, sigma: float) -> str | None:
    """Say what plainly tells rows of draws, in order of time, from independent N(0, σ²) ones, if anything does."""
    deviations = np.sqrt(np.mean(np.square(draws, dtype=float), axis=0))
    spreads = "σ = " + ", ".join(f"{deviation:.3g}" for deviation in deviations)
    if sigma == 0:
        return spreads if draws.any() else None
    z = draws.astype(float) / sigma
    # Under that law each has a mean of 0 and a variance of 1.
    products = {
        spreads: (z**2 - 1) / math.sqrt(2),
        "a mean other than 0": z,
        "a correlation in time": z[1:] * z[:-1],
        "a correlation between actions": z[:, 1:] * z[:, :-1],
        "the tails of another law": (z**4 - 6 * z**2 + 3) / math.sqrt(24),
    }
    for fault, values in products.items():
        if len(values) and (np.abs(values.mean(axis=0)) > 0.015 + 6 / math.sqrt(len(values))).any():
            return fault
    return None


def check_labelled_by(expert: Expert, episodes: Sequence[Episode], work: Path) -> None:
    """Refuse to go on with a controller that no longer gives the first stored episode's labels.

    Its fingerprint does not cover all that it may import or read.
    """
    if not (episodes and expert.can_be_asked_again):
        return
    first = episodes[0]
    tolerance = _ROUNDING * np.abs(first.labels).max()
    if np.abs(replay(expert.policy, first) - first.labels).max() > tolerance:
        raise changed_expert(work)

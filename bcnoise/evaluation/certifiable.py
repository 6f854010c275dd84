"""Stored episodes can carry a certificate only if they are new, independent and true to their noise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.spaces import Array
from bcnoise.datasets import copies

_REMEDY = "Collect new ones with `bcnoise collect --sigma ...`."
_OTHER_SEED = "Collect new ones, with another --seed."
_SLACK = 0.03  # of σ, for the rounding of a file
_PILE = 8  # values at an extreme, where Gaussian draws leave one or two


@dataclass(frozen=True)
class TrainedOn:
    """The digests and sketches of the episodes that were trained on serve to know them again."""

    digests: Collection[str]
    sketches: Array | None


def is_among(episode: Episode, digests: Collection[str]) -> bool:
    return episode.identity in digests or episode.content_digest in digests


def certifiable_noise(source: object, episodes: Sequence[Episode], trained_on: TrainedOn) -> Noise:
    """Return the one law under which the expert made these episodes, or refuse them if they cannot certify.

    The imitator must have seen none of them.
    """

    def refuse(count: int, fault: str, remedy: str = _REMEDY) -> None:
        if count:
            raise InputError(f"Cannot certify from {source}: {count} of {len(episodes)} episodes {fault}. {remedy}")

    if len(episodes) < 2:
        raise InputError(f"Cannot certify from {source}: it has fewer than two episodes.")
    seen = "are ones that the run trained on, and a certificate needs held-out episodes"
    refuse(sum(is_among(episode, trained_on.digests) for episode in episodes), seen, _OTHER_SEED)
    refuse(sum(e.actor not in ("expert", None) for e in episodes), "have another actor than the expert")
    laws = list(dict.fromkeys(e.noise_law for e in episodes))
    if len(laws) > 1:
        named = "; ".join(str("unknown" if law is None else law) for law in laws[:4])
        raise InputError(f"Cannot certify from {source}: it mixes noise laws ({named}). {_REMEDY}")
    refuse(sum(e.noise is None or not e.noise_law for e in episodes), "have no noise draws")
    refuse(sum(e.rewards is None for e in episodes), "have no rewards", "Import them with their rewards.")
    refuse(len(episodes) - len({e.identity for e in episodes}), "repeat another, so they are not independent")
    noise = laws[0]
    assert noise is not None
    sigma = noise.deviations(episodes[0].labels.shape[1])
    if trained_on.sketches is not None:
        refuse(
            copies.count_copies(episodes, sigma, trained_on.sketches),
            f"{seen}. They differ by little more than rounding",
            _OTHER_SEED,
        )
    refuse(
        _count_contradictions(episodes, sigma),
        "have executed actions that are not their labels plus their noise draws, clipped",
        "Check the sign of the noise columns, that each draw is in the row of its action, and that the "
        f"numbers are saved to within {_SLACK * sigma.min() / 3:.1g}.",
    )
    if any(episode.index is None for episode in episodes):  # bcnoise's own draws are whole and fresh
        refuse(
            copies.count_repeated_draws(episodes, sigma),
            "repeat the noise draws of another, so they are not independent",
            "Seed the noise once, not for each episode.",
        )
        refuse(
            _count_cut(episodes, sigma),
            "have noise draws that were cut off, as by an actuator's stop",
            "Record each draw as it was made, before any clipping, and not as the executed action less the label.",
        )
    return noise


def _count_contradictions(episodes: Sequence[Episode], sigma: Array) -> int:
    """Count the episodes whose executed actions are not their labels plus their draws, clipped.

    An actuator may have stops that no space declares, so the extremes of the executed actions stand for them.
    """
    known = [(e.labels.astype(float) + e.noise, e.executed) for e in episodes if e.executed is not None]
    if not known:
        return 0
    low = np.min([executed.min(axis=0) for _, executed in known], axis=0)
    high = np.max([executed.max(axis=0) for _, executed in known], axis=0)
    return sum(
        not np.allclose(np.clip(commanded, low, high), executed, rtol=1e-6, atol=_SLACK * sigma + 1e-6)
        for commanded, executed in known
    )


def _count_cut(episodes: Sequence[Episode], sigma: Array) -> int:
    """Count the episodes with noise draws that were cut off.

    Whole draws thin out towards their extremes. Cut ones, or the actions that they command, pile up there.
    """
    slack = _SLACK * np.tile(sigma, 2)
    draws = np.concatenate([np.asarray(episode.noise, float) for episode in episodes])
    table = np.hstack([draws, draws + np.concatenate([episode.labels for episode in episodes])])
    cut = np.zeros(len(table), bool)
    for side in (table, -table):
        depth = side.max(axis=0) - side
        at_the_extreme = depth <= slack
        # Coarse rounding makes ties too, but then the values just inside are at least as many.
        just_inside = (depth <= 10 * slack).sum(axis=0) - at_the_extreme.sum(axis=0)
        piled = at_the_extreme.sum(axis=0) >= np.maximum(_PILE, just_inside / 2)
        cut |= at_the_extreme[:, piled].any(axis=1)
    owners = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
    return len(np.unique(owners[cut]))

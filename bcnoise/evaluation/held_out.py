"""Whether stored episodes can carry a certificate."""

from collections.abc import Collection, Sequence

import numpy as np

from bcnoise.datasets.episode import Episode
from bcnoise.errors import InputError
from bcnoise.noise import Noise
from bcnoise.spaces import Spaces

_REMEDY = "Collect new ones with `bcnoise collect --sigma ...`."


def certifiable_noise(
    source: object, episodes: Sequence[Episode], spaces: Spaces, trained_on: Collection[str]
) -> Noise:
    """The one law under which the expert made these episodes, none of which the imitator has seen."""

    def refuse(count: int, fault: str, remedy: str = _REMEDY) -> None:
        if count:
            raise InputError(f"Cannot certify from {source}: {count} of {len(episodes)} episodes {fault}. {remedy}")

    if len(episodes) < 2:
        raise InputError(f"Cannot certify from {source}: it has fewer than two episodes.")
    refuse(
        sum(e.identity in trained_on or e.content_digest in trained_on for e in episodes),
        "are ones that the run trained on, and a certificate needs held-out episodes",
        "Collect new ones, with another --seed.",
    )
    refuse(sum(e.actor not in ("expert", None) for e in episodes), "have another actor than the expert")
    laws = list(dict.fromkeys(e.noise_law for e in episodes))
    if len(laws) > 1:
        named = "; ".join(str("unknown" if law is None else law) for law in laws[:4])
        raise InputError(f"Cannot certify from {source}: it mixes noise laws ({named}). {_REMEDY}")
    refuse(sum(e.noise is None or not e.noise_law for e in episodes), "have no noise draws")
    refuse(sum(e.rewards is None for e in episodes), "have no rewards", "Import them with their rewards.")
    refuse(len(episodes) - len({e.identity for e in episodes}), "repeat another, so they are not independent")
    refuse(
        sum(not _draws_explain_actions(e, spaces) for e in episodes),
        "have executed actions that are not their labels plus their noise draws, clipped",
        "Check the recording, and the imitator's action box.",
    )
    assert laws[0] is not None
    return laws[0]


def _draws_explain_actions(episode: Episode, spaces: Spaces) -> bool:
    if episode.executed is None or episode.noise is None or not spaces.bounded:
        return True
    slack = 0.01 * float(np.abs(episode.noise).max()) + 1e-6
    return bool(np.allclose(spaces.clip(episode.labels + episode.noise), episode.executed, atol=slack))

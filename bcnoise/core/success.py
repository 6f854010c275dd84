"""When an episode counts as a success."""

from dataclasses import replace
from typing import Literal

from bcnoise.core.episodes import Episode

When = Literal["last", "any", "survival"]


def judged(episode: Episode, when: When, time_limit: int | None) -> Episode:
    """The episode with its `success` by the rule `when`. It comes with the flag of its last step there."""
    if when == "survival":
        return replace(episode, success=not episode.terminated and len(episode) >= (time_limit or 0))
    return replace(episode, success=episode.ever_flagged) if when == "any" else episode

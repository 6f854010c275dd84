"""One of three rules says when an episode counts as a success."""

from dataclasses import replace
from typing import Literal

from bcnoise.core.episodes import Episode

When = Literal["last", "any", "survival"]


def judged(episode: Episode, when: When, time_limit: int | None) -> Episode:
    """Return the episode with its `success` set by the rule `when`. Until then that holds its last step's flag."""
    if when == "survival":
        return replace(episode, success=not episode.terminated and len(episode) >= (time_limit or 0))
    if when == "any":
        return replace(episode, success=episode.ever_flagged)
    return episode

"""Replays in which one action is nudged show how fast the dynamics let an error grow."""

from collections.abc import Sequence

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.seeds import generator
from bcnoise.sim.actors import Replay
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import gather
from bcnoise.sim.workers import Workers

_MOST_REPLAYS = 100
_REPLAYED_STEPS = 250
_NUDGE = 0.02  # of the range of the executed actions


def nudged_replays(source: Rollout, episodes: Sequence[Episode], workers: Workers) -> list[Episode]:
    """Replay each of the first of `source`'s episodes, with one of its actions nudged."""
    rng = generator(source.seed, "nudges")
    env = source.env.without_camera().limited_to(min(_REPLAYED_STEPS, max(map(len, episodes))))
    assert env.cut_after is not None
    originals = episodes[:_MOST_REPLAYS]
    recorded = [e.executed[: env.cut_after] for e in originals if e.executed is not None]
    reach = np.ptp(np.concatenate(recorded), axis=0)
    actions = Replay.of(originals, env.cut_after).actions
    for row, original in enumerate(recorded):
        time = int(len(original) * rng.random() ** 2)  # early ones leave more steps to follow
        nudge = _NUDGE * np.where(reach > 0, reach, 1) * rng.standard_normal(len(reach))
        if np.array_equal(env.spaces.clip(original[time] + nudge), original[time]):
            nudge = -nudge
        actions[time, row] = env.spaces.clip(original[time] + nudge)

    size = env.block_size
    indices = [episode.index or 0 for episode in originals]
    rollouts = [
        Rollout(env, Replay(actions[:, n : n + size]), source.seed, source.purpose, indices[n : n + size])
        for n in range(0, len(originals), size)
    ]
    return [episode for block in gather(rollouts, workers, "Estimating α") for episode in block]

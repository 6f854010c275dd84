"""Sampled Lipschitz constants. They are lower bounds, so the α that they give is a ceiling."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bcnoise.datasets.episode import Episode
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.rollout.actors import Replay
from bcnoise.rollout.engines import BLOCK_SIZES
from bcnoise.rollout.loop import Rollout, one_blas_thread
from bcnoise.rollout.parallel import gather
from bcnoise.seeds import generator
from bcnoise.spaces import Array, Spaces

_REPLAYED_STEPS = 250
_NUDGE = 0.02  # of the range of the executed actions
_NEARBY = 0.05  # of the extent of the visited states
_JACOBIAN_STATES = 2000


def dynamics_constant(source: Rollout, episodes: Sequence[Episode], replays: int, workers: Workers) -> float | None:
    """L_p, from replays of `source`'s episodes in which one action is nudged.

    None if the environment does not repeat an episode from its seed.
    """
    rng = generator(source.seed, "nudges")
    env = source.env.limited_to(min(_REPLAYED_STEPS, max(map(len, episodes))))
    assert env.horizon is not None
    originals = [episodes[n % len(episodes)] for n in range(replays)]
    recorded = [e.executed[: env.horizon] for e in originals if e.executed is not None]
    reach = np.ptp(np.concatenate(recorded), axis=0)
    actions = np.stack([np.pad(a, ((0, env.horizon - len(a)), (0, 0)), "edge") for a in recorded], axis=1)
    for row, original in enumerate(recorded):
        time = int(len(original) * rng.random() ** 2)  # early ones leave more steps to follow
        nudge = _NUDGE * np.where(reach > 0, reach, 1) * rng.standard_normal(len(reach))
        if np.array_equal(env.spaces.clip(original[time] + nudge), original[time]):
            nudge = -nudge
        actions[time, row] = env.spaces.clip(original[time] + nudge)

    size, indices = BLOCK_SIZES[env.engine], [episode.index or 0 for episode in originals]
    rollouts = [
        Rollout(env, Replay(actions[:, n : n + size]), source.seed, source.purpose, indices[n : n + size])
        for n in range(0, replays, size)
    ]
    nudged = [episode for block in gather(rollouts, workers, "Estimating α") for episode in block]
    nearby = _NEARBY * float(np.linalg.norm(np.ptp(np.concatenate([e.observations for e in originals]), axis=0)))
    ratios = [_largest_growth(a, b, nearby) for a, b in zip(originals, nudged, strict=True)]
    return None if None in ratios else max(ratio or 0.0 for ratio in ratios)


def _largest_growth(original: Episode, nudged: Episode, nearby: float) -> float | None:
    """The largest |ds'| / (|ds| + |da|) while the states are `nearby`, less what rounding could add."""
    assert original.executed is not None and nudged.executed is not None
    steps = min(len(original), len(nudged))
    states, moved = (np.vstack([e.observations, np.asarray(e.final_observation)]) for e in (original, nudged))
    states, moved = states[: steps + 1], moved[: steps + 1]
    apart = np.linalg.norm(moved.astype(float) - states, axis=1)
    pushed = np.linalg.norm(nudged.executed[:steps].astype(float) - original.executed[:steps], axis=1)
    time = int(np.argmax(pushed > 0)) if pushed.any() else steps
    if apart[: time + 1].any():
        return None
    rounding = np.finfo(states.dtype).eps * np.linalg.norm(states.astype(float), axis=1)
    cause = apart[:-1] + pushed
    usable = (cause > 0) & (apart[:-1] <= nearby)
    growth = (apart[1:] - rounding[1:])[usable] / (cause + rounding[:-1])[usable]
    return float(growth.max(initial=0.0))


def policy_constant(policy: MLP, episodes: Sequence[Episode]) -> float:
    """L_π: the largest Jacobian norm on visited states, by central differences in float64."""
    visited = np.concatenate([episode.observations for episode in episodes])
    states = visited[:: len(visited) // _JACOBIAN_STATES + 1].astype(float)
    spaces = Spaces(policy.spaces.parts, policy.spaces.low.astype(float), policy.spaces.high.astype(float))
    precise = replace(policy, layers=[(w.astype(float), b.astype(float)) for w, b in policy.layers], spaces=spaces)

    def slope(step: Array) -> Array:
        return np.asarray((precise(states + step) - precise(states - step)) / (2 * step.sum()))

    with one_blas_thread():
        jacobians = np.stack([slope(step) for step in np.diag(1e-4 * policy.inputs.scale)], axis=2)
        return float(np.linalg.norm(jacobians, 2, axis=(1, 2)).max())

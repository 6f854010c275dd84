"""Sampled Lipschitz constants. They are lower bounds, so the α that they give is a ceiling."""

from collections.abc import Sequence

import numpy as np

from bcnoise.activations import ACTIVATIONS
from bcnoise.datasets.episode import Episode
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.progress import progress
from bcnoise.rollout.actors import Replay
from bcnoise.rollout.loop import Rollout, one_blas_thread
from bcnoise.rollout.parallel import gather
from bcnoise.seeds import generator
from bcnoise.spaces import Array

_REPLAYED_STEPS = 250
_NUDGE = 0.02  # of the range of the executed actions
_NEARBY = 0.05  # of the extent of the visited states
_JACOBIAN_STATES = 2000
_JACOBIAN_ENTRIES_AT_ONCE = 2_000_000


def dynamics_constant(source: Rollout, episodes: Sequence[Episode], replays: int, workers: Workers) -> float | None:
    """L_p, from replays of `source`'s episodes in which one action is nudged.

    None if the environment does not repeat an episode from its seed.
    """
    rng = generator(source.seed, "nudges")
    env = source.env.limited_to(min(_REPLAYED_STEPS, max(map(len, episodes))))
    assert env.cut_after is not None
    originals = [episodes[n % len(episodes)] for n in range(replays)]
    recorded = [e.executed[: env.cut_after] for e in originals if e.executed is not None]
    reach = np.ptp(np.concatenate(recorded), axis=0)
    actions = Replay.of(originals, env.cut_after).actions
    for row, original in enumerate(recorded):
        time = int(len(original) * rng.random() ** 2)  # early ones leave more steps to follow
        nudge = _NUDGE * np.where(reach > 0, reach, 1) * rng.standard_normal(len(reach))
        if np.array_equal(env.spaces.clip(original[time] + nudge), original[time]):
            nudge = -nudge
        actions[time, row] = env.spaces.clip(original[time] + nudge)

    size, indices = env.block_size, [episode.index or 0 for episode in originals]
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
    """L_π: the largest Jacobian norm on visited states."""
    visited = [state for episode in episodes for state in episode.observations]
    states = visited[:: len(visited) // _JACOBIAN_STATES + 1]
    widest = max(max(weights.shape) for weights, _ in policy.layers)
    size = max(_JACOBIAN_ENTRIES_AT_ONCE // (widest * policy.spaces.action_size), 1)
    largest = 0.0
    with one_blas_thread(), progress("Estimating α", len(states), "states", hidden=size >= len(states)) as advance:
        for start in range(0, len(states), size):
            jacobians = _jacobians(policy, np.array(states[start : start + size], float))
            squared_norms = np.linalg.eigvalsh(jacobians @ jacobians.transpose(0, 2, 1))[:, -1]
            largest = max(largest, float(squared_norms.max()))
            advance(len(jacobians))
    return float(np.sqrt(largest))


def _jacobians(policy: MLP, states: Array) -> Array:
    """Of shape (states, actions, observations). The chain rule runs from the actions, since they are few."""

    def within(values: Array, limit: float | None) -> tuple[Array, Array]:
        """The clipped values, and the slope of the clipping."""
        limit = limit or np.inf
        return np.clip(values, -limit, limit), np.abs(values) < limit

    activation, step = ACTIVATIONS[policy.activation], 1e-6
    x, passed = within(policy.inputs.apply(states), policy.input_limit)
    slopes = [passed / policy.inputs.scale]  # of what leads into each layer
    for weights, biases in policy.layers[:-1]:
        z = x @ weights + biases
        x = activation(z)
        slopes.append((activation(z + step) - activation(z - step)) / (2 * step))
    weights, biases = policy.layers[-1]
    x, last = within(x @ weights + biases, policy.output_limit)
    if policy.squash:
        x, last = np.tanh(x), last * (1 - np.tanh(x) ** 2)
    actions = policy.outputs.undo(x)
    last = last * policy.outputs.scale * ((policy.spaces.low < actions) & (actions < policy.spaces.high))

    jacobians = last[:, :, None] * np.eye(policy.spaces.action_size)
    for (weights, _), slope in zip(reversed(policy.layers), reversed(slopes), strict=True):
        rows = jacobians.reshape(-1, weights.shape[1]) @ weights.T
        jacobians = rows.reshape(len(states), -1, len(weights)) * slope[:, None, :]
    return np.asarray(jacobians)

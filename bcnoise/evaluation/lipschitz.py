"""Sampled Lipschitz constants are lower bounds, so the α that they give is a ceiling."""

from collections.abc import Sequence

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.policy import Policy, one_blas_thread
from bcnoise.core.progress import progress
from bcnoise.core.spaces import Array
from bcnoise.imitator.policy import Imitator

_NEARBY = 0.05  # of the extent of the visited states
_JACOBIAN_STATES = 2000
_JACOBIAN_ENTRIES_AT_ONCE = 2_000_000
_MOST_CALLS = 8000  # of a policy that can only be asked
_MOST_COLUMNS = 256
_STEP = 1e-3  # of a column's spread


def dynamics_constant(episodes: Sequence[Episode], nudged: Sequence[Episode]) -> float | None:
    """Estimate L_p from replays of the first `episodes`, or return None if a seed does not repeat its episode."""
    originals = episodes[: len(nudged)]
    nearby = _NEARBY * float(np.linalg.norm(np.ptp(np.concatenate([e.observations for e in originals]), axis=0)))
    ratios = [_largest_growth(a, b, nearby) for a, b in zip(originals, nudged, strict=True)]
    return None if None in ratios else max(ratio or 0.0 for ratio in ratios)


def _largest_growth(original: Episode, nudged: Episode, nearby: float) -> float | None:
    """Return the largest |ds'| / (|ds| + |da|) while the states are `nearby`, less what rounding could add."""
    assert original.executed is not None and nudged.executed is not None
    steps = min(len(original), len(nudged))
    states = _visited_states(original)[: steps + 1]
    moved = _visited_states(nudged)[: steps + 1]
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


def _visited_states(episode: Episode) -> Array:
    return np.vstack([episode.observations, np.asarray(episode.final_observation)])


def policy_constant(policy: Policy, episodes: Sequence[Episode]) -> float | None:
    """Estimate L_π as the largest Jacobian norm on visited states, if the action is a function of the vectors."""
    if not policy.memoryless or policy.spaces.images:
        return None
    visited = [state for episode in episodes for state in episode.observations]
    with one_blas_thread():
        try:
            if isinstance(policy, Imitator) and policy.plain_dense:
                return _exactly(policy, max(policy.plain_dense.widths), visited)
            return _by_differences(policy, visited)
        except InputError:  # a user's function need not take the states between those that occur
            return None


def _exactly(policy: Imitator, widest: int, visited: list[Array]) -> float:
    states = visited[:: len(visited) // _JACOBIAN_STATES + 1]
    size = max(_JACOBIAN_ENTRIES_AT_ONCE // (widest * policy.spaces.action_size), 1)
    largest = 0.0
    with progress("Estimating α", len(states), "states", hidden=size >= len(states)) as advance:
        for start in range(0, len(states), size):
            jacobians = policy.jacobians(np.array(states[start : start + size], float))
            squared_norms = np.linalg.eigvalsh(jacobians @ jacobians.transpose(0, 2, 1))[:, -1]
            largest = max(largest, float(squared_norms.max()))
            advance(len(jacobians))
    return float(np.sqrt(largest))


def _by_differences(policy: Policy, visited: list[Array]) -> float:
    """Estimate the norm by differences. Of wide observations only some columns move, which can only lower it."""
    width = len(visited[0])
    columns = np.arange(width)[:: width // _MOST_COLUMNS + 1]
    spreads = np.std([state[columns] for state in visited], axis=0, dtype=float)
    sizes = _STEP * np.where(spreads > 0, spreads, 1)
    steps = np.zeros((len(columns), width))
    steps[np.arange(len(columns)), columns] = sizes
    count = max(min(_MOST_CALLS, len(visited)) // (2 * len(columns)), 1)
    states = visited[:: len(visited) // count + 1]
    largest = 0.0
    with progress("Estimating α", len(states), "states") as advance:
        for state in states:
            jacobian = (policy(state + steps).astype(float) - policy(state - steps)) / (2 * sizes[:, None])
            largest = max(largest, float(np.linalg.norm(np.nan_to_num(jacobian), 2)))
            advance(1)
    return largest

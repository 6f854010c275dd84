"""An export's actions are held against the policy's, and the cause is named if they differ."""

from dataclasses import replace

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import RunError
from bcnoise.core.policy import Policy, replay
from bcnoise.core.spaces import Array
from bcnoise.export.checking import float64_columns
from bcnoise.imitator.policy import Imitator

_TOLERANCE = 1e-3  # of each action's spread


def actions_along(policy: Policy, episodes: list[Episode]) -> Array:
    return np.concatenate([replay(policy, episode) for episode in episodes])


class Comparison:
    """A comparison holds what the policy does along some episodes, and how far an export may stray from that."""

    def __init__(self, policy: Imitator, episodes: list[Episode]) -> None:
        self._policy = policy
        self._episodes = episodes
        self._expected = actions_along(policy, episodes)
        if not np.isfinite(self._expected).all():
            raise RunError(
                "The policy itself gives NaN or infinity for observations like those that it was trained on, so an "
                "export cannot be checked against it, and nothing was written."
            )
        # The first offset of a chunk may hardly vary, so the step that varies most stands for the action.
        self._spreads = np.abs(policy.outputs.scale).reshape(-1, policy.spaces.action_size).max(axis=0)
        # The policy's own actions are no finer than the last digit of their type.
        self._allowed = _TOLERANCE * self._spreads + np.spacing(np.abs(self._expected))
        for angle in policy.window.acted.angles:  # which is computed from numbers as large as a turn
            self._allowed[:, angle.column] += 2 * np.spacing(np.float32(angle.period))

    def check_float32_suffices(self) -> None:
        """Refuse a policy for which float32, which every export takes and gives, is too coarse.

        This needs no exported code, so it also holds with no compiler.
        """
        if float64_columns(self._policy).any():
            rounded = [replace(one, observations=one.observations.astype(np.float32)) for one in self._episodes]
            self.check(actions_along(self._policy, rounded), _coarse_observations(self._policy))
        self.check(
            self._expected.astype(np.float32),
            "An export gives float32 actions, which are too coarse for an action that lies so far from zero. "
            "Centre it in the environment or the data, and train again.",
        )

    def check_export(self, actions: Array, cause: str) -> float:
        """Return the largest difference. An action that is held to its limit adds up the rounding of each step."""
        smoothing = self._policy.window.smoothing
        steps = max(map(len, self._episodes)) if smoothing and smoothing.steps else 0
        return self.check(actions, cause, steps / 2 * np.spacing(np.abs(self._expected).astype(np.float32)))

    def check(self, actions: Array, cause: str, slack: Array | float = 0) -> float:
        """Return the largest difference, or refuse with `cause` if one is too large."""
        if not np.isfinite(actions).all():
            raise RunError(f"The exported actions hold NaN or infinity, so nothing was written. {cause}")
        differences = np.abs(self._policy.window.acted.difference(actions.astype(float), self._expected))
        beyond = np.where(differences > self._allowed + slack, differences, 0).max(axis=0)
        if beyond.any():
            action = int(np.argmax(beyond / self._allowed.max(axis=0)))
            raise RunError(
                f"The exported action {action} differs from the policy's by up to {beyond[action]:.3g}, which is more "
                f"than {_TOLERANCE:.1%} of its spread of {self._spreads[action]:.3g}, so nothing was written. {cause}"
            )
        return float(differences.max())


def farthest_from_zero(policy: Imitator, among: Array | bool = True) -> str:
    """Describe the observation whose mean is largest beside its spread, or beside that of its changes."""
    size = policy.spaces.observation_size
    means = policy.inputs.centre[:size]
    spreads = policy.inputs.scale.reshape(policy.window.history, -1)[:, :size]
    column = int(np.argmax(np.where(among, np.abs(means) / spreads.min(axis=0), -1)))
    text = f"observation {column} has the mean {means[column]:.6g} and the spread {spreads[0, column]:.3g}"
    return f"{text}, and changes by about {spreads[1, column]:.3g} in a step" if policy.window.shows_changes else text


def _coarse_observations(policy: Imitator) -> str:
    worst = farthest_from_zero(policy, float64_columns(policy))
    if policy.trained_range is None:
        return (
            f"An export takes float32 observations, and {worst}. The policy's file does not record whether that was "
            "float32 in training. If it was, train again so that this is recorded. If it was not, centre it first."
        )
    return (
        f"An export takes float32 observations, which are too coarse for these of float64: {worst}. "
        "Centre it in the environment or the data, and train again."
    )

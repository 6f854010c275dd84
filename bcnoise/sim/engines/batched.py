"""The two kinds of batched simulator that users bring are given one interface here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from bcnoise.core.spaces import Array, float_type
from bcnoise.sim.engines.slots import as_arrays, entry_of, rows_of

_OWN_GROUP = "policy"  # as rsl_rl names the observations of a simulator that has no groups
_PRIVILEGED_GROUP = "critic"


class BatchStep(NamedTuple):
    """A step of every slot, in NumPy."""

    observations: Any  # the last ones where an episode has ended, if `knows_last`
    rewards: Array
    terminated: Array
    truncated: Array
    infos: Mapping[str, Any]  # arrays by slot
    knows_last: bool = True


class Batched(ABC):
    """It wraps the user's simulator for as long as a command runs."""

    observation_space: gymnasium.Space[Any]  # of one slot
    action_space: gymnasium.Space[Any]
    time_limit: int | None
    spec: EnvSpec | None = None
    resets: ClassVar[bool]  # whether it can be made to start all of its episodes

    def __init__(self, simulator: Any, borrowed: bool) -> None:
        self.simulator = simulator
        self.slots = int(simulator.num_envs)
        self._borrowed = borrowed
        self.observations: Any = None  # the latest of every slot, which after an episode's end may be the next start
        self.infos: Mapping[str, Any] = {}
        self.at_a_start = np.zeros(self.slots, bool)

    def reset(self, seeds: Sequence[int]) -> None:
        """Start an episode in every slot. The first slots get the seeds."""
        raise NotImplementedError

    @abstractmethod
    def step(self, actions: Array) -> BatchStep:
        """Step every slot, with a flat row of actions for each."""

    def close(self) -> None:
        if not self._borrowed and hasattr(self.simulator, "close"):
            self.simulator.close()


class GymnasiumBatch(Batched):
    """A `VectorEnv` is reset for each block, and only each slot's first episode counts, in any autoreset mode."""

    resets = True

    def __init__(self, simulator: Any, borrowed: bool) -> None:
        super().__init__(simulator, borrowed)
        self.observation_space = simulator.single_observation_space
        self.action_space = simulator.single_action_space
        self._of_instances = isinstance(simulator.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        spec = simulator.unwrapped.get_attr("spec")[0] if self._of_instances else simulator.spec
        self.spec = spec if isinstance(spec, EnvSpec) else None
        self.time_limit = self.spec.max_episode_steps if self.spec else None
        self._mode = AutoresetMode(simulator.metadata.get("autoreset_mode") or AutoresetMode.NEXT_STEP)
        self._ended = np.zeros(self.slots, bool)

    def reset(self, seeds: Sequence[int]) -> None:
        """Only Gymnasium's own two classes are known to take a seed for each slot."""
        seed = [*seeds, *[0] * (self.slots - len(seeds))] if self._of_instances else seeds[0]
        observations, self.infos = self.simulator.reset(seed=seed)
        self.observations = as_arrays(observations)
        self.at_a_start = np.ones(self.slots, bool)
        self._ended = np.zeros(self.slots, bool)

    def step(self, actions: Array) -> BatchStep:
        if self._mode is AutoresetMode.DISABLED and self._ended.any():  # it refuses to step a slot that has ended
            self.simulator.reset(options={"reset_mask": self._ended})
        shaped = actions.reshape(self.slots, *(self.action_space.shape or ()))
        observations, rewards, terminated, truncated, infos = self.simulator.step(shaped.copy())
        self.observations = as_arrays(observations)
        self.at_a_start = np.zeros(self.slots, bool)
        step = BatchStep(self.observations, as_arrays(rewards), as_arrays(terminated), as_arrays(truncated), infos)
        self._ended = step.terminated.astype(bool) | step.truncated.astype(bool)
        last = infos.get("final_obs", infos.get("final_observation"))
        if not self._ended.any() or (last is None and self._mode is not AutoresetMode.SAME_STEP):
            return step
        # The observations and the info of a slot that has ended are already those of its next episode.
        step = step._replace(infos=_with_final(infos, self._ended))
        return step._replace(knows_last=False) if last is None else _with_last(step, last, self._ended)


class RslBatch(Batched):
    """One like rsl_rl's `VecEnv` takes no seed and cannot be reset. A slot starts anew in the step that ends it.

    rsl_rl 3 and later give the observation groups as a TensorDict, rsl_rl 2 a tensor with the groups in its extras,
    and legged_gym a tensor and a privileged one.
    """

    resets = False

    def __init__(self, simulator: Any, borrowed: bool) -> None:
        super().__init__(simulator, borrowed)
        given = simulator.get_observations()
        if isinstance(given, tuple):
            self.observations = _groups(given[0], None, given[1])
        else:
            privileged = getattr(simulator, "get_privileged_observations", lambda: None)()
            self.observations = _groups(given, privileged, {})
        self.observation_space = _space_of(self.observations)
        self.action_space = Box(-np.inf, np.inf, (int(simulator.num_actions),), np.float32)
        limit = getattr(simulator, "max_episode_length", None)
        self._limits = None if limit is None else np.ceil(as_arrays(limit))
        self.time_limit = None if self._limits is None else int(self._limits.max())
        self._ages = np.zeros(self.slots, int)

    def step(self, actions: Array) -> BatchStep:
        import torch

        device = getattr(self.simulator, "device", "cpu")
        with torch.no_grad():
            given, *privileged, rewards, dones, extras = self.simulator.step(torch.tensor(actions, device=device))
        self.observations = _groups(given, privileged[0] if privileged else None, extras)
        ended = as_arrays(dones).reshape(self.slots).astype(bool)
        self._ages += 1
        if "time_outs" in extras:
            timed_out = as_arrays(extras["time_outs"]).reshape(self.slots).astype(bool)
        else:
            timed_out = self._ages >= (np.inf if self._limits is None else self._limits)
        self._ages[ended] = 0
        self.at_a_start = ended
        self.infos = {key: as_arrays(x) for key, x in extras.items() if getattr(x, "shape", ())[:1] == (self.slots,)}
        step = BatchStep(self.observations, as_arrays(rewards), ended & ~timed_out, ended & timed_out, self.infos)
        if not ended.any():
            return step
        last = as_arrays(extras["final_obs"]) if extras.get("final_obs") is not None else None
        if not (isinstance(last, dict) and last.keys() >= self.observations.keys()):
            return step._replace(knows_last=False)
        return _with_last(step, last, ended)


def as_batched(simulator: Any, borrowed: bool) -> Batched:
    if isinstance(simulator, VectorEnv):
        return GymnasiumBatch(simulator, borrowed)
    missing = [name for name in ("num_envs", "num_actions", "get_observations", "step") if not hasattr(simulator, name)]
    if missing:
        raise TypeError(
            f"it gave a {type(simulator).__name__}, which is no Gymnasium VectorEnv, and lacks the "
            f"{', '.join(missing)} of rsl_rl's VecEnv"
        )
    return RslBatch(simulator, borrowed)


def _groups(observations: Any, privileged: Any, extras: Mapping[str, Any]) -> dict[str, Any]:
    if hasattr(observations, "items"):
        return dict(as_arrays(observations))
    groups = {_OWN_GROUP: observations, **extras.get("observations", {})}
    if privileged is not None:
        groups[_PRIVILEGED_GROUP] = privileged
    return dict(as_arrays(groups))


def _space_of(observations: Any) -> gymnasium.Space[Any]:
    if isinstance(observations, Mapping):
        return Dict([(key, _space_of(inner)) for key, inner in observations.items()])
    if observations.dtype == np.uint8:
        return Box(0, 255, observations.shape[1:], np.uint8)
    return Box(-np.inf, np.inf, observations.shape[1:], float_type(observations.dtype).type)


def _with_last(step: BatchStep, last: Any, ended: Array) -> BatchStep:
    """Put the last observations of the `ended` slots in place of their next starts."""

    def put(into: Any, slot: int, own: Any) -> None:
        if isinstance(into, Mapping):
            for key, inner in into.items():
                put(inner, slot, own[key])
        else:
            into[slot] = as_arrays(own)

    observations = as_arrays(step.observations)
    for slot in np.flatnonzero(ended).tolist():
        put(observations, slot, rows_of(last, slot))
    return step._replace(observations=observations)


def _with_final(infos: Mapping[str, Any], ended: Array) -> Mapping[str, Any]:
    """Return the infos with those of the `ended` slots' last steps in place of those of their resets."""
    final = infos.get("final_info")
    if not isinstance(final, Mapping):
        return infos
    merged: dict[str, Any] = {}
    for slot, has_ended in enumerate(ended):
        for key, value in entry_of(final if has_ended else infos, slot).items():
            merged.setdefault(key, np.full(len(ended), None))[slot] = value
            merged.setdefault(f"_{key}", np.zeros(len(ended), bool))[slot] = True
    return merged

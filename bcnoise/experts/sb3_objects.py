"""Stable-Baselines3 agents and their policies can be given as Python objects."""

import math
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bcnoise.core.errors import InputError
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array, Images, Part, Spaces
from bcnoise.experts.controller import Controller
from bcnoise.experts.layered import Layered
from bcnoise.experts.normalisation import CHOOSE, DECLINED
from bcnoise.experts.sb3 import read_agent
from bcnoise.experts.statistics import Statistics, read_statistics
from bcnoise.experts.wiring import parts_named, reading_for, sizes_of, width_of
from bcnoise.experts.zoo_folder import SavedAgent
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.environment import Environment


def sb3_object(value: Any) -> Any:
    """Return the agent or policy that `value` is, or whose `predict` it is. Anything else gives None."""
    owner = getattr(value, "__self__", None) if getattr(value, "__name__", None) == "predict" else value
    return owner if is_algorithm(owner) or _is_instance(owner, "policies", "BasePolicy") else None


def is_algorithm(value: Any) -> bool:
    return _is_instance(value, "base_class", "BaseAlgorithm")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Test for an SB3 class without the slow import, which whoever holds one of its objects has done already."""
    loaded = sys.modules.get(f"stable_baselines3.common.{module}")
    return loaded is not None and isinstance(value, getattr(loaded, name))


def weights_fingerprint(given: Any) -> str:
    policy = given.policy if is_algorithm(given) else given
    return digest_of(*(tensor.cpu().double().numpy().tobytes() for tensor in policy.state_dict().values()))


def settles_its_statistics(given: Any) -> bool:
    """Say whether the object itself shows which observations it takes, so that --statistics is not meant for it."""
    return is_algorithm(given) and (_learnt_in_its_environment(given) or _carries_statistics(given))


def _learnt_in_its_environment(agent: Any) -> bool:
    """Say whether the agent learnt in the environment that it holds. One that was attached afterwards shows nothing.

    The sign is the logger that `learn` makes, which is never saved.
    """
    return agent.get_env() is not None and agent._last_obs is not None and hasattr(agent, "_logger")


def _carries_statistics(agent: Any) -> bool:
    """Say whether the agent's VecNormalize is its own.

    A new one around a loaded agent has seen far fewer observations than the agent has.
    """
    normaliser = agent.get_vec_normalize_env()
    if normaliser is None:
        return False
    if not normaliser.norm_obs or _learnt_in_its_environment(agent):
        return True
    moments = normaliser.obs_rms.values() if isinstance(normaliser.obs_rms, dict) else [normaliser.obs_rms]
    return all(one.count >= max(agent.num_timesteps / 2, 1) for one in moments)


def read_algorithm(
    agent: Any, spec: str, spaces: Spaces, env: Environment | None, choice: str | None, keys: Sequence[str]
) -> Imitator | Layered:
    """Read an agent through its files, so that it gets the same checks and acts without torch.

    `choice` is --statistics, and `keys` are --expert-reads.
    """
    normaliser = agent.get_vec_normalize_env()
    with tempfile.TemporaryDirectory() as folder:
        saved = SavedAgent(Path(folder, "agent.zip"), None, None, {}, spec)
        agent.save(saved.archive)
        if normaliser is not None:
            saved = replace(saved, normalised=bool(normaliser.norm_obs))
        elif _learnt_in_its_environment(agent):
            saved = replace(saved, normalised=False)
        if _carries_statistics(agent):
            if choice not in (None, DECLINED):
                raise InputError(f"The agent {spec} has its statistics in its VecNormalize. Leave out --statistics.")
            saved = replace(saved, statistics=Path(folder, "statistics.pkl"))
            normaliser.save(str(saved.statistics))
        return read_agent(saved, spaces, env, choice, keys)


class BarePolicy(Controller):
    """A bare policy is an agent's `policy`. It acts through `predict`, and does not show how its agent was trained."""

    def __init__(self, spec: str, spaces: Spaces, role: str, choice: str | None, keys: Sequence[str] = ()) -> None:
        super().__init__(spec, spaces, role)
        policy = sb3_object(self.target)
        self._recurrent = hasattr(policy, "lstm_actor")
        self._shape = policy.observation_space.shape  # None for a Dict
        self._mark = b""
        subject = f"The {role} {spec}"
        if self._shape is None:
            self._parts = _keys_of(policy, spaces, subject)
        elif spaces.keyed:
            reading = reading_for([math.prod(self._shape)], spaces, keys, subject)
            self._parts = parts_named(reading.spaces.names, spaces)
            self._mark = reading.mark
        if choice is None:
            warn(
                f"The {role} {spec} is a policy without its agent, so it does not say whether it was trained with "
                f"VecNormalize, and is given raw observations. {CHOOSE}"
            )
        file = None if choice is None or choice.lower() == DECLINED else Path(choice).expanduser()
        self._statistics = read_statistics(file) if file else Statistics()
        self.origin = {"statistics": str(file)} if self._statistics.scalings else {}
        scaling = self._statistics.scaling
        if scaling and self._shape is None:
            raise InputError(f"{file} has statistics of a Box, and the {role} {spec} is given a Dict.")
        size = width_of(self._parts or spaces.flat_images().parts)
        if scaling and len(scaling.scale) != size:
            raise InputError(f"{subject} is given {size} observations, and {file} has {len(scaling.scale)}.")
        sizes = {part.name: part.size for part in self._parts}
        if difference := self._statistics.mismatch(sizes if self._shape is None else size):
            raise InputError(f"{subject} does not fit {file}, which {difference}.")

    @property
    def fingerprint(self) -> str:
        own = self._digest_of_its_code()
        if self._mark:
            own = digest_of(own.encode(), self._mark)
        scalings = self._statistics.scalings
        if not scalings:
            return own
        numbers = [array.tobytes() for scaling in scalings for array in (scaling.centre, scaling.scale)]
        limit = repr(self._statistics.limit).encode()
        return digest_of(f"list{own!r}".encode(), *numbers, limit)  # stored runs have it in this form

    @property
    def stateless(self) -> bool:
        return super().stateless and not self._recurrent

    @property
    def why_it_has_memory(self) -> str | None:
        return "is recurrent" if self._recurrent else super().why_it_has_memory

    def _seen(self, observation: Array, frames: Images) -> Any:
        if self._shape is None:
            whole = self.spaces.unflatten(observation, frames)
            return {part.name: whole[part.name] for part in self._parts}
        seen = super()._seen(observation, frames)
        return seen.reshape(self._shape) if self._parts else seen

    def _new(self, arguments: dict[str, Any]) -> Any:
        policy = sb3_object(self.target)
        state = None  # from which a recurrent policy starts at zero

        def act(observation: Any) -> Any:
            nonlocal state
            seen = self._statistics.normalise(observation)
            if not self._recurrent:
                return policy.predict(seen, deterministic=True)[0]
            action, state = policy.predict(seen, state, deterministic=True)
            return action

        return act


def _keys_of(policy: Any, spaces: Spaces, subject: str) -> tuple[Part, ...]:
    """Return the arrays that a MultiInputPolicy takes, or refuse if the observation lacks one of them."""
    parts = {part.name: part for part in (*spaces.parts, *spaces.images)}
    keys = list(policy.observation_space.spaces)
    if missing := [key for key in keys if key not in parts]:
        raise InputError(f"{subject} takes the key {missing[0]}, which the observation lacks. {sizes_of(spaces)}")
    return tuple(parts[key] for key in keys)

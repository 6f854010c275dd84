"""Stable-Baselines3 agents and their policies can be given as Python objects."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from bcnoise.core.errors import InputError
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Spaces
from bcnoise.experts.controller import Controller
from bcnoise.experts.normalisation import CHOOSE, DECLINED
from bcnoise.experts.sb3 import RECURRENT, read_agent
from bcnoise.experts.statistics import Statistics, read_statistics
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
    if not normaliser.norm_obs or isinstance(normaliser.obs_rms, dict) or _learnt_in_its_environment(agent):
        return True
    return bool(normaliser.obs_rms.count >= max(agent.num_timesteps / 2, 1))


def read_algorithm(agent: Any, spec: str, spaces: Spaces, env: Environment | None, choice: str | None) -> Imitator:
    """Read an agent through its files, so that it gets the same checks and acts without torch.

    `choice` is --statistics.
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
        return read_agent(saved, spaces, env, choice)


class BarePolicy(Controller):
    """A bare policy is an agent's `policy`. It acts through `predict`, and does not show how its agent was trained."""

    def __init__(self, spec: str, spaces: Spaces, role: str, choice: str | None) -> None:
        super().__init__(spec, spaces, role)
        if hasattr(sb3_object(self.target), "lstm_actor"):
            raise InputError(f"Cannot use the {role} {spec}: it {RECURRENT}.")
        if choice is None:
            warn(
                f"The {role} {spec} is a policy without its agent, so it does not say whether it was trained with "
                f"VecNormalize, and is given raw observations. {CHOOSE}"
            )
        file = None if choice is None or choice.lower() == DECLINED else Path(choice).expanduser()
        self._statistics = read_statistics(file) if file else Statistics()
        scaling = self._statistics.scaling
        self.origin = {"statistics": str(file)} if scaling else {}
        if scaling and spaces.keyed:
            raise InputError(f"{file} has statistics of a Box, and the {role} {spec} is given a Dict.")
        size = spaces.flat_images().observation_size
        if scaling and len(scaling.scale) != size:
            raise InputError(f"The {role} {spec} is given {size} observations, and {file} has {len(scaling.scale)}.")

    @property
    def fingerprint(self) -> str:
        scaling = self._statistics.scaling
        if scaling is None:
            return super().fingerprint
        statistics = scaling.centre.tobytes(), scaling.scale.tobytes(), repr(self._statistics.limit).encode()
        return digest_of(f"list{super().fingerprint!r}".encode(), *statistics)  # stored runs have it in this form

    def _new(self, arguments: dict[str, Any]) -> Any:
        policy = sb3_object(self.target)

        def act(observation: Any) -> Any:
            return policy.predict(self._statistics.normalise(observation), deterministic=True)[0]

        return act

"""Resolve an `--expert` spec, and check that the expert fits the environment."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from bcnoise.configuration import names_code
from bcnoise.envs import Environment, family, version_that_fits
from bcnoise.errors import InputError
from bcnoise.experts.controller import Controller
from bcnoise.experts.zoo_folder import find_agent
from bcnoise.files import Json
from bcnoise.notices import tell, warn
from bcnoise.policy import MLP, Policy, read_policy
from bcnoise.runs import POLICY
from bcnoise.settings import Algorithm
from bcnoise.spaces import Spaces

BUNDLED = "bundled"
_BUNDLED_FOLDER = Path(__file__).parent / "bundled"
_FORMS = (
    "Give --expert as an RL Zoo agent (ppo, td3, sac, ...), hf:OWNER/REPO, module:name, or the path of a zoo "
    "folder, an SB3 .zip, a bcnoise run or a policy file; `bcnoise expert train` makes one."
)


@dataclass(frozen=True)
class Expert:
    policy: Policy
    spec: str
    fingerprint: str
    name: str  # short, for legends
    statistics: str | None = None  # the file that an SB3 agent's observations are normalised with
    scatter: float | None = None  # of its actions, if it has randomness of its own
    doubts: tuple[str, ...] = ()  # the warnings from opening and checking it

    def to_json(self) -> Json:
        record = {"spec": self.spec, "fingerprint": self.fingerprint}
        return record | {"statistics": self.statistics} if self.statistics else record


def is_path(spec: str) -> bool:
    return not (spec == BUNDLED or spec.lower() in get_args(Algorithm) or spec[:3] == "hf:" or names_code(spec))


def absolute_spec(spec: str | None) -> str:
    """The spec in a form that means the same from any directory."""
    spec = spec or BUNDLED
    return str(Path(spec).expanduser().absolute()) if is_path(spec) else spec


def has_bundled_expert(env: Environment) -> bool:
    return _bundled_file(env).exists()


def recorded_environment(spec: str) -> str | None:
    """The environment that an expert on disk says it was made for."""
    if not is_path(spec):
        return None
    path = _existing(spec)
    file = _policy_file(path)
    return _environment_of(read_policy(file)) if file else find_agent(path).env_id


def open_expert(spec: str | None, env: Environment, statistics: str | None = None) -> Expert:
    spec = spec or BUNDLED
    if statistics and statistics.lower() != "none" and not _is_agent(spec):
        raise InputError(f"--statistics is for Stable-Baselines3 agents, and the expert {spec} is not one.")
    if names_code(spec):
        controller = Controller(spec, env.spaces)
        return Expert(controller, spec, controller.fingerprint, spec)
    network = _read_network(spec, env, statistics)
    _check_shape(network, spec, env)
    made_for = _environment_of(network)
    if made_for and family(made_for) != family(env.id):
        warn(f"The expert {spec} was made for {made_for}, and is run on {env.id}.")
    name = str(network.origin.get("algo", "")).upper() or Path(spec).name
    if applied := network.origin.get("statistics") if _is_agent(spec) else None:
        tell(f"The expert {spec} sees its observations normalised with {applied}.")
    return Expert(fitted_to(network, env.spaces), spec, network.fingerprint, name, applied)


def _is_agent(spec: str) -> bool:
    return spec != BUNDLED and not names_code(spec) and not (is_path(spec) and _policy_file(_existing(spec)))


def fitted_to(network: MLP, spaces: Spaces) -> MLP:
    """The network, taking observations in the environment's form and clipping to its box as well."""
    low, high = (spaces.clip(bound) for bound in (network.spaces.low, network.spaces.high))
    return replace(network, spaces=Spaces(spaces.parts, low, high))


def _read_network(spec: str, env: Environment, statistics: str | None) -> MLP:
    if spec == BUNDLED:
        if not has_bundled_expert(env):
            raise InputError(f"No expert is bundled for {env.id}. {_FORMS}")
        return read_policy(_bundled_file(env))
    if is_path(spec):
        path = _existing(spec)
        if file := _policy_file(path):
            return read_policy(file)
    else:
        from bcnoise.experts import hub

        path = hub.download(spec[3:]) if spec[:3] == "hf:" else hub.download_zoo_agent(spec.lower(), env.id)
    from bcnoise.experts.sb3 import read_agent

    return read_agent(find_agent(path), env, statistics)


def _check_shape(network: MLP, spec: str, env: Environment) -> None:
    if difference := network.spaces.mismatch(env.spaces):
        advice = version_that_fits(env, network.spaces.sizes)
        raise InputError(
            f"The expert {spec} has the wrong shape for {env.id}: it has {difference}."
            + (f" {advice}." if advice else "")
        )
    own, given = (np.stack([spaces.low, spaces.high]) for spaces in (network.spaces, env.spaces))
    if network.spaces.bounded and not np.allclose(own, given):
        warn(f"The expert {spec} was made for another action box than that of {env.id}.")


def _environment_of(network: MLP) -> str | None:
    made_for = network.origin.get("env")
    return made_for if isinstance(made_for, str) else None


def _bundled_file(env: Environment) -> Path:
    return _BUNDLED_FOLDER / f"{env.registration.id}.safetensors"


def _existing(spec: str) -> Path:
    path = Path(spec).expanduser()
    if not path.exists() and path.with_name(f"{path.name}.zip").exists():  # as SB3's own `load` takes it
        return path.with_name(f"{path.name}.zip")
    if not path.exists():
        raise InputError(f"The expert {spec} does not exist. {_FORMS}")
    return path


def _policy_file(path: Path) -> Path | None:
    if path.suffix.lower() == ".safetensors":
        return path
    return path / POLICY if (path / POLICY).exists() else None

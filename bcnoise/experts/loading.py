"""From a spec or an object to a Policy that fits the environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bcnoise.config.settings import Algorithm
from bcnoise.config.trust import names_c_file, names_code
from bcnoise.core.errors import InputError, UnconfirmedCodeError
from bcnoise.core.files import Json
from bcnoise.core.notices import tell, warn
from bcnoise.core.objects import import_named, is_label, labelled_object, short_name
from bcnoise.core.policy import Policy
from bcnoise.core.records import ExpertRecord
from bcnoise.core.runs import POLICY
from bcnoise.core.spaces import Spaces
from bcnoise.experts.controller import Controller
from bcnoise.experts.onnx_policy import read_onnx
from bcnoise.experts.sb3 import read_agent
from bcnoise.experts.sb3_objects import BarePolicy, is_algorithm, read_algorithm, sb3_object, settles_its_statistics
from bcnoise.experts.zoo_folder import find_agent
from bcnoise.imitator.adapting import fitted_to, mismatch
from bcnoise.imitator.files import read_header, read_policy
from bcnoise.sim.environment import Environment, family, version_that_fits

BUNDLED = "bundled"
_BUNDLED_FOLDER = Path(__file__).parent / "bundled"
_FORMS = (
    "Give --expert as an RL Zoo agent (ppo, td3, sac, ...), hf:OWNER/REPO, module:name, or the path of a zoo "
    "folder, an SB3 .zip, an ONNX file, a bcnoise run or a policy file; `bcnoise expert train` makes one."
)


@dataclass(frozen=True)
class Expert:
    """A policy from outside, which may also be one to evaluate."""

    policy: Policy
    spec: str
    fingerprint: str
    name: str  # short, for legends
    statistics: str | None = None  # the file that an SB3 agent's observations are normalised with
    scatter: float | None = None  # of its actions, if it has randomness of its own
    warnings: tuple[str, ...] = ()  # the warnings from opening and checking it

    @property
    def record(self) -> ExpertRecord:
        return ExpertRecord(spec=self.spec, fingerprint=self.fingerprint, statistics=self.statistics)


@dataclass(frozen=True)
class Request:
    """What a policy is opened for. Recorded episodes have spaces and no environment."""

    spaces: Spaces
    env: Environment | None
    owner: str  # of the spaces
    statistics: str | None = None
    models: Sequence[str] = ()  # the classes that the user has confirmed
    role: str = "expert"


def is_path(spec: str) -> bool:
    elsewhere = spec == BUNDLED or spec.lower() in get_args(Algorithm) or spec.startswith("hf:")
    return not (elsewhere or names_code(spec) or is_label(spec))


def is_agent(spec: str) -> bool:
    """Whether it names a Stable-Baselines3 agent or policy that --statistics may be meant for."""
    if names_code(spec) or is_label(spec):
        given = _sb3_object_named(spec)
        return given is not None and not settles_its_statistics(given)
    if not is_path(spec):
        return spec != BUNDLED
    path = _existing(spec)
    return not (_policy_file(path) or _is_onnx(path) or names_c_file(path))


def absolute_spec(spec: str | None) -> str:
    """The spec in a form that means the same from any directory."""
    spec = spec or BUNDLED
    return str(Path(spec).expanduser().absolute()) if is_path(spec) else spec


def has_bundled_expert(env: Environment) -> bool:
    return _bundled_file(env).exists()


def recorded_environment(spec: str) -> str | None:
    """The environment that an expert on disk says it was made for."""
    if not is_path(spec) or _is_onnx(path := _existing(spec)):
        return None
    file = _policy_file(path)
    return _environment_of(read_header(file)["origin"]) if file else find_agent(path).env_id


def open_expert(
    spec: str | None, env: Environment, statistics: str | None = None, models: Sequence[str] = ()
) -> Expert:
    return open_policy(spec or BUNDLED, Request(env.spaces, env, env.id, statistics, models))


def open_policy(spec: str, request: Request) -> Expert:
    role = request.role
    env = request.env
    is_sb3 = is_agent(spec) or _sb3_object_named(spec) is not None
    if request.statistics and request.statistics.lower() != "none" and not is_sb3:
        raise InputError(f"--statistics is for Stable-Baselines3 agents, and the {role} {spec} is not one.")
    policy = _read(spec, request)
    _check_shape(policy, spec, request)
    origin = getattr(policy, "origin", {})
    made_for = _environment_of(origin)
    if env and made_for and family(made_for) not in (family(env.id), family(env.registration.id)):
        warn(f"The {role} {spec} was made for {made_for}, and is run on {env.id}.")
    if applied := origin.get("statistics") if is_agent(spec) else None:
        tell(f"The {role} {spec} sees its observations normalised with {applied}.")
    name = str(origin.get("algo", "")).upper() or (short_name(spec) if is_label(spec) else Path(spec).name)
    return Expert(fitted_to(policy, request.spaces), spec, policy.fingerprint, name, applied)


def _object_named(spec: str, role: str) -> Any:
    return labelled_object(spec, role) if is_label(spec) else import_named(spec, role)


def _sb3_object_named(spec: str) -> Any:
    try:
        return sb3_object(_object_named(spec, "expert")) if is_label(spec) or names_code(spec) else None
    except InputError:  # opening it says why, in the words of its role
        return None


def _read(spec: str, request: Request) -> Policy:
    if is_label(spec) or names_code(spec):
        return _read_object(spec, request)
    if is_path(spec):
        path = _existing(spec)
        if names_c_file(path):  # an expert's name may come from a stored file
            raise InputError(f"{spec} is a C file, which only `bcnoise eval` compiles. Give the run that it came from.")
        if file := _policy_file(path):
            return _read_policy_file(file, request)
        return read_onnx(path, request.spaces.flat_images()) if _is_onnx(path) else _read_agent(path, request)
    if spec.startswith("hf:"):
        from bcnoise.experts import hub

        return _read_agent(hub.download(spec.removeprefix("hf:")), request)
    return _made_for_the_environment(spec, request)


def _made_for_the_environment(spec: str, request: Request) -> Policy:
    env = request.env
    if env is None:
        raise InputError(f"{spec} is chosen by the environment, and with --data none is opened. Give a path.")
    if spec != BUNDLED:
        from bcnoise.experts import hub

        return _read_agent(hub.download_zoo_agent(spec.lower(), env.registration.id), request)
    if not has_bundled_expert(env):
        raise InputError(f"No expert is bundled for {env.id}. {_FORMS}")
    return read_policy(_bundled_file(env))


def _read_policy_file(file: Path, request: Request) -> Policy:
    try:
        return read_policy(file, request.models)
    except UnconfirmedCodeError as error:
        raise InputError(
            f"{file} holds a model of its own, {error.flags[-1]}. To use it as an expert, export it to ONNX, or in "
            "Python give the result of bcnoise.load_policy(run, model=...)."
        ) from error


def _read_agent(path: Path, request: Request) -> Policy:
    return read_agent(find_agent(path), request.spaces.flat_images(), request.env, request.statistics)


def _read_object(spec: str, request: Request) -> Policy:
    given = _object_named(spec, request.role)
    if is_label(spec) and isinstance(given, Policy):
        return given
    owner = sb3_object(given)
    if owner is None:
        return Controller(spec, request.spaces.without_camera(), request.role)
    if is_algorithm(owner):
        return read_algorithm(owner, spec, request.spaces.flat_images(), request.env, request.statistics)
    return BarePolicy(spec, request.spaces.without_camera(), request.role, request.statistics)


def _check_shape(policy: Policy, spec: str, request: Request) -> None:
    if difference := mismatch(policy.spaces, request.spaces):
        advice = request.env and version_that_fits(request.env, policy.spaces.sizes)
        fault = f"The {request.role} {spec} has the wrong shape for {request.owner}: it has {difference}."
        raise InputError(f"{fault} {advice}." if advice else fault)
    own, given = (np.stack([spaces.low, spaces.high]) for spaces in (policy.spaces, request.spaces))
    if request.env and policy.spaces.bounded and not np.allclose(own, given):
        warn(f"The {request.role} {spec} was made for another action box than that of {request.owner}.")


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _environment_of(origin: Json) -> str | None:
    made_for = origin.get("env")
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

"""A spec is the text that names a policy. It is parsed here alone, for an expert and for a policy under test alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, get_args

from bcnoise.config.runs import POLICY, policy_file
from bcnoise.config.settings import Algorithm
from bcnoise.config.trust import names_c_file, names_code, names_torchscript
from bcnoise.core.errors import InputError, UnconfirmedCodeError
from bcnoise.core.files import Json
from bcnoise.core.objects import is_label, label_for, labelled_object, name_of_code, object_named, short_name
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import Spaces
from bcnoise.experts.c_policy import compile_policy, read_description
from bcnoise.experts.controller import Controller
from bcnoise.experts.get_action import acts_by_get_action
from bcnoise.experts.onnx_policy import declared_precautions, declared_spaces, read_onnx
from bcnoise.experts.rsl_rl import read_checkpoint
from bcnoise.experts.sb3 import read_agent
from bcnoise.experts.sb3_objects import (
    BarePolicy,
    is_algorithm,
    read_algorithm,
    sb3_object,
    settles_its_statistics,
    weights_fingerprint,
)
from bcnoise.experts.torchscript import read_torchscript
from bcnoise.experts.wiring import Wiring
from bcnoise.experts.zoo_folder import find_agent
from bcnoise.imitator.files import read_header, read_policy
from bcnoise.imitator.own_code import Confirmed
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.environment import Environment

BUNDLED = "bundled"
_BUNDLED_FOLDER = Path(__file__).parent / "bundled"
_FORMS = (
    "Give --expert as an RL Zoo agent (ppo, td3, sac, ...), hf:OWNER/REPO, module:name, or the path of a zoo "
    "folder, an SB3 .zip, an ONNX or TorchScript file, an rsl_rl checkpoint, a bcnoise run or a policy file; "
    "`bcnoise expert train` makes one."
)


@dataclass(frozen=True)
class Request:
    """A request says what a policy is opened for. Recorded episodes have spaces and no environment."""

    spaces: Spaces
    env: Environment | None
    owner: str  # of the spaces
    statistics: str | None = None
    confirmed: Confirmed = field(default_factory=Confirmed)
    role: str = "expert"
    wiring: Wiring = field(default_factory=Wiring)


@dataclass(frozen=True)
class PolicySpec(ABC):
    """Each subclass is one way to name a policy. Parsing imports, reads and downloads nothing."""

    text: str

    @classmethod
    @abstractmethod
    def matches(cls, text: str) -> bool:
        """Say whether the text has this form."""

    @abstractmethod
    def read(self, request: Request) -> Policy:
        """Give the policy, in its own spaces if it has any."""

    @property
    def absolute(self) -> str:
        """Return the text in a form that means the same from any directory."""
        return self.text

    @property
    def name(self) -> str:
        """Return a short name, for legends."""
        return Path(self.text).name

    @property
    def name_parts(self) -> tuple[str, ...]:
        """Return the parts of its full name. As many of the last ones are shown as tell it from other policies."""
        return (self.text,)

    @property
    def identity(self) -> str:
        """Return a text that is equal for two specs that name the same policy."""
        return self.text

    @property
    def is_exported(self) -> bool:
        """Say whether it is a file of bcnoise's that reads the columns that its run did."""
        return False

    def of_its_file(self) -> Self:
        """Give the spec that names the very file, if this one names a run or leaves out a suffix."""
        return self

    @property
    def is_sb3(self) -> bool:
        return False

    @property
    def needs_statistics(self) -> bool:
        """Say whether --statistics may be meant for it."""
        return self.is_sb3

    @property
    def has_named_outputs(self) -> bool:
        """Say whether --expert-output can be meant for it."""
        return False

    def made_for(self) -> str | None:
        """Give the environment that its files say it was made for."""
        return None

    def imitator(self, confirmed: Confirmed) -> Imitator | None:
        """Give the policy if it is one of bcnoise's own, which needs no spaces to be read."""
        return None

    def origin(self) -> Json:
        """Give what an exported file records of the run that it came from."""
        return {}

    def declared_spaces(self) -> Spaces | None:
        """Give what it reads, if an exported file says so."""
        return None


class Bundled(PolicySpec):
    """This spec names the expert that comes with bcnoise for the environment."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text == BUNDLED

    def read(self, request: Request) -> Policy:
        env = _environment_that_chooses(self, request)
        if not has_bundled_expert(env):
            raise InputError(f"No expert is bundled for {env.id}. {_FORMS}")
        return read_policy(_bundled_file(env))


class _Agent(PolicySpec):
    """This spec names a Stable-Baselines3 agent that is read from its files."""

    @abstractmethod
    def locate(self, request: Request) -> Path:
        """Give its archive or its folder."""

    @property
    def is_sb3(self) -> bool:
        return True

    def read(self, request: Request) -> Policy:
        agent = find_agent(self.locate(request))
        return read_agent(agent, request.spaces, request.env, request.statistics, request.wiring.reads)


class ZooAgent(_Agent):
    """This spec is an algorithm, such as `ppo`, and names the RL Zoo's published agent for the environment."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.lower() in get_args(Algorithm)

    def locate(self, request: Request) -> Path:
        from bcnoise.experts import hub

        return hub.download_zoo_agent(self.text.lower(), _environment_that_chooses(self, request).registration.id)


class HubAgent(_Agent):
    """This spec has the form `hf:OWNER/REPO`, and names an agent on the Hugging Face Hub."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.startswith("hf:")

    def locate(self, request: Request) -> Path:
        from bcnoise.experts import hub

        return hub.download(self.text.removeprefix("hf:"))


class Code(PolicySpec):
    """This spec is a `module:name`, or the label of an object that the Python API was given."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return is_label(text) or names_code(text)

    @property
    def name(self) -> str:
        return short_name(self.text) if is_label(self.text) else super().name

    @property
    def name_parts(self) -> tuple[str, ...]:
        return (self.text, self.name) if is_label(self.text) else (self.text,)

    @property
    def is_sb3(self) -> bool:
        return self._sb3_object() is not None

    @property
    def needs_statistics(self) -> bool:
        return self.is_sb3 and not settles_its_statistics(self._sb3_object())

    def _sb3_object(self) -> Any:
        try:
            return sb3_object(object_named(self.text, "expert"))
        except InputError:  # reading it says why, in the words of its role
            return None

    def imitator(self, confirmed: Confirmed) -> Imitator | None:
        given = labelled_object(self.text, "policy") if is_label(self.text) else None
        return given if isinstance(given, Imitator) else None

    def read(self, request: Request) -> Policy:
        given = object_named(self.text, request.role)
        if is_label(self.text) and isinstance(given, Policy):
            return given
        owner = sb3_object(given)
        keys = request.wiring.reads
        if owner is None:
            return Controller(self.text, request.spaces.without_camera(), request.role, keys)
        if is_algorithm(owner):
            return read_algorithm(owner, self.text, request.spaces, request.env, request.statistics, keys)
        return BarePolicy(self.text, request.spaces.without_camera(), request.role, request.statistics, keys)


class _OnDisk(PolicySpec):
    @property
    def path(self) -> Path:
        return _completed(self.text)

    @property
    def absolute(self) -> str:
        return str(Path(self.text).expanduser().absolute())

    @property
    def name_parts(self) -> tuple[str, ...]:
        return self.path.resolve().parts

    @property
    def identity(self) -> str:
        return str(self.path.resolve())

    def of_its_file(self) -> Self:
        return replace(self, text=str(self.path))

    def existing(self) -> Path:
        if not self.path.exists():
            raise InputError(f"The expert {self.text} does not exist. {_FORMS}")
        return self.path


class CFile(_OnDisk):
    """This spec is the path of a C file that bcnoise exported."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return names_c_file(text)

    @property
    def is_exported(self) -> bool:
        return True

    def origin(self) -> Json:
        return read_description(self.path).origin

    def read(self, request: Request) -> Policy:
        path = self.existing()
        if request.role == "expert":  # whose name may come from a stored file
            raise InputError(
                f"{self.text} is a C file, which only `bcnoise eval` compiles. Give the run that it came from."
            )
        return compile_policy(path)


class _Network(_OnDisk):
    """This spec is the path of a network that may have several outputs."""

    @property
    def has_named_outputs(self) -> bool:
        return True


class TorchScriptFile(_Network):
    """This spec is the path of a TorchScript file. It holds code, so config/trust.py has the user name it."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return names_torchscript(text)

    def read(self, request: Request) -> Policy:
        return read_torchscript(self.existing(), request.spaces, request.wiring)


class RslRlCheckpoint(_Network):
    """This spec is the path of a checkpoint that rsl_rl saved while it trained."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.lower().endswith((".pt", ".pth")) and not Path(text).expanduser().is_dir()

    def read(self, request: Request) -> Policy:
        return read_checkpoint(self.existing(), request.spaces, request.wiring)


class OnnxFile(_Network):
    """This spec is the path of an ONNX file, whichever program wrote it."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.lower().endswith(".onnx")

    def origin(self) -> Json:
        return {"settings": declared_precautions(self.path)}

    def declared_spaces(self) -> Spaces | None:
        return declared_spaces(self.path)

    def read(self, request: Request) -> Policy:
        return read_onnx(self.existing(), request.spaces, request.wiring)


class PolicyFile(_OnDisk):
    """This spec is the path of one of bcnoise's own policy files, or of the run that has one."""

    @classmethod
    def matches(cls, text: str) -> bool:
        return text.lower().endswith(".safetensors") or (Path(text).expanduser() / POLICY).exists()

    @property
    def path(self) -> Path:
        return policy_file(Path(self.text).expanduser())

    @property
    def name_parts(self) -> tuple[str, ...]:
        path = self.path.resolve()
        return (path.parent if path.name == POLICY else path.with_suffix("")).parts

    def made_for(self) -> str | None:
        return environment_in(read_header(self.existing())["origin"])

    def imitator(self, confirmed: Confirmed) -> Imitator:
        if self.path.suffix.lower() == ".h":
            raise InputError(f"{self.path} is a header. Name the source file, {self.path.with_suffix('.c')}.")
        return read_policy(self.path, confirmed)

    def read(self, request: Request) -> Policy:
        try:
            return read_policy(self.existing(), request.confirmed)
        except UnconfirmedCodeError as error:
            keyword = error.flags[0].removeprefix("--").replace("-", "_")
            raise InputError(
                f"{self.path} holds a {keyword} of its own, {error.flags[-1]}. To use it as an expert, export it to "
                f"ONNX, or in Python give the result of bcnoise.load_policy(run, {keyword}=...)."
            ) from error


class AgentFiles(_OnDisk, _Agent):
    """This spec is the path of an agent's archive, or of a folder of the zoo's."""

    @classmethod
    def matches(cls, text: str) -> bool:
        path = _completed(text)
        return any(path.glob("*.zip")) if path.is_dir() else path.suffix.lower() == ".zip"

    def locate(self, request: Request) -> Path:
        return self.existing()

    def made_for(self) -> str | None:
        return find_agent(self.existing()).env_id


# The first kind that matches is taken.
_BY_NAME = (Bundled, ZooAgent, HubAgent, Code)
_BY_PATH = (CFile, TorchScriptFile, OnnxFile, RslRlCheckpoint, PolicyFile, AgentFiles)


def parse_spec(text: str | None, under_test: bool = False) -> PolicySpec:
    """Return the spec of the first kind that the text matches.

    A policy under test is most often a run, so there a path that exists is a path, whatever else it could mean.
    """
    text = text or BUNDLED
    kinds: Sequence[type[PolicySpec]] = (*_BY_NAME, *_BY_PATH)
    if under_test and Path(text).expanduser().exists():
        kinds = _BY_PATH
    otherwise = PolicyFile if under_test else AgentFiles
    matching = next((kind for kind in kinds if kind.matches(text)), otherwise)
    return matching(text)


def spec_of(given: Any) -> Any:
    """Give the text for a policy that the Python API was given. What is of no known kind is left to be refused."""
    if isinstance(given, dict) and "path" in given:  # the result of `train`
        return given["path"]
    # A bare policy holds its statistics, and a controller may hold its keys, which the code's name would lose.
    if isinstance(given, Controller) and not (isinstance(given, BarePolicy) or given.reads):
        return spec_of(given.target) if is_label(given.spec) else given.spec
    if isinstance(given, Policy):
        return label_for(given, given.fingerprint)
    if (owner := sb3_object(given)) is not None:
        return label_for(owner, weights_fingerprint(owner))
    if acts_by_get_action(given) and not callable(given):
        return label_for(given)
    return name_of_code(given)


def has_bundled_expert(env: Environment) -> bool:
    return _bundled_file(env).exists()


def environment_in(origin: Json) -> str | None:
    """Return the id of the environment that a policy's origin records, if any."""
    made_for = origin.get("env")
    return made_for if isinstance(made_for, str) else None


def _bundled_file(env: Environment) -> Path:
    return _BUNDLED_FOLDER / f"{env.registration.id}.safetensors"


def _environment_that_chooses(spec: PolicySpec, request: Request) -> Environment:
    if request.env is None:
        raise InputError(f"{spec.text} is chosen by the environment, and with --data none is opened. Give a path.")
    return request.env


def _completed(text: str) -> Path:
    """Return the path, with `.zip` added if the text leaves it out, as SB3's own `load` allows."""
    path = Path(text).expanduser()
    archive = Path(f"{path}.zip")
    return archive if not path.exists() and archive.exists() else path

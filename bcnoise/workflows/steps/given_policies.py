"""The policies that `eval` and `export` are given: bcnoise's own files, or any other policy."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium

from bcnoise.config.trust import names_c_file, names_policy_code
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.objects import is_label, labelled_object, short_name
from bcnoise.core.runs import POLICY, Run, policy_file
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.store import Dataset
from bcnoise.experts.c_policy import read_description
from bcnoise.experts.loading import is_path
from bcnoise.experts.onnx_policy import declared_precautions, declared_spaces
from bcnoise.imitator.files import Network, read_policy
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.windowed import Windowed
from bcnoise.sim.conditions import Conditions


@dataclass(frozen=True)
class GivenPolicy:
    name: str
    spec: str
    origin: Origin
    network: Network | None = None  # None for a policy from outside, which is opened once its spaces are known

    def own_spaces(self) -> Spaces | None:
        """What it reads, if its file says so."""
        if self.network is not None:
            return self.network.spaces
        path = Path(self.spec)
        return declared_spaces(path) if path.suffix.lower() == ".onnx" and path.is_file() else None

    def own_sigma(self) -> float | None:
        """The noise of its run's own evaluation."""
        saved = self.origin.settings
        sigma: float | None = saved.get("sigma") if saved.get("eval_sigma") is None else saved["eval_sigma"]
        return sigma

    def history(self) -> list[Json]:
        if self.origin.train is None or self.network is None or is_label(self.spec):
            return []
        entries = self._run.history()
        with reading(self._run.folder, "a run's learning curves"):
            return [entry for entry in entries if entry["update"] <= (self.origin.updates or 0)]

    def conditions(self) -> Conditions:
        """Those of its training, which for the first release follow from its settings."""
        if self.origin.conditions is not None:
            return self.origin.conditions
        saved = {key: self.origin.settings.get(key) for key in ("env_kwargs", "engine")}
        saved |= {"env": self.origin.env, "max_episode_steps": self._first_release_time_limit()}
        with reading(Path(self.spec), POLICY_FILE.what):
            return Conditions.model_validate({key: value for key, value in saved.items() if value is not None})

    def knows_time_limit(self) -> bool:
        if (known := self.origin.conditions) is None:
            return self._first_release_time_limit() is not None
        return bool(known.engine or known.max_episode_steps)

    def training_dataset(self) -> Dataset | None:
        """If it is still where the run left it."""
        with suppress(InputError):
            dataset = Dataset(self._run.folder / str(self._run.read_record().get("dataset")))
            if dataset and dataset[0].content_digest in self.origin.trained_on:
                return dataset
        return None

    @property
    def _run(self) -> Run:
        folder = Path(self.spec).parent
        return Run(folder.parent if folder.name == "snapshots" else folder)

    def _first_release_time_limit(self) -> int | None:
        if given := self.origin.settings.get("max_episode_steps"):
            return int(given)
        if registration := gymnasium.registry.get((self.origin.env or "").rpartition(":")[2]):
            return registration.max_episode_steps
        dataset = self.training_dataset()
        return None if dataset is None else dataset.manifest.max_episode_steps


def open_policies(specs: Iterable[str], models: Sequence[str] = (), snapshots: bool = False) -> list[GivenPolicy]:
    sources = [source for spec in specs for source in _sources(spec, snapshots)]
    sources = list({source.resolve() if isinstance(source, Path) else source: source for source in sources}.values())
    policies = []
    for source, name in zip(sources, _names(sources), strict=True):
        network = None
        if isinstance(source, Path) and _is_own_file(source):
            network = read_policy(source, models)
        elif isinstance(source, str) and is_label(source):
            given = labelled_object(source, "policy")
            network = given if isinstance(given, Network) else None
        recorded = network.origin if network else {}
        if isinstance(source, Path) and names_c_file(source):
            recorded = read_description(source).origin
        elif isinstance(source, Path) and source.suffix.lower() == ".onnx":
            recorded = {"settings": declared_precautions(source)}
        with reading(Path(source), POLICY_FILE.what):
            origin = Origin.model_validate(recorded)
        policies.append(GivenPolicy(name, str(source), origin, network))
    return policies


def executing(policies: Sequence[GivenPolicy], count: int) -> list[GivenPolicy]:
    """Each of them, running `count` actions of its chunk before it looks again."""
    changed = []
    for one in policies:
        chunk = one.network.window.chunk if isinstance(one.network, Windowed) else 1
        if one.network is None:
            raise InputError(f"--execute is for bcnoise's own runs and policy files, and {one.name} is not one.")
        if count > chunk:
            raise InputError(f"--execute is {count}, and {one.name} predicts only {chunk} at a time.")
        changed.append(replace(one, network=one.network.executing(count)) if isinstance(one.network, Windowed) else one)
    return changed


def _sources(spec: str, snapshots: bool) -> Sequence[Path | str]:
    """A path that exists is a path, whatever else its name could mean."""
    path = Path(spec).expanduser()
    if snapshots or (path.name == "snapshots" and path.is_dir()):
        folder = path if path.name == "snapshots" else Run(path).snapshots
        if found := sorted(folder.glob("*.safetensors")):
            return found
        raise InputError(f"{path} has no snapshots.")
    if names_policy_code(spec) or not (is_path(spec) or path.exists()):
        return [spec]
    holds_an_agent = path.is_dir() and not (path / POLICY).exists() and any(path.glob("*.zip"))
    if not path.exists() and path.with_name(f"{path.name}.zip").exists():
        return [path.with_name(f"{path.name}.zip")]
    if path.suffix.lower() == ".h":
        raise InputError(f"{path} is a header. Name the source file, {path.with_suffix('.c')}.")
    return [path if holds_an_agent else policy_file(path)]


def _is_own_file(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() not in (".onnx", ".zip", ".c")


def _names(sources: Sequence[Path | str]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""

    def parts(source: Path | str) -> tuple[str, ...]:
        if isinstance(source, str):
            return (source, short_name(source)) if is_label(source) else (source,)
        path = source.resolve()
        return (path.parent if path.name == POLICY else path.with_suffix("") if _is_own_file(path) else path).parts

    labels = [parts(source) for source in sources]
    depth = 1
    while len({label[-depth:] for label in labels}) < len(set(labels)):
        depth += 1
    return [
        label[-depth:][0] if isinstance(source, str) else "/".join(label[-depth:])
        for source, label in zip(sources, labels, strict=True)
    ]

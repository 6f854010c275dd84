"""A candidate is a policy that `eval` or `export` is given: one of bcnoise's own, or any other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from bcnoise import migrations
from bcnoise.config.runs import Run
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.objects import is_label
from bcnoise.core.spaces import Spaces
from bcnoise.experts.specs import PolicyFile, PolicySpec, parse_spec
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.own_code import Confirmed
from bcnoise.imitator.policy import Imitator


@dataclass(frozen=True)
class Candidate:
    """A candidate has a name that tells it from the others, and what its file says of its origin."""

    name: str
    spec: PolicySpec
    origin: Origin
    imitator: Imitator | None = None  # None for a policy from outside, which is opened once its spaces are known

    def own_spaces(self) -> Spaces | None:
        """Give what it reads, if its file says so."""
        return self.imitator.spaces if self.imitator else self.spec.declared_spaces()

    def own_sigma(self) -> float | None:
        """Give the noise of its run's own evaluation."""
        saved = self.origin.settings
        sigma: float | None = saved.get("sigma") if saved.get("eval_sigma") is None else saved["eval_sigma"]
        return sigma

    @property
    def run(self) -> Run:
        """Return the folder that its file is in, which may no longer be its run's."""
        folder = Path(self.spec.text).parent
        return Run(folder.parent if folder.name == "snapshots" else folder)

    def history(self) -> list[Json]:
        """Give its run's learning curves, up to its own update."""
        if self.origin.train is None or self.imitator is None or is_label(self.spec.text):
            return []
        return [entry for entry in self.run.history() if entry["update"] <= (self.origin.updates or 0)]

    def executing(self, count: int) -> Self:
        """Give the candidate that runs `count` actions of its chunk before it looks again."""
        if self.imitator is None:
            raise InputError(f"--execute is for bcnoise's own runs and policy files, and {self.name} is not one.")
        chunk = self.imitator.window.chunk
        if count > chunk:
            raise InputError(f"--execute is {count}, and {self.name} predicts only {chunk} at a time.")
        return replace(self, imitator=self.imitator.executing(count))

    def for_task(self, task: str | None) -> Self:
        """Give the candidate that does this task, if one is named."""
        if task is None:
            return self
        if self.imitator is None:
            raise InputError(f"--task is for bcnoise's own runs and policy files, and {self.name} is not one.")
        return replace(self, imitator=self.imitator.for_task(task))


def open_candidates(texts: Iterable[str], confirmed: Confirmed, snapshots: bool = False) -> list[Candidate]:
    """Open the policies that the texts name, or their snapshots. A policy that is named twice counts once."""
    found = [spec for text in texts for spec in _specs_in(text, snapshots)]
    specs = list({spec.identity: spec for spec in found}.values())
    candidates = []
    for spec, name in zip(specs, _names(specs), strict=True):
        imitator = spec.imitator(confirmed)
        recorded = imitator.origin if imitator else spec.origin()
        with reading(Path(spec.text), POLICY_FILE.what):
            origin = Origin.model_validate(recorded)
        origin = origin.replace(settings=migrations.settings(origin.settings))
        candidates.append(Candidate(name, spec, origin, imitator))
    return candidates


def _specs_in(text: str, snapshots: bool) -> list[PolicySpec]:
    path = Path(text).expanduser()
    if not (snapshots or (path.name == "snapshots" and path.is_dir())):
        return [parse_spec(text, under_test=True).of_its_file()]
    folder = path if path.name == "snapshots" else Run(path).snapshots
    if files := sorted(folder.glob("*.safetensors")):
        return [PolicyFile(str(file)) for file in files]
    raise InputError(f"{path} has no snapshots.")


def _names(specs: Sequence[PolicySpec]) -> list[str]:
    """Give the shortest ends of the paths that tell them apart."""
    parts = [spec.name_parts for spec in specs]
    depth = 1
    while len({own[-depth:] for own in parts}) < len(set(parts)):
        depth += 1
    ends = [own[-depth:] for own in parts]
    return [end[0] if is_label(own[0]) else "/".join(end) for own, end in zip(parts, ends, strict=True)]

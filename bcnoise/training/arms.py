"""A study has an arm for each combination of method, noise, dataset size and the values of `--vary`."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue

from bcnoise.config.settings import VARIABLE, StudySettings, TrainSettings, variations
from bcnoise.config.validation import chosen_from, validate
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.seeds import derive_seed
from bcnoise.training.methods import METHODS, method_for

_MOST_ARMS = 10_000
_OWN_FLAGS = {"method": "--methods", "sigma": "--sigmas", "episodes": "--episodes", "seed": "--seeds"}
_SEPARATORS = {"hidden": "x", "observe": "+", "relative_to": "+"}  # within one value that is a list


@dataclass(frozen=True)
class Treatment:
    """A treatment is what sets one arm apart from the others."""

    method: str
    sigma: float
    episodes: int
    varied: Json

    def plain(self) -> "Treatment":
        """Return the arm that this one is compared with: plain cloning, with no noise and no queries."""
        without_queries = {"queries": 0} if "queries" in self.varied else {}
        return replace(self, method="bc", sigma=0.0, varied=self.varied | without_queries)

    def undisturbed(self) -> "Treatment":
        """Return the arm in which the expert demonstrates from the same starts without noise. DART's own has noise."""
        return replace(self, method=METHODS[self.method].undisturbed_by or self.method, sigma=0.0)

    def task_name(self, repeat: int) -> str:
        """Name one run's task. The name is used for files, so a digest stands for a value that is not plain text."""
        words = [name + _as_word(value) for name, value in self.varied.items()]
        safe = [word if re.fullmatch(r"[a-z\d_.-]{1,40}", word) else digest_of(repr(word).encode()) for word in words]
        return "-".join([self.method, f"sigma{self.sigma!r}", f"episodes{self.episodes}", *safe, f"seed{repeat}"])

    def settings(self, repeat: int, study: StudySettings) -> TrainSettings:
        """Return one run's settings. Arms share their training seeds, so that their differences are paired."""
        shared = study.model_dump(include=set(TrainSettings.model_fields) - {"out", "resume"})
        own = {"method": self.method, "sigma": self.sigma, "episodes": self.episodes, **self.varied}
        return validate(TrainSettings, shared | own | {"seed": derive_seed(study.seed, "replicates", repeat)})


def treatments_of(settings: StudySettings) -> list[Treatment]:
    """List a study's different arms, and refuse any whose settings are not valid."""
    try:
        varied = {_variable_setting(name): values for name, values in variations(settings.vary).items()}
    except ValueError as error:
        raise InputError(f"{str(error).rstrip('.')}.") from None
    axes: list[Any] = [settings.methods, sorted(settings.sigmas), sorted(settings.episodes), *varied.values()]
    if math.prod(map(len, axes)) > _MOST_ARMS:
        raise InputError(f"The study has more than {_MOST_ARMS:,} arms. Vary fewer values.")
    for method in settings.methods:
        chosen_from(METHODS, "methods", method)
    treatments: dict[str, Treatment] = {}
    for method, sigma, episodes, *values in itertools.product(*axes):
        parsed = {name: _parsed_value(name, value) for name, value in zip(varied, values, strict=True)}
        written = Treatment(method, sigma, episodes, parsed)
        checked = method_for(written.settings(0, settings)).settings.model_dump(mode="json")
        treatment = replace(written, varied={name: checked[name] for name in varied})
        treatments[treatment.task_name(0)] = treatment
    return list(treatments.values())


def with_its_data(given: StudySettings, recorded: TrainSettings) -> StudySettings:
    """Take the noise, the size and the recipe from a run on the study's stored episodes, which has them filled in."""
    if "sigmas" in given.model_fields_set and given.sigmas != (recorded.sigma,):
        raise InputError("--sigmas is noise for collecting, and --data is already collected. Leave it out.")
    decided = ("recipe", "data", "observe", "camera", "noise", "sigma_scale", *given.decided_by_recipes())
    episodes = given.episodes if "episodes" in given.model_fields_set else (recorded.episodes,)
    filled = {name: getattr(recorded, name) for name in decided} | {"sigmas": (recorded.sigma,), "episodes": episodes}
    return given.model_copy(update=filled)


def as_one_run(study: StudySettings) -> TrainSettings:
    """Return the settings that the user has given a study, as those of a run on all of its stored episodes."""
    shared = set(TrainSettings.model_fields) - {"out", "resume", "episodes"}
    return validate(TrainSettings, study.model_dump(include=shared, exclude_unset=True))


def _as_word(value: JsonValue) -> str:
    return "x".join(map(str, value)) if isinstance(value, list) else str(value)


def _variable_setting(written: str) -> str:
    name = written.lower().lstrip("-").replace("-", "_")
    if own := _OWN_FLAGS.get(name) or _OWN_FLAGS.get(name.removesuffix("s")):
        raise InputError(f"--vary cannot change {written}, which has a flag of its own in a study: {own}.")
    if name not in VARIABLE:
        choices = ", ".join(sorted(one.replace("_", "-") for one in VARIABLE))
        raise InputError(f"--vary cannot change {written} in a study. Choose among {choices}.")
    return name


def _parsed_value(name: str, value: JsonValue) -> JsonValue:
    if value == "none":
        return [] if name in _SEPARATORS else None
    if name in _SEPARATORS and isinstance(value, str):
        text = value.lower().replace("×", "x") if name == "hidden" else value
        return [*text.split(_SEPARATORS[name])]
    return value

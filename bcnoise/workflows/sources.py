"""Where a training run's demonstrations come from: an expert in an environment, or a stored dataset."""

import logging
from dataclasses import dataclass

from bcnoise.configuration import check_confirmed, validate
from bcnoise.datasets.store import MANIFEST, Dataset, open_dataset
from bcnoise.envs import Environment, family
from bcnoise.errors import InputError
from bcnoise.experts.loading import Expert, absolute_spec
from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.policy import Actor
from bcnoise.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.spaces import Spaces
from bcnoise.workflows.setting_up import environment_for, tried_expert

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    settings: TrainSettings  # with what was left open filled in
    spaces: Spaces
    env: Environment | None
    expert: Expert | None
    stored: Dataset | None = None
    stored_noise: Noise | None = None  # if the stored episodes have one known law

    @property
    def collector(self) -> tuple[Environment, Actor] | None:
        return (self.env, self.expert.policy) if self.stored is None and self.env and self.expert else None

    @property
    def expert_record(self) -> Json | None:
        if self.expert:
            return self.expert.to_json()
        return None if self.stored is None else self.stored.manifest.expert


def open_sources(settings: TrainSettings) -> Sources:
    if settings.data is not None:
        return _from_dataset(settings, open_dataset(settings.data))
    assert settings.env is not None
    env = environment_for(settings.env, settings)
    expert = tried_expert(absolute_spec(settings.expert), env)
    filled = {"env": env.id, "expert": expert.spec, "episodes": settings.episodes or DEFAULT_EPISODES}
    return Sources(settings.model_copy(update=filled), env.spaces, env, expert)


def _from_dataset(given: TrainSettings, dataset: Dataset) -> Sources:
    count = given.episodes or len(dataset)
    if not 0 < count <= len(dataset):
        raise InputError(f"{dataset.folder} has {len(dataset)} episodes, and training needs {max(count, 1)}.")
    laws = {dataset[at].noise_law for at in range(count)}
    noise = laws.pop() if len(laws) == 1 else None
    sigma = noise.sigma if noise else 0.0
    if "sigma" in given.model_fields_set and given.sigma != sigma:
        raise InputError(
            f"--sigma {given.sigma:g} is noise for collecting, and {dataset.folder} is already collected "
            f"({'mixed or unknown noise' if noise is None else noise}). To evaluate under noise, use --eval-sigma."
        )
    inherited = _recorded_sources(given, dataset) | {"noise": noise.law if noise else "gaussian"}
    filled = {"episodes": count, "sigma": sigma, "data": dataset.folder.absolute()}
    settings = validate(TrainSettings, inherited | given.model_dump(exclude_unset=True) | filled)

    # What the user named must open; what only the dataset names is done without.
    env = expert = None
    try:
        if settings.env is not None:
            env = environment_for(settings.env, settings)
        if settings.expert is not None and env is not None:
            expert = tried_expert(absolute_spec(settings.expert), env)
    except InputError as error:
        if (given.expert if env else given.env) is not None:
            raise
        log.warning("Going on without the dataset's %s. %s", "expert" if env else "environment", error)
    if given.expert is not None and env is None:
        raise InputError("--expert needs an environment to act in: give --env too.")
    if env:
        dataset.spaces.check_fit(dataset.folder, env.spaces, env.id)
    recorded = dataset.manifest.expert
    if expert and recorded and recorded.get("fingerprint") != expert.fingerprint:
        log.warning("The expert %s is not the one that labelled %s.", expert.spec, dataset.folder)
    settings = settings.model_copy(update={"env": env and env.id, "expert": expert and expert.spec})
    return Sources(settings, env.spaces if env else dataset.spaces, env, expert, dataset, noise)


def _recorded_sources(given: TrainSettings, dataset: Dataset) -> Json:
    """The settings that the manifest supplies, unless the user moves to another environment."""
    manifest = dataset.manifest
    if given.resume or manifest.env is None:
        return {}
    if given.env and family(given.env) != family(manifest.env):
        log.warning("%s was recorded on %s, not on %s.", dataset.folder, manifest.env, given.env)
        return {}
    recorded = manifest.model_dump(include={"env", "env_kwargs", "max_episode_steps", "engine"}, exclude_none=True)
    recorded["expert"] = (manifest.expert or {}).get("spec")
    check_confirmed(dataset.folder / MANIFEST, recorded, given.model_dump())
    return recorded

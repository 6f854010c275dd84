"""Where a training run's demonstrations come from: an expert in an environment, or a stored dataset."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from bcnoise.config.conflicts import without_overruled_success
from bcnoise.config.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.config.validation import validate
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, check_writable
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn, warn_of_all
from bcnoise.core.policy import Actor
from bcnoise.core.records import ExpertRecord
from bcnoise.core.spaces import CAMERA
from bcnoise.datasets.audit import warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.store import MANIFEST, Dataset, Manifest, open_dataset
from bcnoise.experts.loading import Expert, absolute_spec
from bcnoise.sim.actors import IdleActor
from bcnoise.sim.checks import check_environment
from bcnoise.sim.conditions import Conditions, all_in_words
from bcnoise.sim.environment import Environment, family
from bcnoise.training.queries import Oracle, oracle_for
from bcnoise.training.view import View, view_for
from bcnoise.workflows.steps.defaults import with_defaults, with_defaults_for_joint_targets
from bcnoise.workflows.steps.opening import checked_expert, environment_for, manifest_for


@dataclass(frozen=True)
class Sources:
    settings: TrainSettings  # with what was left open filled in
    view: View
    env: Environment | None
    expert: Expert | None
    stored: Dataset | None = None
    stored_noise: Noise | None = None  # if the stored episodes have one known law

    @property
    def collector(self) -> tuple[Environment, Actor] | None:
        return (self.env, self.expert.policy) if self.stored is None and self.env and self.expert else None

    def oracle(self) -> Oracle | None:
        return oracle_for(self.settings, self.view, self.env, self.expert.policy if self.expert else None)

    @property
    def conditions(self) -> Conditions:
        if self.env:
            return self.env.conditions
        return Conditions() if self.stored is None else self.stored.manifest.conditions

    @property
    def repeatable(self) -> bool:
        """Whether collecting again gives the same episodes."""
        return bool(self.env and self.expert and not self.env.serial and self.expert.scatter is None)

    def new_manifest(self) -> Manifest:
        assert self.env is not None and self.expert is not None
        return manifest_for(self.env, self.expert, self.settings)

    @property
    def expert_record(self) -> ExpertRecord | None:
        if self.expert:
            return self.expert.record
        return None if self.stored is None else self.stored.manifest.expert


def open_sources(settings: TrainSettings) -> Sources:
    if settings.data is not None:
        return _from_dataset(settings, open_dataset(settings.data))
    assert settings.env is not None
    env = environment_for(settings.env, settings, camera=settings.camera)
    view = view_for(settings, env.spaces)
    env, expert = checked_expert(absolute_spec(settings.expert), env, settings)
    if not settings.resume:
        check_writable(Path("data"), "The demonstrations go there: run the command in another directory.")
    filled = {"env": env.id, "expert": expert.spec, "episodes": settings.episodes or DEFAULT_EPISODES}
    return Sources(with_defaults(settings.model_copy(update=filled), [(settings, view.spaces)]), view, env, expert)


def _from_dataset(given: TrainSettings, dataset: Dataset) -> Sources:
    count = given.episodes or len(dataset)
    if not 0 < count <= len(dataset):
        raise InputError(f"{dataset.folder} has {len(dataset)} episodes, and training needs {max(count, 1)}.")
    dataset.check_undamaged()
    laws = {dataset[at].noise_law for at in range(count)}
    noise = laws.pop() if len(laws) == 1 else None
    sigma = noise.sigma if noise else 0.0
    if "sigma" in given.model_fields_set and given.sigma != sigma:
        raise InputError(
            f"--sigma {given.sigma:g} is noise for collecting, and {dataset.folder} is already collected "
            f"({'mixed or unknown noise' if noise is None else noise}). To evaluate under noise, use --eval-sigma."
        )
    inherited: Json = _recorded_sources(given, dataset) | {"noise": noise.law if noise else "gaussian"}
    if noise and noise.scale:
        inherited["sigma_scale"] = noise.scale
    filled: Json = {"episodes": count, "sigma": sigma, "data": dataset.folder.absolute()}
    filled["camera"] = dataset.manifest.camera
    if given.camera and given.camera != dataset.manifest.camera:
        raise InputError(f"--camera films while collecting, and {dataset.folder} is already collected. Leave it out.")
    filled["env_kwargs"] = inherited.get("env_kwargs", {}) | given.env_kwargs
    settings = validate(TrainSettings, inherited | given.model_dump(exclude_unset=True) | filled)
    warn_of_all(dataset.manifest.warnings)

    # What the user named must open; what only the dataset names is done without.
    env = expert = None
    try:
        if settings.env is not None:
            env = environment_for(settings.env, settings, camera=settings.camera)
            if dataset.spaces.sizes != env.spaces.sizes and not env.camera and not dataset.spaces.images:
                env = env.with_flat_images()
        if settings.expert is not None and env is not None:
            env, expert = checked_expert(absolute_spec(settings.expert), env, settings)
    except InputError as error:
        if (given.expert if env else given.env) is not None:
            raise
        warn(f"Going on without the dataset's {'expert' if env else 'environment'}. {error}")
    if given.expert is not None and env is None:
        raise InputError("--expert needs an environment to act in: give --env too.")
    if env:
        dataset.spaces.check_fit(dataset.folder, env.spaces, env.id)
        dataset.arrange_for(env.spaces)
        _warn_of_other_conditions(dataset, env)
        if expert is None:
            env, _ = check_environment(env, IdleActor(env.spaces), settings.workers)
    else:
        settings = with_defaults_for_joint_targets(settings, dataset)
    spaces = replace(env.spaces, images=dataset.spaces.images) if env else dataset.spaces
    view = view_for(settings, spaces, dataset.observation_columns)
    if env and CAMERA not in view.spaces.names:
        env = env.without_camera()
    settings.check_sigma_scale(spaces.action_size)
    if dataset[0].index is None:  # imported, perhaps without this environment
        warn_of_actions_outside(itertools.islice(dataset, count), spaces)
        warn_of_long_episodes(map(len, itertools.islice(dataset, count)), env.horizon if env else None)
    recorded = dataset.manifest.expert
    if expert and recorded and recorded.fingerprint != expert.fingerprint:
        warn(f"The expert {expert.spec} is not the one that labelled {dataset.folder}.")
    settings = settings.model_copy(update={"env": env and env.id, "expert": expert and expert.spec})
    settings = with_defaults(settings, [(settings, view.spaces)], env is not None, has_expert=recorded is not None)
    return Sources(settings, view, env, expert, dataset, noise)


def _warn_of_other_conditions(dataset: Dataset, env: Environment) -> None:
    recorded = dataset.manifest.conditions.values_unlike(env.conditions)
    if not dataset.manifest.knows_time_limit:
        recorded.pop("max_episode_steps", None)
    if recorded:
        ours = {name: getattr(env.conditions, name) for name in recorded}
        warn(f"{dataset.folder} was recorded with {all_in_words(recorded)}, and this run has {all_in_words(ours)}.")


def _recorded_sources(given: TrainSettings, dataset: Dataset) -> Json:
    """The settings that the manifest supplies, unless the user moves to another environment."""
    manifest = dataset.manifest
    if given.resume or manifest.env is None:
        return {}
    if given.env and family(given.env) != family(manifest.env):
        return {}
    recorded = manifest.model_dump(
        include={
            "env",
            "env_kwargs",
            "max_episode_steps",
            "engine",
            "parallel_episodes",
            "success_key",
            "success_when",
            "cost_key",
        },
        exclude_none=True,
    )
    recorded["expert"] = manifest.expert.spec if manifest.expert else None
    if given.expert is None or absolute_spec(given.expert) == recorded["expert"]:
        recorded["statistics"] = manifest.statistics
    check_confirmed(dataset.folder / MANIFEST, recorded, given.model_dump())
    return without_overruled_success(recorded, given.model_dump())

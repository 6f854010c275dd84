"""A run learns from an expert in an environment or from a stored dataset, and that decides its recipe."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bcnoise.config.conflicts import changes_nothing, without_overruled_success
from bcnoise.config.recipes import recipe_for
from bcnoise.config.settings import DEFAULT_EPISODES, OF_THE_EXPERT, TrainSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.config.validation import validate
from bcnoise.core.column_names import key_of_each_value
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, check_writable
from bcnoise.core.lerobot import JOINTS
from bcnoise.core.noise import Noise
from bcnoise.core.notices import tell, warn, warn_of_all
from bcnoise.core.records import ExpertRecord
from bcnoise.core.seeds import Purpose
from bcnoise.core.spaces import CAMERA, Spaces
from bcnoise.datasets.audit.view import View
from bcnoise.datasets.checks import warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.joining import open_datasets
from bcnoise.datasets.manifest import MANIFEST, Manifest, manifest_for
from bcnoise.datasets.store import Dataset
from bcnoise.experts.checks import checked_expert, opened_expert, tried_expert
from bcnoise.experts.loading import Expert
from bcnoise.experts.specs import parse_spec
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.actors import IdleActor
from bcnoise.sim.checks import check_environment
from bcnoise.sim.conditions import Conditions, all_in_words
from bcnoise.sim.environment import Environment
from bcnoise.sim.from_settings import as_opened, environment_for
from bcnoise.sim.ids import family
from bcnoise.sim.loop import Rollout
from bcnoise.sim.plan import EpisodePlan
from bcnoise.training.devices import check_device
from bcnoise.training.lessons import Lessons, lessons_from
from bcnoise.training.limits import limits_for
from bcnoise.training.methods import check_all_are_used, method_for
from bcnoise.training.observing import blueprint_for, observed_spaces, observing_as_its_teacher
from bcnoise.training.queries import Oracle, oracle_for
from bcnoise.training.safeguards import with_safeguards
from bcnoise.training.starting import as_its_start, policy_to_start_from, starting_from


@dataclass(frozen=True)
class Sources:
    """A run's sources are its environment, its expert and its stored dataset, of which some may be missing."""

    settings: TrainSettings  # with what was left open filled in
    blueprint: Blueprint
    env: Environment | None
    expert: Expert | None
    stored: Dataset | None = None
    stored_noise: Noise | None = None  # if the stored episodes have one known law
    lessons: Lessons | None = None  # what it learns of the stored episodes

    @property
    def demonstration(self) -> Rollout | None:
        """Return the rollout in which the expert demonstrates, unless the episodes are stored ones."""
        if self.stored is not None or self.env is None or self.expert is None:
            return None
        noise = self.settings.noise_at(self.settings.sigma)
        return Rollout(self.env, self.expert.policy, self.settings.seed, "training", (), noise)

    @property
    def name(self) -> str:
        """Return what the run's folder and its dataset are named after."""
        if self.env and self.settings.has_target:
            return f"{self.env.name}-until"
        return f"{self.env.name if self.env else 'data'}-{self.settings.method}-sigma{self.settings.sigma:g}"

    @property
    def evaluation_noise(self) -> Noise:
        settings = self.settings
        return settings.noise_at(settings.sigma if settings.eval_sigma is None else settings.eval_sigma)

    def plan(self, purpose: Purpose, episodes: int) -> EpisodePlan | None:
        """Return the episodes to try an imitator on, if there is an environment."""
        if self.env is None:
            return None
        plan = EpisodePlan(self.env, self.settings.seed, episodes, purpose, self.evaluation_noise)
        return self.expert.in_plan(plan, self.settings.guard, self.settings.alpha) if self.expert else plan

    def oracle(self) -> Oracle | None:
        return oracle_for(self.settings, self.blueprint, self.env, self.expert.policy if self.expert else None)

    @property
    def conditions(self) -> Conditions:
        if self.env:
            return self.env.conditions
        return Conditions() if self.stored is None else self.stored.manifest.conditions

    @property
    def repeatable(self) -> bool:
        """Say whether collecting again gives the same episodes."""
        return bool(self.env and self.expert and not self.env.in_this_process and self.expert.scatter is None)

    def new_manifest(self) -> Manifest:
        assert self.env is not None and self.expert is not None
        return manifest_for(self.env, self.expert, self.settings)

    @property
    def expert_record(self) -> ExpertRecord | None:
        if self.expert:
            return self.expert.record
        return None if self.stored is None else self.stored.manifest.expert


def open_sources(given: TrainSettings) -> Sources:
    """Open what a run learns from, and refuse whatever would stop the training before any episode is collected."""
    method_for(given)
    if not given.has_target:
        check_all_are_used(given.provenance.named, [given], "--method")
    if given.as_recorded and not given.data:
        raise changes_nothing("as_recorded", "--data")
    start = policy_to_start_from(given)
    if start:
        given = as_its_start(given, start)
    sources = _from_dataset(given, open_datasets(given.data), start) if given.data else _from_the_expert(given, start)
    if start:
        view = sources.lessons.view if sources.lessons else None
        sources = replace(sources, blueprint=starting_from(start, sources.blueprint, view))
    if sources.lessons and sources.expert_record is None:
        sources = replace(sources, blueprint=with_safeguards(sources.blueprint, sources.lessons))
    check_device(given.accelerator)
    sources.oracle()
    if given.guard is not None and sources.expert is None:
        raise InputError("--guard needs an expert to take over: give --env and --expert.")
    if given.model and given.provenance.named & {"hidden", "activation"}:
        tell("--hidden and --activation shape the built-in MLP, and are not used with --model.")
    return sources


def _from_the_expert(given: TrainSettings, start: Imitator | None) -> Sources:
    assert given.env is not None
    env = environment_for(given.env, given, camera=given.camera)
    expert = opened_expert(parse_spec(given.expert).absolute, env, given)
    given = observing_as_its_teacher(given, env.spaces, expert.reads)
    pictures = bool(observed_spaces(given, env.spaces).images)
    settings = given.following(recipe_for(pictures=pictures, expert=True, target=given.has_target))
    blueprint = blueprint_for(settings, env.spaces, backbone=start.encoder.backbone if start else None)
    env, expert = tried_expert(env, expert, settings)
    if not settings.resume:
        check_writable(Path("data"), "The demonstrations go there: run the command in another directory.")
    filled = as_opened(env) | {"expert": expert.spec, "episodes": settings.episodes or DEFAULT_EPISODES}
    if given.has_target:
        filled |= limits_for(given, blueprint, env, expert.policy)
    return Sources(settings.model_copy(update=filled), blueprint, env, expert)


def _from_dataset(given: TrainSettings, dataset: Dataset, start: Imitator | None) -> Sources:
    count = given.episodes or len(dataset)
    if not 0 < count <= len(dataset):
        raise InputError(f"{dataset.name} has {len(dataset)} episodes, and training needs {max(count, 1)}.")
    dataset.check_undamaged()
    laws = {dataset[at].noise_law for at in range(count)}
    noise = laws.pop() if len(laws) == 1 else None
    settings = _as_recorded(given, dataset, count, noise)
    warn_of_all(dataset.manifest.warnings)

    env, expert = _opened_where_they_can_be(given, settings, dataset)
    if env:
        dataset.spaces.check_fit(dataset.folder, env.spaces, env.id)
        dataset.arrange_for(env.spaces)
        _warn_of_other_conditions(dataset, env)
    elif start:
        dataset.arrange_for(start.spaces.recorded, start.origin.get("observation_columns"))
    if start:
        dataset.arrange_actions_for(start.origin.get("action_names"))
    lessons = lessons_from(dataset, settings, start)
    if env and (lessons.view.tasks or (start and start.window.tasks)):
        _do_without_the_environment(given, dataset)
        env = expert = None
    if env and expert is None:
        env, _ = check_environment(env, IdleActor(env.spaces), settings.workers)

    spaces = replace(env.spaces, images=dataset.spaces.images) if env else dataset.spaces
    settings = observing_as_its_teacher(settings.with_provenance(given.provenance), spaces, _read_by(dataset, expert))
    settings = _following_its_recipe(settings, lessons.view, spaces)
    blueprint = blueprint_for(settings, spaces, lessons.view, start.encoder.backbone if start else None)
    if env and CAMERA not in blueprint.spaces.names:
        env = env.without_camera()

    settings.check_sigma_scale(spaces.action_size)
    if dataset[0].index is None:  # imported, perhaps without this environment
        warn_of_actions_outside(itertools.islice(dataset, count), spaces)
        warn_of_long_episodes(map(len, itertools.islice(dataset, count)), env.horizon if env else None)
    recorded = dataset.manifest.expert
    if expert and recorded and recorded.fingerprint != expert.fingerprint:
        warn(f"The expert {expert.spec} is not the one that labelled {dataset.folder}.")
    opened = as_opened(env) if env else {"env": None}
    settings = settings.model_copy(update=opened | {"expert": expert and expert.spec})
    return Sources(settings, blueprint, env, expert, dataset, noise, lessons)


def _do_without_the_environment(given: TrainSettings, dataset: Dataset) -> None:
    """An environment does not say which task to do, so a policy with several cannot be tried there unasked."""
    problem = f"{dataset.name} has several tasks, and an environment does not say which to do."
    remedy = "evaluate each task afterwards with `bcnoise eval RUN --env ID --task NAME`"
    if given.env is not None:
        raise InputError(f"{problem} Leave out --env, and {remedy}.")
    warn(f"{problem} Nothing is run there, so {remedy}.")


def _read_by(dataset: Dataset, expert: Expert | None) -> Sequence[str] | None:
    """Return the keys that the dataset's labels were computed from, as it records them or as its expert shows."""
    recorded = dataset.manifest.expert
    if recorded and recorded.reads:
        return recorded.reads
    return expert.reads if expert else None


def _as_recorded(given: TrainSettings, dataset: Dataset, count: int, noise: Noise | None) -> TrainSettings:
    """Fill in the settings that the dataset decides, and refuse those that would have changed its collection."""
    sigma = noise.sigma if noise else 0.0
    if "sigma" in given.model_fields_set and given.sigma != sigma:
        raise InputError(
            f"--sigma {given.sigma:g} is noise for collecting, and {dataset.folder} is already collected "
            f"({'mixed or unknown noise' if noise is None else noise}). To evaluate under noise, use --eval-sigma."
        )
    if given.camera and given.camera != dataset.manifest.camera:
        raise InputError(f"--camera films while collecting, and {dataset.folder} is already collected. Leave it out.")
    recorded: Json = _recorded_sources(given, dataset) | {"noise": noise.law if noise else "gaussian"}
    if noise and noise.scale:
        recorded["sigma_scale"] = noise.scale
    fixed = {
        "episodes": count,
        "sigma": sigma,
        "data": [folder.absolute() for folder in dataset.folders],
        "camera": dataset.manifest.camera,
        "env_kwargs": recorded.get("env_kwargs", {}) | given.env_kwargs,
    }
    return validate(TrainSettings, recorded | given.model_dump(exclude_unset=True) | fixed)


def _opened_where_they_can_be(
    given: TrainSettings, settings: TrainSettings, dataset: Dataset
) -> tuple[Environment | None, Expert | None]:
    """Open the environment and the expert. One that fails is done without, unless the user has named it."""
    env = None
    expert = None
    try:
        if settings.env is not None:
            env = environment_for(settings.env, settings, camera=settings.camera)
            if dataset.spaces.sizes != env.spaces.sizes and not env.camera and not dataset.spaces.images:
                env = env.with_flat_images()
        if settings.expert is not None and env is not None:
            env, expert = checked_expert(parse_spec(settings.expert).absolute, env, settings)
    except InputError as error:
        named_by_the_user = given.expert if env else given.env
        if named_by_the_user is not None:
            raise
        warn(f"Going on without the dataset's {'expert' if env else 'environment'}. {error}")
    if given.expert is not None and env is None:
        raise InputError("--expert needs an environment to act in: give --env too.")
    return env, expert


def _following_its_recipe(settings: TrainSettings, view: View, spaces: Spaces) -> TrainSettings:
    seen = observed_spaces(settings, spaces, view)
    by_an_expert = view.dataset.manifest.expert is not None
    keys = key_of_each_value(spaces)
    joints = JOINTS in seen.names and [keys[at] for at in view.joints] == [key for key in keys if key == JOINTS]
    recipe = recipe_for(pictures=bool(seen.images), expert=by_an_expert, joints=joints)
    followed = settings.following(recipe, view.steps)
    if joints and followed.relative_to and "relative_to" not in settings.model_fields_set:
        tell(f"The actions follow {JOINTS}, so they are learnt as offsets from it. --relative-to none turns that off.")
    return followed


def _warn_of_other_conditions(dataset: Dataset, env: Environment) -> None:
    recorded = dataset.manifest.conditions.values_unlike(env.conditions)
    if not dataset.manifest.knows_time_limit:
        recorded.pop("max_episode_steps", None)
    if recorded:
        ours = {name: getattr(env.conditions, name) for name in recorded}
        warn(f"{dataset.folder} was recorded with {all_in_words(recorded)}, and this run has {all_in_words(ours)}.")


def _recorded_sources(given: TrainSettings, dataset: Dataset) -> Json:
    """Return the settings that the manifest supplies, unless the user moves to another environment."""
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
    if manifest.evaluated_in:
        recorded |= manifest.evaluated_in.model_dump(include={"env_kwargs", "max_episode_steps"}, exclude_none=True)
    recorded["expert"] = manifest.expert.spec if manifest.expert else None
    if given.expert is None or parse_spec(given.expert).absolute == recorded["expert"]:
        recorded |= manifest.model_dump(include=set(OF_THE_EXPERT))
    check_confirmed(dataset.folder / MANIFEST, recorded, given.model_dump())
    return without_overruled_success(recorded, given.model_dump())

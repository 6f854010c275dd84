"""The episodes that `eval` holds policies against: new rollouts, or a held-out dataset."""

import logging
from dataclasses import dataclass

from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.envs import Environment, family
from bcnoise.errors import InputError
from bcnoise.evaluation.benchmark import Benchmark, Protocol, premises_for
from bcnoise.evaluation.held_out import certifiable_noise
from bcnoise.evaluation.samples import Returns
from bcnoise.experts.loading import Expert, absolute_spec, has_bundled_expert
from bcnoise.files import FORMAT, Json
from bcnoise.noise import Noise
from bcnoise.processes import Workers
from bcnoise.reporting.video import check_renders
from bcnoise.settings import EvalSettings
from bcnoise.spaces import Spaces
from bcnoise.workflows.candidates import Stored
from bcnoise.workflows.setting_up import environment_for, tried_expert

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """The episodes to hold policies against, and what is recorded of them."""

    benchmark: Benchmark
    heading: Json  # `format`, `env`, `expert` and `gamma`
    evaluation: Json
    env: Environment | None = None
    expert: Expert | None = None


def open_trial(settings: EvalSettings, policies: list[Stored], workers: Workers) -> Trial:
    return _from_data(settings, policies) if settings.data else _from_rollouts(settings, policies, workers)


def _from_rollouts(settings: EvalSettings, policies: list[Stored], workers: Workers) -> Trial:
    if settings.env is None:
        raise InputError(f"{policies[0].name} records no environment. Give --env, or held-out episodes with --data.")
    env = environment_for(settings.env, settings)
    _check_fit(policies, env.spaces, env.id)
    # A run that had no expert gets none, since the bundled one is not whom it cloned.
    wanted = settings.expert or (policies[0].origin.train is None and has_bundled_expert(env))
    expert = tried_expert(absolute_spec(settings.expert), env) if wanted else None
    cloned = policies[0].origin.expert
    if expert and cloned and cloned.get("fingerprint") != expert.fingerprint:
        log.warning("The expert %s is not the one that %s cloned.", expert.spec, policies[0].name)
    if settings.video:
        if expert is None:
            raise InputError("--video shows the imitator beside its expert: give --expert.")
        check_renders(env, expert.policy)

    premises = premises_for(settings, env.id, env.horizon, env.registration.reward_threshold, len(policies))
    protocol = Protocol(env, settings.seed, settings.episodes)
    benchmark = Benchmark(premises, Noise(settings.noise, settings.sigma), settings.alpha, protocol)
    if expert:
        benchmark = benchmark.with_expert(expert.policy, workers)
    heading = {"format": FORMAT, "env": env.id, "expert": expert and expert.to_json(), "gamma": settings.gamma}
    return Trial(benchmark, heading, benchmark.to_json(), env, expert)


def _from_data(settings: EvalSettings, policies: list[Stored]) -> Trial:
    assert settings.data is not None
    dataset = open_dataset(settings.data)
    manifest, given = dataset.manifest, settings.model_fields_set
    _check_fit(policies, dataset.spaces, dataset.folder)
    _check_same_source(settings, policies, dataset)
    if "episodes" in given and settings.episodes > len(dataset):
        raise InputError(f"--episodes is {settings.episodes}, and {dataset.folder} has {len(dataset)}.")
    episodes = dataset[: settings.episodes if "episodes" in given else None]
    trained_on = {identity for stored in policies for identity in stored.origin.trained_on}
    noise = certifiable_noise(dataset.folder, episodes, policies[0].policy.spaces, trained_on)
    for name, recorded in (("sigma", noise.sigma), ("noise", noise.law)):
        if name in given and getattr(settings, name) != recorded:
            raise InputError(f"--{name} differs from the noise of {dataset.folder}, {noise}. Leave it out.")

    premises = premises_for(
        settings, manifest.env, manifest.max_episode_steps, manifest.reward_threshold, len(policies)
    )
    returns = Returns.of(episodes, settings.gamma)
    benchmark = Benchmark(premises, noise, settings.alpha, noisy=episodes, noisy_returns=returns)
    heading = {"format": FORMAT, "env": manifest.env, "expert": manifest.expert, "gamma": settings.gamma}
    return Trial(benchmark, heading, benchmark.to_json() | {"engine": manifest.engine})


def _check_same_source(settings: EvalSettings, policies: list[Stored], dataset: Dataset) -> None:
    manifest = dataset.manifest
    for owner, env in [*((stored.name, stored.origin.env) for stored in policies), ("--env", settings.env)]:
        if env and manifest.env and family(env) != family(manifest.env):
            raise InputError(f"{dataset.folder} comes from {manifest.env}, and {owner} has {env}.")
    for stored in policies:
        cloned = stored.origin.expert
        if cloned and manifest.expert and cloned.get("fingerprint") != manifest.expert.get("fingerprint"):
            raise InputError(
                f"Cannot certify from {dataset.folder}: it has another actor, {manifest.expert.get('spec')}, than "
                f"the expert that {stored.name} cloned. Collect episodes with that expert."
            )
    for name in ("env_kwargs", "max_episode_steps", "engine"):
        asked, recorded = getattr(settings, name), getattr(manifest, name)
        if manifest.env and None not in (asked, recorded) and asked != recorded:
            log.warning("The result holds for the episodes' %s, %s, and not for %s.", name, recorded, asked)


def _check_fit(policies: list[Stored], spaces: Spaces, owner: object) -> None:
    for stored in policies:
        stored.policy.spaces.check_fit(stored.name, spaces, owner)

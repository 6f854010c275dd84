"""The episodes that `eval` holds policies against: new rollouts, or a held-out dataset."""

from dataclasses import dataclass

from bcnoise.conditions import Conditions
from bcnoise.datasets.column_names import order_for
from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.envs import Environment
from bcnoise.errors import InputError
from bcnoise.evaluation.benchmark import Benchmark, Protocol, premises_for
from bcnoise.evaluation.held_out import certifiable_noise
from bcnoise.evaluation.samples import Returns
from bcnoise.experts.loading import Expert, absolute_spec, fitted_to, has_bundled_expert
from bcnoise.files import FORMAT, Json
from bcnoise.noise import Noise
from bcnoise.notices import warn, warn_of_all
from bcnoise.processes import Workers
from bcnoise.reporting.video import check_renders
from bcnoise.rollout.environment_check import check_environment
from bcnoise.settings import EvalSettings
from bcnoise.spaces import Spaces
from bcnoise.workflows.candidates import Stored
from bcnoise.workflows.held_out import conditions_of_episodes, seen_in_training, with_new_starts
from bcnoise.workflows.setting_up import checked_expert, environment_for


@dataclass(frozen=True)
class Trial:
    """The episodes to hold policies against, and what is recorded of them."""

    benchmark: Benchmark
    heading: Json  # `format`, `env`, `expert` and `gamma`
    evaluation: Json
    conditions: Conditions
    env: Environment | None = None
    expert: Expert | None = None


def open_trial(given: EvalSettings, settings: EvalSettings, policies: list[Stored], workers: Workers) -> Trial:
    """`settings` are those `given`, filled in from the runs."""
    return _from_data(given, settings, policies) if settings.data else _from_rollouts(settings, policies, workers)


def _from_rollouts(settings: EvalSettings, policies: list[Stored], workers: Workers) -> Trial:
    if settings.env is None:
        raise InputError(f"{policies[0].name} records no environment. Give --env, or held-out episodes with --data.")
    env = environment_for(settings.env, settings, settings.video)
    _check_fit(policies, env.spaces, env.id)
    # A run that had no expert gets none, since the bundled one is not whom it cloned.
    wanted = settings.expert or (policies[0].origin.train is None and has_bundled_expert(env))
    expert = None
    if wanted:
        env, expert = checked_expert(absolute_spec(settings.expert), env, settings)
    else:
        env, _ = check_environment(env, fitted_to(policies[0].policy, env.spaces), settings.workers)
    env = env.passing_over({start for stored in policies for start in stored.origin.starts})
    cloned = policies[0].origin.expert
    if expert and cloned and cloned.get("fingerprint") != expert.fingerprint:
        warn(f"The expert {expert.spec} is not the one that {policies[0].name} cloned.")
    if settings.video:
        if expert is None:
            raise InputError("--video shows the imitator beside its expert: give --expert.")
        check_renders(env, expert.policy)

    premises = premises_for(settings, env.id, env.horizon, env.registration.reward_threshold, len(policies))
    protocol = Protocol(env, settings.seed, settings.episodes)
    benchmark = Benchmark(premises, Noise(settings.noise, settings.sigma), settings.alpha, protocol)
    if expert:
        benchmark = benchmark.with_expert(expert.policy, workers, expert.scatter is not None)
    heading = {"format": FORMAT, "env": env.id, "expert": expert and expert.to_json(), "gamma": settings.gamma}
    return Trial(benchmark, heading, benchmark.to_json(), env.conditions, env, expert)


def _from_data(given: EvalSettings, settings: EvalSettings, policies: list[Stored]) -> Trial:
    assert settings.data is not None
    dataset = open_dataset(settings.data)
    manifest, named = dataset.manifest, given.model_fields_set
    _check_fit(policies, dataset.spaces, dataset.folder)
    _check_same_expert(policies, dataset)
    if "episodes" in named and settings.episodes > len(dataset):
        raise InputError(f"--episodes is {settings.episodes}, and {dataset.folder} has {len(dataset)}.")
    warn_of_all(manifest.warnings)
    dataset.arrange_for(policies[0].policy.spaces, policies[0].origin.observation_columns)
    episodes = dataset[: settings.episodes if "episodes" in named else None]
    noise = certifiable_noise(dataset.folder, episodes, seen_in_training(policies, dataset))
    for name, recorded in (("sigma", noise.sigma), ("noise", noise.law)):
        if name in named and getattr(settings, name) != recorded:
            raise InputError(f"--{name} differs from the noise of {dataset.folder}, {noise}. Leave it out.")
    conditions = conditions_of_episodes(dataset, episodes, given, policies)
    episodes = with_new_starts(episodes, policies, dataset.folder)

    limit = conditions.max_episode_steps
    premises = premises_for(settings, manifest.env, limit, manifest.reward_threshold, len(policies))
    returns, floor = Returns.of(episodes, settings.gamma), manifest.expert_scatter
    benchmark = Benchmark(premises, noise, settings.alpha, noisy=episodes, noisy_returns=returns, noisy_floor=floor)
    heading = {"format": FORMAT, "env": manifest.env, "expert": manifest.expert, "gamma": settings.gamma}
    about = {"engine": manifest.engine, "unchecked": _unchecked(dataset, conditions)}
    return Trial(benchmark, heading, benchmark.to_json() | about, conditions)


def _unchecked(dataset: Dataset, conditions: Conditions) -> list[str]:
    """What a certificate from imported episodes assumes, and their file cannot show."""
    if dataset[0].index is not None:
        return []
    assumed = [
        "that the recordings are all of the episodes that were run, under the conditions that the imitator will meet"
    ]
    if dataset.manifest.env is None and conditions.env:
        assumed.append(f"that they come from {conditions.env}")
    if dataset[0].executed is None:
        assumed.append("that each noise draw was added, with its recorded sign, to the action in its own row")
    return assumed


def _check_same_expert(policies: list[Stored], dataset: Dataset) -> None:
    recorded = dataset.manifest.expert
    for stored in policies:
        cloned = stored.origin.expert
        if cloned and recorded and cloned.get("fingerprint") != recorded.get("fingerprint"):
            raise InputError(
                f"Cannot certify from {dataset.folder}: it has another actor, {recorded.get('spec')}, than "
                f"the expert that {stored.name} cloned. Collect episodes with that expert."
            )


def _check_fit(policies: list[Stored], spaces: Spaces, owner: object) -> None:
    for stored in policies:
        stored.policy.spaces.check_fit(stored.name, spaces, owner)
        columns = stored.origin.observation_columns
        if columns and not stored.policy.spaces.keyed and order_for(columns, spaces) != list(range(len(columns))):
            raise InputError(
                f"{stored.name} reads the columns {', '.join(columns)} in that order, and {owner} has its keys in "
                "another. Train it again with that environment as --env."
            )

"""`bcnoise eval`: hold one policy or several against the same episodes, and report."""

import logging
from dataclasses import dataclass, replace

from bcnoise.configuration import CONFIG, command_line, write_config
from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.envs import Environment, family
from bcnoise.errors import InputError
from bcnoise.evaluation.benchmark import Benchmark, Protocol, premises_for
from bcnoise.evaluation.held_out import certifiable_noise
from bcnoise.evaluation.ranking import differing, rank
from bcnoise.evaluation.samples import Returns
from bcnoise.experts.loading import Expert, absolute_spec, fitted_to, has_bundled_expert
from bcnoise.files import FORMAT, Json, new_folder, working_in, write_json
from bcnoise.noise import Noise
from bcnoise.processes import Workers
from bcnoise.reporting.run_charts import Candidate
from bcnoise.reporting.run_report import write_comparison_report, write_run_report
from bcnoise.reporting.video import check_renders, film_pair
from bcnoise.runs import METRICS
from bcnoise.settings import EvalSettings
from bcnoise.spaces import Spaces
from bcnoise.workflows.candidates import Stored, inherit_settings, open_policies
from bcnoise.workflows.setting_up import environment_for, tried_expert

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Trial:
    """The episodes to hold policies against, and what is recorded of them."""

    benchmark: Benchmark
    heading: Json  # `format`, `env`, `expert` and `gamma`
    evaluation: Json
    env: Environment | None = None
    expert: Expert | None = None


def evaluate(given: EvalSettings) -> Json:
    policies = open_policies(given.runs, given.snapshots)
    settings = inherit_settings(given, policies)
    if settings.video and (settings.data or len(policies) > 1 or settings.engine != "gymnasium"):
        raise InputError("--video films one policy on the gymnasium engine, and not with --data.")

    with Workers(settings.workers) as workers:
        trial = _from_data(settings, policies) if settings.data else _from_rollouts(settings, policies, workers)
        if trial.env:
            policies = [replace(p, policy=fitted_to(p.policy, trial.env.spaces)) for p in policies]
        candidates = [_assess(stored, trial, workers) for stored in policies]

    folder = new_folder(settings.out, "checkpoints", f"eval-{policies[0].name}" if len(policies) == 1 else "compare")
    with working_in(folder):
        noise, runs = trial.benchmark.noise, tuple(path.absolute() for path in settings.runs)
        used = {"sigma": noise.sigma, "noise": noise.law, "episodes": trial.evaluation["episodes"]}
        settings = settings.model_copy(update=used | {"runs": runs, "data": settings.data and settings.data.absolute()})
        write_config(folder, settings)
        command = command_line("eval", "--config", folder / CONFIG, settings)
        if len(candidates) == 1:
            result = candidates[0].metrics
            write_run_report(folder, candidates[0], command)
        else:
            result, candidates = _compare(candidates, policies, trial)
            write_comparison_report(folder, result, candidates, command)
        write_json(folder / METRICS, result)
        if settings.video and trial.benchmark.protocol and trial.expert:
            film_pair(
                folder, trial.benchmark.protocol, trial.expert.policy, policies[0].policy, candidates[0].assessment
            )
    return result | {"path": str(folder)}


def _from_rollouts(settings: EvalSettings, policies: list[Stored], workers: Workers) -> _Trial:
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
    return _Trial(benchmark, heading, benchmark.to_json(), env, expert)


def _from_data(settings: EvalSettings, policies: list[Stored]) -> _Trial:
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
    return _Trial(benchmark, heading, benchmark.to_json() | {"engine": manifest.engine})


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


def _assess(stored: Stored, trial: _Trial, workers: Workers) -> Candidate:
    assessment = trial.benchmark.assess(stored.policy, workers, f"Running {stored.name[-14:]}")
    metrics = trial.heading | {"train": stored.origin.train, "evaluation": trial.evaluation} | assessment.metrics
    settings = stored.origin.settings | {"updates": stored.origin.updates}
    return Candidate(stored.name, metrics, assessment, stored.history(), settings)


def _compare(candidates: list[Candidate], policies: list[Stored], trial: _Trial) -> tuple[Json, list[Candidate]]:
    """The result, and the candidates in its order."""
    ranked = rank([candidate.assessment for candidate in candidates])
    keys = differing([candidate.settings for candidate in candidates])
    if all(candidate.settings["updates"] == candidate.settings.get("steps") for candidate in candidates):
        keys = [key for key in keys if key != "updates"]  # it says something only of snapshots
    runs = [
        {"rank": place, "name": candidates[at].name, "policy": str(policies[at].path)}
        | standing
        | {"settings": {key: candidates[at].settings.get(key) for key in keys}, "metrics": candidates[at].metrics}
        for place, (at, standing) in enumerate(ranked, 1)
    ]
    return trial.heading | {"evaluation": trial.evaluation, "runs": runs}, [candidates[at] for at, _ in ranked]

"""The episodes that `eval` holds policies against: new rollouts, or a held-out dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bcnoise.config.settings import MAX_EVALUATION_EPISODES, EvalSettings
from bcnoise.config.trust import names_c_file, names_module
from bcnoise.config.validation import flag
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn, warn_of_all
from bcnoise.core.policy import Policy
from bcnoise.core.seeds import Purpose
from bcnoise.core.spaces import CAMERA
from bcnoise.core.success import judged
from bcnoise.datasets.column_names import order_for
from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.evaluation.bounds import premises_for
from bcnoise.evaluation.certifiable import certifiable_noise
from bcnoise.evaluation.measurement import ExpertEpisodes, Reference
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice
from bcnoise.evaluation.results import Heading
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.sampling import Sampling
from bcnoise.experts.c_policy import compile_policy
from bcnoise.experts.checks import check_along, check_expert
from bcnoise.experts.controller import Controller
from bcnoise.experts.loading import Expert, Request, absolute_spec, has_bundled_expert, is_agent, open_policy
from bcnoise.imitator.adapting import fitted_to, mismatch
from bcnoise.reporting.video import check_renders
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.environment import Environment
from bcnoise.sim.info import NONE
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers
from bcnoise.theory.gate import episodes_to_pass
from bcnoise.workflows.steps.evaluator import Evaluator
from bcnoise.workflows.steps.given_policies import GivenPolicy
from bcnoise.workflows.steps.held_out import conditions_of_episodes, not_trained_on, seen_in_training, with_new_starts
from bcnoise.workflows.steps.opening import checked_expert, environment_for
from bcnoise.workflows.steps.varying import Varied, varied_environments

_CHECKED_STEPS = 32
_SPARE = 3  # times the fewest episodes that could pass a gate, so that a few may fail


@dataclass(frozen=True)
class EvaluationSource:
    evaluator: Evaluator
    heading: Heading
    policies: list[Policy]  # those that were given, fitted to these episodes
    expert: Expert | None = None
    varied: Varied = field(default_factory=dict)
    dataset: Dataset | None = None
    already_run: Sequence[Sequence[Episode]] = ()  # each policy's episodes without noise, if a gate has run them

    @property
    def expert_episodes(self) -> Sequence[Episode]:
        reference = self.evaluator.reference
        return reference.clean.episodes or reference.noisy.episodes


def open_source(
    given: EvalSettings, settings: EvalSettings, policies: list[GivenPolicy], workers: Workers
) -> EvaluationSource:
    """`settings` are those `given`, filled in from the runs."""
    return _from_data(given, settings, policies) if settings.data else _from_rollouts(settings, policies, workers)


def _from_rollouts(settings: EvalSettings, given: list[GivenPolicy], workers: Workers) -> EvaluationSource:
    if settings.env is None:
        raise InputError(f"{given[0].name} records no environment. Give --env, or held-out episodes with --data.")
    env = _with_the_camera(environment_for(settings.env, settings, settings.video or bool(_camera_sides(given))), given)
    settings, statistics = _share_out_statistics(settings, given)
    request = Request(env.spaces, env, env.id, statistics, role="policy")
    opened = [_open(one, request) for one in given]

    run = next((one for one in given if one.origin.train), None)
    expert = None
    # A run that had no expert gets none, since the bundled one is not whom it cloned.
    if settings.expert or (run is None and has_bundled_expert(env)):
        env, expert = checked_expert(absolute_spec(settings.expert), env, settings)
    if settings.guard is not None and expert is None:
        raise InputError("--guard needs an expert to take over: give --expert.")
    for at, one in enumerate(opened):
        if settings.guard is not None and expert:  # it must not act alone, even in a check
            rollouts = (Rollout(env.limited_to(_CHECKED_STEPS), expert.policy, 0, "monitoring", [n]) for n in range(2))
            if isinstance(one.policy, Controller):
                policy = check_along(one.policy, [run_episodes(rollout)[0] for rollout in rollouts])
                opened[at] = replace(one, policy=policy)
                env = env if policy.memoryless else replace(env, one_at_a_time=True)
        elif isinstance(one.policy, Controller) or (at == 0 and expert is None):
            env, opened[at] = check_expert(env, one, settings.workers, settings.parallel_episodes == 1, "policy")
    env = env if settings.repeat else env.passing_over(one.origin.used_starts for one in given)
    if expert and run and run.origin.expert and run.origin.expert.fingerprint != expert.fingerprint:
        warn(f"The expert {expert.spec} is not the one that {run.name} cloned.")
    if settings.video:
        if expert is None:
            raise InputError("--video shows the imitator beside its expert: give --expert.")
        check_renders(env, expert.policy)

    varied = varied_environments(env, settings)
    policies = [one.policy for one in opened]
    plan = EpisodePlan(env, settings.seed, settings.episodes, _purpose(settings, len(given)))
    trained_on = [one.origin.starts for one in given]
    evaluator = Evaluator.on(plan, settings.noise_at(settings.sigma), settings, len(given), trained_on)
    evaluator = evaluator.guarded_by(expert.policy, settings.guard) if expert else evaluator
    already_run: list[list[Episode]] = []
    if settings.require_success is not None:
        evaluator, already_run = evaluator.until_decided(policies, settings.require_success, workers)
    if expert:
        evaluator = evaluator.with_expert(expert.policy, workers, expert.scatter is not None)
    heading = Heading(
        env=env.id,
        expert=expert.record if expert else None,
        conditions=env.conditions,
        gamma=settings.gamma,
        evaluation=evaluator.record.replace(repeated=settings.repeat),
    )
    return EvaluationSource(evaluator, heading, policies, expert, varied, already_run=already_run)


def _purpose(settings: EvalSettings, policies: int) -> Purpose:
    """Episodes that have chosen a policy flatter it, so each step from choosing to deploying has its own."""
    if settings.repeat:
        return "evaluation"
    if settings.require_success is None:
        return "reevaluation" if policies == 1 else "comparison"
    return "gate" if policies == 1 else "joint gate"


def with_room_for_the_gate(named: EvalSettings, settings: EvalSettings, policies: int) -> EvalSettings:
    """Unless the user limits the episodes, a gate gets enough of them to be passed."""
    if settings.require_success is None or settings.data or "episodes" in named.model_fields_set:
        return settings
    fewest = episodes_to_pass(settings.require_success, 1, DELTA / policies) or 0
    episodes = min(max(settings.episodes, _SPARE * fewest), MAX_EVALUATION_EPISODES)
    return settings.model_copy(update={"episodes": episodes})


def _camera_sides(given: list[GivenPolicy]) -> set[int]:
    """The sizes in which the policies' rendered pictures were recorded."""
    own = [(one, one.own_spaces()) for one in given]
    return {
        one.origin.settings.get("camera") or part.shape[0]
        for one, spaces in own
        for part in (spaces.images if spaces else ())
        if part.name == CAMERA
    }


def _with_the_camera(env: Environment, given: list[GivenPolicy]) -> Environment:
    sides = _camera_sides(given)
    if not sides or CAMERA in env.spaces.names:
        return env
    if len(sides) > 1:
        warn(
            f"The policies have cameras of different sizes. Pictures are taken at {max(sides)} pixels and shrunk for "
            "the others, whose frames then differ a little from those that they trained on."
        )
    return env.with_camera(max(sides))


def _share_out_statistics(settings: EvalSettings, given: list[GivenPolicy]) -> tuple[EvalSettings, str | None]:
    """--statistics is the expert's if that is an SB3 agent, and else that of the agents to evaluate."""
    agents = [one for one in given if one.network is None and is_agent(one.spec)]
    if not agents or (settings.expert and not settings.data and is_agent(settings.expert)):
        return settings, None
    return settings.model_copy(update={"statistics": None}), settings.statistics


def _open(given: GivenPolicy, request: Request, columns: list[str] | None = None) -> Expert:
    """`columns` are the names of the observations in `request.spaces`, if they come from a table."""
    network: Policy | None = given.network
    spaces = request.spaces
    if network is None:
        spec = str(Path(given.spec).absolute()) if Path(given.spec).exists() else given.spec
        if not names_c_file(spec):
            return open_policy(spec, request if is_agent(spec) else replace(request, statistics=None))
        network = compile_policy(Path(spec))
    # Recorded episodes must have the policy's own observations, or else its training episodes would not be known.
    recorded = network.spaces.recorded
    if difference := mismatch(network.spaces, spaces) if request.env else recorded.mismatch(spaces):
        raise InputError(f"{given.name} does not fit {request.owner}: it has {difference}.")
    own = given.origin.observation_columns
    order = None
    if columns:
        order = order_for(columns, recorded, own)
    elif own and not recorded.keyed:
        order = np.argsort(order_for(own, spaces)).tolist()
    if order and network.spaces.whole:
        order = [order[at] for at in network.spaces.columns]
    return Expert(fitted_to(network, spaces, order), given.spec, network.fingerprint, given.name)


def _from_data(named: EvalSettings, settings: EvalSettings, given: list[GivenPolicy]) -> EvaluationSource:
    assert settings.data is not None
    dataset = open_dataset(settings.data)
    dataset.check_undamaged()
    manifest = dataset.manifest
    explicit = named.model_fields_set
    if first := next((one for one in given if one.network), None):
        assert first.network is not None
        first.network.spaces.recorded.check_fit(first.name, dataset.spaces, dataset.folder)
        dataset.arrange_for(first.network.spaces.recorded, first.origin.observation_columns)
    request = Request(
        dataset.spaces, None, str(dataset.folder), _share_out_statistics(settings, given)[1], role="policy"
    )
    columns = None if dataset.spaces.keyed else dataset.observation_columns
    opened = [_open(one, request, columns).policy for one in given]
    if "episodes" in explicit and settings.episodes > len(dataset):
        raise InputError(f"--episodes is {settings.episodes}, and {dataset.folder} has {len(dataset)}.")
    warn_of_all(manifest.warnings)

    episodes = dataset[: settings.episodes if "episodes" in explicit else None]
    if not any(episode.noise_law or (episode.noise is not None and episode.noise.any()) for episode in episodes):
        return _for_the_error_alone(named, settings, given, opened, dataset, episodes)
    _check_same_expert(given, dataset)
    noise = certifiable_noise(dataset.folder, episodes, seen_in_training(given, dataset))
    for name, recorded in (("sigma", noise.sigma), ("noise", noise.law), ("sigma_scale", noise.scale or ())):
        if name in explicit and getattr(settings, name) != recorded:
            raise InputError(f"{flag(name)} differs from the noise of {dataset.folder}, {noise}. Leave it out.")
    conditions = conditions_of_episodes(dataset, episodes, named, given)
    episodes = with_new_starts(episodes, given, dataset.folder)

    episodes, success = _with_their_success(settings, dataset, episodes, conditions.max_episode_steps)
    premises = premises_for(settings, manifest.env, conditions.max_episode_steps, success, len(given))
    sampling = Sampling(independent=manifest.used_starts is None)
    noisy = ExpertEpisodes(episodes, Returns.of(episodes, settings.gamma), manifest.expert_scatter)
    evaluator = Evaluator(Reference(premises, noise, settings.alpha, noisy=noisy, sampling=sampling))
    evaluation = evaluator.record.replace(engine=manifest.engine, unchecked=_unchecked(dataset, conditions, given))
    heading = Heading(
        env=manifest.env, expert=manifest.expert, conditions=conditions, gamma=settings.gamma, evaluation=evaluation
    )
    return EvaluationSource(evaluator, heading, [check_along(policy, episodes) for policy in opened], dataset=dataset)


def _with_their_success(
    settings: EvalSettings, dataset: Dataset, episodes: list[Episode], time_limit: int | None
) -> tuple[list[Episode], SuccessChoice]:
    """Stored episodes have their success by one key and one rule, so another cannot be asked of them."""
    manifest = dataset.manifest
    key = settings.success_key
    recorded = manifest.success_when or manifest.suite_rule
    when = settings.success_when or (manifest.success_when if key is None and settings.success_return is None else None)
    choice = SuccessChoice(key, when, settings.success_return, recorded, manifest.reward_threshold)
    if when == "survival":
        if any(episode.terminated is None for episode in episodes):
            raise InputError(f"Success is survival, and {dataset.folder} does not record which episodes terminated.")
        return [judged(episode, when, time_limit) for episode in episodes], choice
    if not choice.rule_for(episodes).by_flag:
        if manifest.id is None and names_module(manifest.env) and settings.success_return is None and key != NONE:
            warn(
                f"{dataset.folder} comes from a release that did not read success flags, so success is judged by the "
                "return. If the environment has a flag, collect the episodes again."
            )
        return episodes, choice
    if all(episode.success is None for episode in episodes):
        raise InputError(f"Success is the flag {key or 'in info'}, and {dataset.folder} does not record it.")
    if key and episodes[0].index is not None and manifest.success_key != key:
        raise InputError(f"{dataset.folder} was not collected with --success-key {key}.")
    if when not in (None, recorded):
        raise InputError(f"{dataset.folder} records success by --success-when {recorded}, and not by {when}.")
    return episodes, choice


def _for_the_error_alone(
    named: EvalSettings,
    settings: EvalSettings,
    given: list[GivenPolicy],
    opened: list[Policy],
    dataset: Dataset,
    episodes: list[Episode],
) -> EvaluationSource:
    """Recordings without noise draws certify nothing, and still show which policy predicts them best."""
    if named.sigma or named.require_success:
        raise InputError(
            f"Cannot certify from {dataset.folder}: its episodes have no noise draws. Leave out --sigma and "
            "--require-success to compare errors, or run trials and give their outcomes to `bcnoise trials`."
        )
    episodes = not_trained_on(episodes, given, dataset)
    side = ExpertEpisodes(episodes, floor=dataset.manifest.expert_scatter)
    evaluator = Evaluator(Reference(premises_for(settings, None, None, None), Noise(), settings.alpha, clean=side))
    manifest = dataset.manifest
    heading = Heading(
        env=manifest.env,
        expert=manifest.expert,
        conditions=manifest.conditions,
        gamma=settings.gamma,
        evaluation=evaluator.record,
    )
    return EvaluationSource(evaluator, heading, [check_along(policy, episodes) for policy in opened], dataset=dataset)


def _unchecked(dataset: Dataset, conditions: Conditions, given: list[GivenPolicy]) -> list[str]:
    """What a certificate from stored episodes assumes, and their file cannot show."""
    assumed = [
        f"that {one.name} was neither trained nor chosen on these episodes" for one in given if one.network is None
    ]
    if dataset[0].index is not None:
        return assumed
    assumed += [
        "that the recordings are all of the episodes that were run, under the conditions that the imitator will meet"
    ]
    if dataset.manifest.env is None and conditions.env:
        assumed.append(f"that they come from {conditions.env}")
    if dataset[0].executed is None:
        assumed.append("that each noise draw was added, with its recorded sign, to the action in its own row")
    return assumed


def _check_same_expert(policies: list[GivenPolicy], dataset: Dataset) -> None:
    recorded = dataset.manifest.expert
    for stored in policies:
        cloned = stored.origin.expert
        if cloned and recorded and cloned.fingerprint != recorded.fingerprint:
            raise InputError(
                f"Cannot certify from {dataset.folder}: it has another actor, {recorded.spec}, than "
                f"the expert that {stored.name} cloned. Collect episodes with that expert."
            )

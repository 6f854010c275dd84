"""A line-up is the candidates of an evaluation and their expert, opened and checked in one environment."""

from dataclasses import dataclass, replace

import numpy as np

from bcnoise.config.settings import EvalSettings
from bcnoise.core.column_names import order_for
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import CAMERA
from bcnoise.experts.candidates import Candidate
from bcnoise.experts.checks import check_along, check_expert, checked_expert
from bcnoise.experts.controller import Controller
from bcnoise.experts.loading import Expert, open_policy
from bcnoise.experts.specs import Request, has_bundled_expert, parse_spec
from bcnoise.experts.wiring import Wiring
from bcnoise.imitator.adapting import fitted_to, mismatch
from bcnoise.sim.environment import Environment
from bcnoise.sim.from_settings import environment_for
from bcnoise.sim.loop import Rollout, run_episodes

_CHECKED_STEPS = 32


@dataclass(frozen=True)
class Lineup:
    """A line-up holds the environment, the expert and a policy for each candidate, ready to run."""

    env: Environment  # as it can safely be run with them
    expert: Expert | None
    policies: list[Policy]  # of the candidates, fitted to the environment


def line_up(candidates: list[Candidate], settings: EvalSettings) -> Lineup:
    """Open the environment, the candidates and their expert, and check that they can be run together."""
    if settings.env is None:
        raise InputError(f"{candidates[0].name} records no environment. Give --env, or held-out episodes with --data.")
    filmed = settings.video or bool(_camera_sides(candidates))
    env = _with_the_camera(environment_for(settings.env, settings, filmed), candidates)
    statistics = statistics_for(candidates, settings)
    request = Request(env.spaces, env, env.id, statistics, role="policy")
    opened = [open_candidate(candidate, request, settings) for candidate in candidates]
    run = next((candidate for candidate in candidates if candidate.origin.train), None)
    expert = None
    # A run that had no expert gets none, since the bundled one is not whom it cloned.
    if settings.expert or (run is None and has_bundled_expert(env)):
        for_the_expert = settings.model_copy(update={"statistics": None}) if statistics else settings
        if not settings.expert and any(candidate.imitator is None for candidate in candidates):
            for_the_expert = for_the_expert.model_copy(update={"expert_reads": (), "expert_output": None})
        env, expert = checked_expert(parse_spec(settings.expert).absolute, env, for_the_expert)
    if settings.guard is not None and expert is None:
        raise InputError("--guard needs an expert to take over: give --expert.")
    policies: list[Policy] = []
    for one in opened:
        if settings.guard is not None and expert:
            env, one = _checked_without_acting(env, one, expert)
        elif isinstance(one.policy, Controller) or not (policies or expert):  # something has to try the environment
            env, one = check_expert(env, one, settings.workers, settings.parallel_episodes == 1, "policy")
        policies.append(one.policy)
    if not settings.repeat:
        env = env.passing_over(candidate.origin.used_starts for candidate in candidates)
    if expert and run and run.origin.expert and run.origin.expert.fingerprint != expert.fingerprint:
        warn(f"The expert {expert.spec} is not the one that {run.name} cloned.")
    return Lineup(env, expert, policies)


def _checked_without_acting(env: Environment, opened: Expert, expert: Expert) -> tuple[Environment, Expert]:
    """Check a controller along the expert's episodes, since under a guard it must not act alone even in a check."""
    if not isinstance(opened.policy, Controller):
        return env, opened
    rollouts = (Rollout(env.limited_to(_CHECKED_STEPS), expert.policy, 0, "monitoring", [n]) for n in range(2))
    policy = check_along(opened.policy, [run_episodes(rollout)[0] for rollout in rollouts])
    if not policy.memoryless:
        env = replace(env, one_at_a_time=True)
    return env, replace(opened, policy=policy)


def statistics_for(candidates: list[Candidate], settings: EvalSettings) -> str | None:
    """Return --statistics if it is for the agents among the candidates. An expert that is an SB3 agent comes first."""
    if settings.expert and not settings.data and parse_spec(settings.expert).needs_statistics:
        return None
    has_agents = any(one.imitator is None and one.spec.needs_statistics for one in candidates)
    return settings.statistics if has_agents else None


def _wiring_for(candidate: Candidate, settings: EvalSettings) -> Wiring:
    """Return --expert-reads and --expert-output, unless they belong to an expert that is not this candidate."""
    if settings.expert and parse_spec(settings.expert).identity != candidate.spec.identity:
        return Wiring()
    return Wiring.of(settings)


def open_candidate(
    candidate: Candidate, request: Request, settings: EvalSettings, columns: list[str] | None = None
) -> Expert:
    """Open a candidate and fit it to `request.spaces`, whose observations `columns` names if they come from a table."""
    spec = candidate.spec
    if candidate.imitator is None and not spec.is_exported:
        statistics = request.statistics if spec.needs_statistics else None
        wiring = _wiring_for(candidate, settings)
        try:
            own_request = replace(request, statistics=statistics, wiring=wiring)
            return open_policy(replace(spec, text=spec.absolute), own_request)
        except InputError as error:
            if settings.expert and not wiring.reads and not wiring.output and "--expert-" in str(error):
                error.add_note(
                    "Beside an expert, that flag is the expert's. Evaluate this policy without --expert, or in Python "
                    "give the result of bcnoise.load_expert with its own keywords."
                )
            raise
    policy = candidate.imitator or spec.read(request)
    spaces = request.spaces
    # Recorded episodes must have the policy's own observations, or else its training episodes would not be known.
    recorded = policy.spaces.recorded
    difference = mismatch(policy.spaces, spaces) if request.env else recorded.mismatch(spaces)
    if difference:
        raise InputError(f"{candidate.name} does not fit {request.owner}: it has {difference}.")
    own = candidate.origin.observation_columns
    order = None
    if columns:
        order = order_for(columns, recorded, own)
    elif own and not recorded.keyed:
        order = np.argsort(order_for(own, spaces)).tolist()
    if order and policy.spaces.whole:
        order = [order[at] for at in policy.spaces.columns]
    return Expert(fitted_to(policy, spaces, order), spec.text, policy.fingerprint, candidate.name)


def _camera_sides(candidates: list[Candidate]) -> set[int]:
    """Return the sizes in which the policies' rendered pictures were recorded."""
    own = [(one, one.own_spaces()) for one in candidates]
    return {
        one.origin.settings.get("camera") or part.shape[0]
        for one, spaces in own
        for part in (spaces.images if spaces else ())
        if part.name == CAMERA
    }


def _with_the_camera(env: Environment, candidates: list[Candidate]) -> Environment:
    sides = _camera_sides(candidates)
    if not sides or CAMERA in env.spaces.names:
        return env
    if len(sides) > 1:
        warn(
            f"The policies have cameras of different sizes. Pictures are taken at {max(sides)} pixels and shrunk for "
            "the others, whose frames then differ a little from those that they trained on."
        )
    return env.with_camera(max(sides))

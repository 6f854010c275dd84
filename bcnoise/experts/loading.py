"""This module opens the policy that a spec names, and makes sure that it fits the environment."""

from dataclasses import dataclass, replace

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.notices import tell, warn
from bcnoise.core.policy import Policy
from bcnoise.core.records import ExpertRecord
from bcnoise.core.spaces import STATE
from bcnoise.experts.controller import Controller
from bcnoise.experts.specs import PolicySpec, Request, environment_in, parse_spec
from bcnoise.experts.wiring import Wiring, parts_named
from bcnoise.imitator.adapting import fitted_to, mismatch
from bcnoise.imitator.own_code import Confirmed
from bcnoise.sim.environment import Environment, version_that_fits
from bcnoise.sim.ids import family
from bcnoise.sim.plan import EpisodePlan


@dataclass(frozen=True)
class Expert:
    """An expert is an opened policy from outside, which may also be one to evaluate."""

    policy: Policy
    spec: str
    fingerprint: str
    name: str  # short, for legends
    statistics: str | None = None  # the file that an SB3 agent's observations are normalised with
    scatter: float | None = None  # of its actions, if it has randomness of its own
    warnings: tuple[str, ...] = ()  # the warnings from opening and checking it
    reads: tuple[str, ...] | None = None  # the keys of a Dict that it is given, where they are known

    @property
    def record(self) -> ExpertRecord:
        reads = list(self.reads) if self.reads else None
        return ExpertRecord(spec=self.spec, fingerprint=self.fingerprint, statistics=self.statistics, reads=reads)

    @property
    def can_be_asked_again(self) -> bool:
        """Say whether it is a user's code that must give the same labels whenever it is replayed along an episode."""
        return isinstance(self.policy, Controller) and self.policy.replayable and self.policy.repeats

    def in_plan(self, plan: EpisodePlan, guard: float | None = None, alpha: float | None = None) -> EpisodePlan:
        """Give the plan with this as its expert. Its episodes are nudged unless `alpha` is given."""
        is_random = self.scatter is not None
        return replace(plan, expert=self.policy, expert_is_random=is_random, guard=guard, nudged=alpha is None)


def open_expert(
    spec: str | None,
    env: Environment,
    statistics: str | None = None,
    confirmed: Confirmed | None = None,
    wiring: Wiring | None = None,
) -> Expert:
    request = Request(env.spaces, env, env.id, statistics, confirmed or Confirmed(), wiring=wiring or Wiring())
    return open_policy(parse_spec(spec), request)


def open_policy(spec: PolicySpec, request: Request) -> Expert:
    """Read the policy and fit it to the request's spaces. Refuse a wrong shape, and warn of another environment."""
    env = request.env
    subject = f"The {request.role} {spec.text}"
    if request.statistics and request.statistics.lower() != "none" and not spec.is_sb3:
        raise InputError(
            f"--statistics is for Stable-Baselines3 agents, and the {request.role} {spec.text} is not one."
        )
    if request.wiring.output is not None and not spec.has_named_outputs:
        raise InputError(f"--expert-output chooses among a file's outputs, and the {request.role} {spec.text} has one.")
    policy = spec.read(request)
    _check_shape(policy, spec.text, request)
    _check_keys(policy, subject, request)
    if policy.is_random:
        floor = " No imitator's error can fall below that scatter." if request.role == "expert" else ""
        warn(f"{subject} has randomness of its own: it samples its actions, which scatter about their mean.{floor}")
    origin = getattr(policy, "origin", {})
    made_for = environment_in(origin)
    if env and made_for and family(made_for) not in (family(env.id), family(env.registration.id)):
        warn(f"{subject} was made for {made_for}, and is run on {env.id}.")
    applied = origin.get("statistics") if spec.needs_statistics else None
    if applied:
        tell(f"{subject} sees its observations normalised with {applied}.")
    name = str(origin.get("algo", "")).upper() or spec.name
    reads = policy.reads if request.spaces.keyed else None
    return Expert(fitted_to(policy, request.spaces), spec.text, policy.fingerprint, name, applied, reads=reads)


def _check_keys(policy: Policy, subject: str, request: Request) -> None:
    """Refuse an --expert-reads that the policy has not followed, as one that records its own keys does not."""
    asked = {part.name or STATE for part in parts_named(request.wiring.reads, request.spaces)}
    own = policy.reads or request.spaces.without_camera().names
    if asked and asked != set(own):
        raise InputError(f"{subject} records that it reads {', '.join(own)}. Leave out --expert-reads.")


def _check_shape(policy: Policy, spec: str, request: Request) -> None:
    if difference := mismatch(policy.spaces, request.spaces):
        advice = request.env and version_that_fits(request.env, policy.spaces.sizes)
        fault = f"The {request.role} {spec} has the wrong shape for {request.owner}: it has {difference}."
        raise InputError(f"{fault} {advice}." if advice else fault)
    own = np.stack([policy.spaces.low, policy.spaces.high])
    given = np.stack([request.spaces.low, request.spaces.high])
    if request.env and policy.spaces.bounded and not np.allclose(own, given):
        warn(f"The {request.role} {spec} was made for another action box than that of {request.owner}.")

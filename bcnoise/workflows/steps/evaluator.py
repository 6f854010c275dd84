"""Run the expert once, and then any number of imitators on the same episodes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from bcnoise.config.settings import Assumptions
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.policy import Actor, Policy, replay
from bcnoise.core.progress import progress
from bcnoise.evaluation.bounds import premises_for
from bcnoise.evaluation.footprint import TIMED_STEPS, Timed, footprint, microseconds
from bcnoise.evaluation.gate import deciding_count
from bcnoise.evaluation.lipschitz import dynamics_constant
from bcnoise.evaluation.measurement import ExpertEpisodes, Measurement, Reference, measure
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice, SuccessRule
from bcnoise.evaluation.results import Evaluation
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.sampling import Sampling
from bcnoise.experts.checks import scatter
from bcnoise.sim.checks import check_info_keys
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.nudges import nudged_replays
from bcnoise.sim.parallel import gather
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers

_STEPS_FOR_SCATTER = 5000


@dataclass(frozen=True)
class Evaluator:
    reference: Reference
    plan: EpisodePlan | None = None  # without one, imitators are not run
    guard: tuple[Actor, float] | None = None  # the expert that stands by, and its threshold

    @classmethod
    def on(
        cls,
        plan: EpisodePlan,
        noise: Noise,
        settings: Assumptions,
        policies: int = 1,
        trained_on: Sequence[Sequence[str]] = (),
    ) -> Self:
        """`trained_on` has the starts of each policy's demonstrations."""
        env = plan.env
        premises = premises_for(settings, env.id, env.horizon, SuccessChoice.of(env, settings.success_return), policies)
        sampling = Sampling(independent=env.independent, trained_on=trained_on, leaking=env.leaking)
        return cls(Reference(premises, noise, settings.alpha, sampling=sampling), plan)

    def guarded_by(self, expert: Actor, threshold: float | None) -> Self:
        return self if threshold is None else replace(self, guard=(expert, threshold))

    def until_decided(
        self, imitators: Sequence[Policy], required: float, workers: Workers
    ) -> tuple[Self, list[list[Episode]]]:
        """Run the imitators until it is decided whether they reach the success rate, or the plan has no more episodes.

        It gives an evaluator of as many episodes as that took, and those of each imitator. Episodes that ran beside
        the deciding one are dropped, so that the result does not depend on the number of workers.
        """
        plan = self.plan
        reference = self.reference
        assert plan is not None
        groups: list[list[Episode]] = [[] for _ in imitators]
        at_once = 1 if plan.env.serial else plan.env.block_size * workers.count
        count = None
        with progress("Running the gate", plan.episodes, "episodes") as advance:
            while count is None and (done := len(groups[0])) < plan.episodes:
                indices = range(done, min(done + at_once, plan.episodes))
                rollouts = [replace(self._own_rollout(imitator), indices=indices) for imitator in imitators]
                for group, episodes in zip(groups, gather(rollouts, workers, "Running the gate"), strict=True):
                    group += episodes
                rule = reference.rule or reference.premises.success.rule_for(itertools.chain(*groups))
                count = deciding_count(groups, rule, required, DELTA / reference.premises.policies)
                advance(len(indices))
        decided = replace(
            self,
            plan=replace(plan, episodes=count or plan.episodes),
            reference=replace(reference, sampling=replace(reference.sampling, may_stop=True)),
        )
        return decided, [group[:count] for group in groups]

    def with_expert(self, expert: Actor, workers: Workers, random: bool = False) -> Self:
        """Roll the expert out, with and without noise. `random` says that it has randomness of its own.

        Where nothing may act open loop, there is no random baseline and no estimate of α.
        """
        plan = self.plan
        reference = self.reference
        assert plan is not None
        can_be_asked = random and isinstance(expert, Policy) and expert.replayable

        def side(episodes: Sequence[Episode]) -> ExpertEpisodes:
            returns = Returns.of(episodes, reference.premises.gamma) if episodes else None
            return ExpertEpisodes(episodes, returns, _scatter(expert, episodes) if can_be_asked and episodes else None)

        rollouts = [plan.rollout(expert, "expert"), self._noisy_rollout(expert, "expert")]
        clean, noisy = map(side, gather(rollouts, workers, "Running the expert"))
        if noisy.returns:
            reference.premises.check(noisy.returns)
        check_info_keys(plan.env, [*clean.episodes, *noisy.episodes])
        reference = replace(reference, clean=clean, noisy=noisy, random_returns=plan.random_returns(workers))
        env = plan.env
        if reference.alpha is None and env.open_loop and env.seeded and not env.spaces.images:
            nudged = nudged_replays(plan.rollout(expert, "expert"), clean.episodes, workers)
            reference = replace(reference, l_p=dynamics_constant(clean.episodes, nudged))
        return self.with_reference(reference)

    def with_reference(self, reference: Reference) -> Self:
        return replace(self, reference=reference)

    def with_rule(self, rule: SuccessRule) -> Self:
        return self.with_reference(replace(self.reference, rule=rule))

    def measure(
        self,
        imitator: Policy,
        workers: Workers,
        description: str = "Running the imitator",
        already_run: Sequence[Episode] = (),
    ) -> Measurement:
        """`already_run` are the imitator's episodes without noise, if a gate has run them."""
        if self.plan is None:
            return measure(imitator, self.reference)
        without_noise = self._own_rollout(imitator)
        with_noise = self._noisy_rollout(imitator, "imitator")
        if already_run:
            without_noise = replace(without_noise, indices=())
        if self.guard is not None:
            with_noise = replace(with_noise, indices=())
        clean, noisy = gather([without_noise, with_noise], workers, description)
        own = already_run or clean
        if self.guard is not None:
            return measure(imitator, self.reference, guarded=(self.guard[1], own))
        if not self.reference.clean.returns:  # or else the expert's episodes have shown the keys
            check_info_keys(self.plan.env, [*own, *noisy], of_an_expert=False)
        return measure(imitator, self.reference, own, noisy)

    def _own_rollout(self, imitator: Policy) -> Rollout:
        assert self.plan is not None
        rollout = self.plan.rollout(imitator, "imitator")
        return rollout if self.guard is None else replace(rollout, labeller=self.guard[0], guard=self.guard[1])

    def _noisy_rollout(self, actor: Actor, role: str) -> Rollout:
        """It has no episodes if there is no noise."""
        assert self.plan is not None
        rollout = self.plan.rollout(actor, role, self.reference.noise)
        return rollout if self.reference.noise else replace(rollout, indices=())

    def with_footprints(
        self,
        measurements: Sequence[Measurement],
        imitators: Sequence[Policy],
        expert: Policy | None,
        spare: Sequence[Episode] = (),
    ) -> list[Measurement]:
        """Timed last, when no worker is busy. `spare` episodes serve where the evaluation has none."""
        reference = self.reference
        of_the_expert = reference.clean.episodes or reference.noisy.episodes or spare
        experts_time = None if expert is None else time_of(expert, of_the_expert, self.plan)
        timed = []
        for measurement, imitator in zip(measurements, imitators, strict=True):
            found = footprint(imitator, of_the_expert or measurement.first_episode, experts_time)
            if not imitator.replayable and self.guard is None:
                found = found.replace(microseconds=time_of(imitator, (), self.plan))
            timed.append(replace(measurement, metrics=measurement.metrics.replace(policy=found)))
        return timed

    @property
    def record(self) -> Evaluation:
        plan = self.plan
        reference = self.reference
        if plan is None:
            return Evaluation(
                noise=reference.noise, episodes=len(reference.clean.episodes) + len(reference.noisy.episodes)
            )
        return Evaluation(
            noise=reference.noise,
            episodes=plan.episodes,
            seed=plan.seed,
            engine=plan.env.engine,
            gate=reference.sampling.may_stop,
            one_instance=plan.env.one_instance,
            seeded=plan.env.seeded,
            repeatable=plan.env.independent,
        )


def time_of(policy: Policy, episodes: Sequence[Episode], plan: EpisodePlan | None) -> float | None:
    """The microseconds of an action. A policy that asks for info or env can only be timed in an episode of its own."""
    if policy.replayable or plan is None:
        return microseconds(policy, episodes)
    timed = Timed(policy)
    run_episodes(Rollout(plan.env.limited_to(TIMED_STEPS), timed, plan.seed, "monitoring", [0]))
    return timed.microseconds


def _scatter(expert: Actor, episodes: Sequence[Episode]) -> float:
    """Ask the expert again along some of its episodes."""
    mean_length = sum(map(len, episodes)) / len(episodes)
    asked = episodes[: math.ceil(_STEPS_FOR_SCATTER / mean_length)]
    return scatter([episode.labels for episode in asked], [replay(expert, episode) for episode in asked])

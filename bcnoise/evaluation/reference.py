"""A reference is the expert's side of an evaluation, against which any number of imitators is held."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from bcnoise.config.settings import Assumptions
from bcnoise.core.circles import Circles
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.spaces import Array
from bcnoise.evaluation import gate
from bcnoise.evaluation.bounds import Premises, premises_for
from bcnoise.evaluation.lipschitz import dynamics_constant
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice, SuccessRule
from bcnoise.evaluation.results import Evaluation
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.sampling import Sampling
from bcnoise.sim.plan import EpisodePlan, ExpertRuns


@dataclass(frozen=True)
class ExpertEpisodes:
    """The expert's episodes under one noise are held with their returns."""

    episodes: Sequence[Episode] = ()
    returns: Returns | None = None  # None for validation episodes, which give only an error
    floor: float | None = None  # the scatter of a random expert's labels
    circles: Circles | None = None  # among the actions of episodes that give only an error


@dataclass(frozen=True)
class Reference:
    """A reference holds the premises of an evaluation, and the expert's episodes with and without noise."""

    premises: Premises
    noise: Noise
    alpha: float | None  # if the user gave it
    clean: ExpertEpisodes = field(default_factory=ExpertEpisodes)
    noisy: ExpertEpisodes = field(default_factory=ExpertEpisodes)
    random_returns: Array | None = None
    l_p: float | None = None
    rule: SuccessRule | None = None  # if earlier episodes have settled what success is
    sampling: Sampling = field(default_factory=Sampling)

    @classmethod
    def on(
        cls, plan: EpisodePlan, settings: Assumptions, policies: int = 1, trained_on: Sequence[Sequence[str]] = ()
    ) -> Self:
        """Return what is known before the plan is run. `trained_on` has the starts of each policy's demonstrations."""
        env = plan.env
        premises = premises_for(settings, env.id, env.horizon, SuccessChoice.of(env, settings.success_return), policies)
        sampling = Sampling(independent=env.independent, trained_on=trained_on, leaking=env.leaking)
        return cls(premises, plan.noise, settings.alpha, sampling=sampling)

    @classmethod
    def for_errors(cls, settings: Assumptions, noise: Noise) -> Self:
        """Return a reference without an environment, on whose episodes only errors will be measured."""
        return cls(premises_for(settings, None, None, None), noise, settings.alpha)

    def with_expert(self, runs: ExpertRuns) -> Self:
        def side(episodes: Sequence[Episode], floor: float | None) -> ExpertEpisodes:
            return ExpertEpisodes(episodes, Returns.of(episodes, self.premises.gamma) if episodes else None, floor)

        noisy = side(runs.noisy, runs.noisy_scatter)
        if noisy.returns:
            self.premises.check(noisy.returns)
        return replace(
            self,
            clean=side(runs.clean, runs.clean_scatter),
            noisy=noisy,
            random_returns=runs.random_returns,
            l_p=dynamics_constant(runs.clean, runs.nudged) if runs.nudged else None,
        )

    def with_validation(self, side: ExpertEpisodes, noise: Noise | None) -> Self:
        """Add episodes to measure the error on, under the `noise` that they have, where no expert can be asked."""
        if all(episode.undisturbed for episode in side.episodes):
            return replace(self, clean=side)
        return replace(self, noisy=replace(side, circles=None)) if self.noise and noise == self.noise else self

    def without_return_range(self) -> Self:
        return replace(self, premises=replace(self.premises, return_range=None))

    def deciding_count(self, required: float, groups: Sequence[Sequence[Episode]]) -> int | None:
        """Say after how many episodes of each policy a gate for this success rate is decided, if it is."""
        rule = self.rule or self.premises.success.rule_for(itertools.chain(*groups))
        return gate.deciding_count(groups, rule, required, DELTA / self.premises.policies)

    def after_a_gate(self) -> Self:
        """Note that the number of episodes depends on their outcomes, which the guarantees must allow for."""
        return replace(self, sampling=replace(self.sampling, may_stop=True))

    @property
    def episodes(self) -> Sequence[Episode]:
        """Return the expert's episodes, without noise if there are any."""
        return self.clean.episodes or self.noisy.episodes

    def record(self, plan: EpisodePlan | None) -> Evaluation:
        if plan is None:
            return Evaluation(noise=self.noise, episodes=len(self.clean.episodes) + len(self.noisy.episodes))
        return Evaluation(
            noise=self.noise,
            episodes=plan.episodes,
            seed=plan.seed,
            engine=plan.env.engine.name,
            gate=self.sampling.may_stop,
            one_instance=plan.env.one_instance,
            seeded=plan.env.seeded,
            repeatable=plan.env.independent,
        )

"""The errors along the noisy expert's episodes give the metrics' `theorem8`, `bounds` and `certificate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bcnoise.config.settings import Assumptions
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.spaces import Array
from bcnoise.evaluation import samples
from bcnoise.evaluation.intervals import CONFIDENCE
from bcnoise.evaluation.outcomes import SuccessChoice, SuccessRule
from bcnoise.evaluation.results import Certificate, Theorem8, TighterBounds
from bcnoise.evaluation.samples import Returns
from bcnoise.sim.ids import known_reward_range
from bcnoise.theory import paper, tighter

_NEARLY_ALL = 0.999  # the KL bound approaches the range of the return, and never passes it


@dataclass(frozen=True)
class Premises:
    """The premises are what is known before any episode is drawn."""

    gamma: float
    horizon: int | None = None
    reward_range: tuple[float, float] | None = None  # holds 0, the reward of the absorbing state
    return_range: tuple[float, float] | None = None
    success: SuccessChoice = field(default_factory=SuccessChoice)
    policies: int = 1  # certified together; they share the chance of error

    def check(self, returns: Returns) -> None:
        """Refuse premises that the episodes contradict, since nothing that rests on them would hold."""
        if self.reward_range and returns.largest_reward > (1 + 1e-5) * max(map(abs, self.reward_range)):
            raise InputError(
                f"A reward of size {returns.largest_reward:.6g} was seen, so --r-max is too small. Raise it."
            )
        self.check_return_range(returns)

    def check_return_range(self, returns: Returns) -> None:
        if not self.return_range:
            return
        low, high = self.return_range
        lowest_seen = returns.total.min()
        highest_seen = returns.total.max()
        if lowest_seen < low or highest_seen > high:
            raise InputError(
                f"Returns from {lowest_seen:.6g} to {highest_seen:.6g} were seen, outside --return-range {low:g} "
                f"{high:g}. It must hold every possible return."
            )


def premises_for(
    settings: Assumptions, env_id: str | None, horizon: int | None, success: SuccessChoice | None, policies: int = 1
) -> Premises:
    """Take the premises from the settings, and from what is known of the environment where they say nothing."""
    reward_range = (-settings.r_max, settings.r_max) if settings.r_max else known_reward_range(env_id)
    success = success or SuccessChoice(asked_return=settings.success_return)
    return Premises(settings.gamma, horizon, reward_range, settings.return_range, success, policies)


def noise_constant(noise: Noise, dimensions: int) -> float:
    """Return L of Definition 1: a shift by h moves the law by at most L |h| in total variation."""
    deviations = noise.deviations(dimensions)
    if noise.law == "uniform":  # with unequal deviations, their harmonic root mean square stands for σ
        return paper.uniform_noise_constant(float(np.mean(deviations**-2.0) ** -0.5), dimensions)
    if noise.covariance is None:
        return paper.gaussian_noise_constant(float(deviations.min()))
    return paper.gaussian_noise_constant(float(np.sqrt(np.linalg.eigvalsh(np.array(noise.covariance))[0])))


def value_limits(premises: Premises, observed: Sequence[Returns], steps: int) -> tuple[float, Array]:
    """Return Q_max and the span S_t of the return-to-go at each of `steps` steps, as declared or else observed."""
    gamma = premises.gamma
    if premises.reward_range is None:
        low = min(r.to_go[0] for r in observed)
        high = max(r.to_go[1] for r in observed)
        return max(-low, high), np.full(steps, high - low)
    low, high = premises.reward_range
    left = np.maximum((premises.horizon or np.inf) - np.arange(steps), 1)
    return max(-low, high) / (1 - gamma), (high - low) * (1 - gamma**left) / (1 - gamma)


def _range_of_the_discounted_return(premises: Premises, observed: Sequence[Returns]) -> float:
    """Return the size at which a bound on the discounted gap says nothing."""
    q_max, spans = value_limits(premises, observed, 1)
    return 2 * q_max if premises.reward_range is None else float(spans[0])


def theorem8(errors: Sequence[Array], noise: Noise, observed: Sequence[Returns], premises: Premises) -> Theorem8:
    """Bound the discounted gap with noise by Theorem 8 of the paper."""
    q_max, _ = value_limits(premises, observed, 1)
    constant = noise_constant(noise, errors[0].shape[1])
    bound = paper.noisy_gap_bound(constant, q_max, premises.gamma, samples.wasserstein(errors, premises.gamma))
    declared = premises.reward_range is not None
    vacuous = bool(bound >= _range_of_the_discounted_return(premises, observed))
    return Theorem8(bound=bound, q_max=q_max, q_max_source="declared" if declared else "observed", vacuous=vacuous)


def mean_kl(errors: Sequence[Array], noise: Noise) -> float:
    return float(np.mean([tighter.episode_kl(noise.whiten(d)) for d in errors]))


def tighter_bounds(
    errors: Sequence[Array], noise: Noise, observed: Sequence[Returns], premises: Premises
) -> TighterBounds:
    """Bound the gap with noise by the exact total variation and, if returns have a range, by the episode KL."""
    _, spans = value_limits(premises, observed, max(map(len, errors)))
    terms = [tighter.exact_tv_term(noise.whiten(d), spans[: len(d)], premises.gamma) for d in errors]
    exact_tv = float(np.mean(terms))
    vacuous = exact_tv >= _range_of_the_discounted_return(premises, observed)
    found = TighterBounds(exact_tv=exact_tv, exact_tv_vacuous=vacuous, episode_kl=None)
    if premises.return_range is None:
        return found
    width = premises.return_range[1] - premises.return_range[0]
    by_kl = tighter.episode_kl_bound(mean_kl(errors, noise), width)
    return found.replace(episode_kl=by_kl, episode_kl_vacuous=by_kl >= _NEARLY_ALL * width)


def certificate(
    errors: Sequence[Array],
    episodes: Sequence[Episode],
    noise: Noise,
    expert: Returns,
    imitator: Sequence[Episode],
    premises: Premises,
    rule: SuccessRule,
) -> Certificate:
    """Certify the imitator from the noisy expert's episodes. Its own episodes are only shown beside that."""
    delta = (1 - CONFIDENCE) / premises.policies
    log_ratios = np.array(
        [
            tighter.log_likelihood_ratio(noise.whiten(d), noise.whiten(np.asarray(episode.noise)))
            for d, episode in zip(errors, episodes, strict=True)
        ]
    )
    at_least = None
    gap_at_most = None
    expert_success = None
    imitator_success = None
    if rule:
        succeeded = rule.met_by(episodes)
        at_least = tighter.certified_score(succeeded, log_ratios, delta)
        expert_success = float(succeeded.mean())
        if imitator:
            imitator_success = float(rule.met_by(imitator).mean())
    if premises.return_range is not None:
        gap_at_most = tighter.certified_gap(expert.total, log_ratios, *premises.return_range, delta)
    return Certificate(
        confidence=CONFIDENCE,
        episodes=len(episodes),
        success_return=rule.least_return,
        success_at_least=at_least,
        gap_at_most=gap_at_most,
        ceiling=tighter.lower_confidence_bound(np.zeros(len(episodes)), delta),
        expert_success=expert_success,
        imitator_success=imitator_success,
    )

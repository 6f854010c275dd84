"""One imitator's metrics are measured from its episodes and the expert's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Policy, action_errors
from bcnoise.core.spaces import Array
from bcnoise.datasets.checks import warn_of_few_starts
from bcnoise.evaluation import bounds, lipschitz, outcomes, samples
from bcnoise.evaluation.intervals import difference_interval, mean_interval, normalized_score
from bcnoise.evaluation.outcomes import SuccessChoice, SuccessRule
from bcnoise.evaluation.reference import ExpertEpisodes, Reference
from bcnoise.evaluation.results import Alpha, Clean, Footprint, Measured, Metrics, Noisy, Outcomes
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.verdict import Contest, Side, against_the_expert
from bcnoise.sim.plan import ImitatorRuns
from bcnoise.theory.paper import critical_exponent


@dataclass(frozen=True)
class Pair:
    """A pair has expert and imitator under the same noise, on the same seeds. Any part may be unknown."""

    expert: Returns | None
    imitator: Returns | None
    errors: Sequence[Array]  # along the expert's episodes
    seeds: Sequence[int | None]  # of the imitator's episodes
    floor: float | None

    def __bool__(self) -> bool:
        return self.imitator is not None or len(self.errors) > 0


class EpisodeRow(NamedTuple):
    """An episode's row is one line of episodes.csv."""

    policy: str
    noise: str
    episode: int
    seed: int | None
    steps: int
    total_reward: float | None
    max_reward: float | None
    success: bool | None
    cost: float | None
    terminated: bool | None
    takeover: int | None


@dataclass(frozen=True)
class Measurement:
    """A measurement holds the metrics, and the numbers for each episode that figures are drawn from."""

    metrics: Metrics
    clean: Pair
    noisy: Pair
    rows: Sequence[EpisodeRow]
    rule: SuccessRule
    first_episode: Sequence[Episode] = ()  # of the imitator's own, if it has any
    side: Side | None = None  # its episodes without noise
    random_returns: Array | None = None
    return_range: tuple[float, float] | None = None

    def with_footprint(self, found: Footprint) -> Self:
        return replace(self, metrics=self.metrics.replace(policy=found))

    def warn_of_few_starts(self, env_id: str | None) -> None:
        if returns := self.clean.imitator or self.clean.expert or self.noisy.expert:
            warn_of_few_starts(env_id, returns.starts, returns.courses)


def measure(imitator: Policy, reference: Reference, runs: ImitatorRuns) -> Measurement:
    """Hold an imitator's own episodes, and its errors along the expert's, against the reference."""
    own_clean = runs.clean
    own_noisy = runs.noisy
    premises = reference.premises
    gamma = premises.gamma
    expert = reference.clean.episodes if reference.clean.returns else ()
    noisy_expert = reference.noisy.episodes if reference.noisy.returns else ()
    groups = [
        ("expert", expert),
        ("expert", noisy_expert),
        ("imitator", own_clean),
        ("imitator", own_noisy),
        ("imitator", runs.guarded),
    ]
    episodes = [episode for _, group in groups for episode in group]
    rule = premises.success.rule_for(episodes) if reference.rule is None else reference.rule
    has_costs = any(episode.cost is not None for episode in episodes)
    delta = outcomes.DELTA / premises.policies
    sampling = reference.sampling
    shown = Outcomes(
        expert=outcomes.outcome(expert, rule, outcomes.DELTA, has_costs, sampling) if expert else None,
        imitator=outcomes.outcome(own_clean, rule, delta, has_costs, sampling) if own_clean else None,
        success_gap=outcomes.success_gap(expert, own_clean, rule),
        success_return=rule.least_return,
        success_when=rule.when,
    )

    clean = _pair(imitator, reference.clean, own_clean, gamma)
    noisy = _pair(imitator, reference.noisy, own_noisy, gamma)
    without_noise = _clean(clean, reference) if clean else None
    alpha = _alpha(imitator, reference)
    epsilon = without_noise.epsilon if without_noise else None
    metrics = Metrics(
        outcomes=shown if expert or own_clean else None,
        guarded=outcomes.guarded(runs.guarded, runs.guard, rule, delta, has_costs, sampling) if runs.guard else None,
        clean=without_noise,
        noisy=_noisy(noisy, reference) if noisy else None,
        alpha=alpha,
        epsilon_alpha=None if alpha is None or epsilon is None else epsilon**alpha.value,
    )
    rows = [row for role, group in groups if group for row in _rows(role, group, rule)]
    side = Side.of(own_clean, rule) if own_clean else None
    if side and expert:
        metrics = _with_verdict(metrics, Side.of(expert, rule), side, reference, clean)
    if runs.guarded and rule:
        side = Side.of(runs.guarded, rule)
    metrics = _with_bounds(metrics, noisy, reference, own_noisy, rule)
    return_range = premises.return_range
    return Measurement(metrics, clean, noisy, rows, rule, own_clean[:1], side, reference.random_returns, return_range)


def _with_verdict(metrics: Metrics, expert: Side, imitator: Side, reference: Reference, pair: Pair) -> Metrics:
    premises = reference.premises
    shown = metrics.outcomes
    assert metrics.clean and shown and shown.expert and shown.imitator and pair.expert and pair.imitator
    premises.check_return_range(pair.expert)
    premises.check_return_range(pair.imitator)
    delta = outcomes.DELTA / premises.policies
    contest = Contest(expert, imitator, reference.random_returns, premises.return_range, delta)
    fault = shown.imitator.no_guarantee or shown.expert.no_guarantee
    guaranteed = premises.return_range is not None and not reference.sampling.may_stop
    return metrics.replace(
        clean=metrics.clean.replace(gap_at_most=None if fault else contest.gap_at_most),
        verdict=against_the_expert(contest, shown.imitator, fault, guaranteed),
    )


def _rows(role: str, episodes: Sequence[Episode], rule: SuccessRule) -> Iterator[EpisodeRow]:
    successes = rule.met_by(episodes).tolist() if rule else len(episodes) * [None]
    for at, (e, success) in enumerate(zip(episodes, successes, strict=True)):
        noise = str(e.noise_law) if e.noise_law else "none"
        yield EpisodeRow(
            role, noise, at, e.seed, len(e), e.total_reward, e.max_reward, success, e.cost, e.terminated, e.takeover
        )


def _pair(imitator: Policy, expert: ExpertEpisodes, own: Sequence[Episode], gamma: float) -> Pair:
    returns = Returns.of(own, gamma) if own else None
    errors = action_errors(imitator, expert.episodes, expert.circles) if imitator.replayable else []
    return Pair(expert.returns, returns, errors, [episode.seed for episode in own], expert.floor)


def _measured(pair: Pair, gamma: float) -> Measured:
    expert = pair.expert
    imitator = pair.imitator
    errors = pair.errors
    either = imitator or expert
    measured = Measured(
        expert=mean_interval(expert.sample()) if expert else None,
        imitator=mean_interval(imitator.sample()) if imitator else None,
        starts=len(set(either.starts)) if either else None,
        epsilon=samples.epsilon(errors, gamma) if errors else None,
        rmse=samples.rmse(errors) if errors else None,
        rmse_floor=pair.floor if errors else None,
    )
    if expert is None or imitator is None:
        return measured
    return measured.replace(
        gap=difference_interval(expert.sample(), imitator.sample()),
        discounted_gap=difference_interval(expert.sample(discounted=True), imitator.sample(discounted=True)),
        paired=expert.sample().paired_with(imitator.sample()),
    )


def _clean(pair: Pair, reference: Reference) -> Clean:
    measured = _measured(pair, reference.premises.gamma)
    score = None
    if measured.expert and measured.imitator:
        random = None if reference.random_returns is None else float(reference.random_returns.mean())
        score = normalized_score(measured.imitator.mean, measured.expert.mean, random)
    return Clean(**dict(measured), normalized_score=score)


def _noisy(pair: Pair, reference: Reference) -> Noisy:
    errors = pair.errors
    noise = reference.noise
    gamma = reference.premises.gamma
    return Noisy(
        **dict(_measured(pair, gamma)),
        wasserstein=samples.wasserstein(errors, gamma) if errors else None,
        kl=bounds.mean_kl(errors, noise) if errors and noise.law == "gaussian" else None,
    )


def _with_bounds(
    metrics: Metrics, noisy: Pair, reference: Reference, own: Sequence[Episode], rule: SuccessRule
) -> Metrics:
    if noisy.expert is None or not noisy.errors:
        return metrics
    errors = noisy.errors
    noise = reference.noise
    premises = reference.premises
    observed = [returns for returns in (noisy.expert, noisy.imitator) if returns]
    for returns in observed:
        premises.check(returns)
    metrics = metrics.replace(theorem8=bounds.theorem8(errors, noise, observed, premises))
    if noise.law != "gaussian":
        return metrics
    metrics = metrics.replace(bounds=bounds.tighter_bounds(errors, noise, observed, premises))
    episodes = reference.noisy.episodes
    found = bounds.certificate(errors, episodes, noise, noisy.expert, own, premises, rule)
    if fault := reference.sampling.fault(episodes):
        found = found.replace(success_at_least=None, gap_at_most=None, no_guarantee=fault)
    return metrics.replace(certificate=found)


def _alpha(imitator: Policy, reference: Reference) -> Alpha | None:
    if reference.alpha is not None:
        return Alpha(value=reference.alpha, source="given")
    if reference.l_p is None:
        return None
    l_pi = lipschitz.policy_constant(imitator, reference.clean.episodes)
    if l_pi is None:
        return None
    return Alpha(value=critical_exponent(reference.l_p, l_pi, reference.premises.gamma), source="ceiling")


def footprint(policy: Policy, microseconds: float | None, expert_microseconds: float | None = None) -> Footprint:
    """Return how large a policy is, beside its time for one action."""
    return Footprint(
        parameters=policy.parameters,
        bytes=policy.weight_bytes,
        microseconds=microseconds,
        expert_microseconds=expert_microseconds,
        compiled=policy.compiled,
    )


def is_ahead(success: SuccessChoice, first: Sequence[Episode], second: Sequence[Episode]) -> bool:
    """Say whether the first episodes are measurably better than the second."""
    rule = success.rule_for([*first, *second])
    return Contest(Side.of(first, rule), Side.of(second, rule)).measurably_behind

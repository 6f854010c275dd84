"""BC, DART and DAgger: rounds of collecting and fitting, which differ only in what the next round collects."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bcnoise.config.settings import TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.files import MIB
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn_of_all
from bcnoise.core.policy import Actor, action_errors
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Spaces
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import Network
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import stream
from bcnoise.sim.workers import Workers
from bcnoise.training.checkpoints import Checkpoint
from bcnoise.training.data import TrainingData, split_episodes
from bcnoise.training.fit import Fit, Observer, fit
from bcnoise.training.queries import Oracle
from bcnoise.training.recipe import Recipe
from bcnoise.training.rounds import Round, Slot, plan_rounds

# No direction of DART's noise gets less than this share of the largest variance, nor less than the floor.
_LEAST_VARIANCE_SHARE = 1e-4
_LEAST_VARIANCE = 1e-12
_FIRST_NOISE = 0.15  # of each action's standard deviation


@dataclass(frozen=True)
class Clone:
    fit: Fit  # of the last round
    noise: Noise  # of the last round
    data: TrainingData

    @property
    def imitator(self) -> Network:
        return self.fit.policy


def clone(
    settings: TrainSettings,
    recipe: Recipe,
    spaces: Spaces,
    episodes: Dataset | list[Episode],
    source: tuple[Environment, Actor] | None,
    workers: Workers,
    observe: Callable[[int, Noise], Observer] | None = None,
    checkpoint: Checkpoint | None = None,
    first_release: bool = False,
    oracle: Oracle | None = None,
) -> Clone:
    """Fit an imitator to `episodes`, after collecting from `source` whatever they lack. `spaces` are its own."""
    plan = plan_rounds(settings, first_release)
    fitted = None
    noise = checkpoint.noise if checkpoint else settings.noise_at(settings.sigma)
    plain_mlp = recipe.model is None and recipe.window.plain and not spaces.images

    def data_of(round_: Round) -> TrainingData:
        return TrainingData(episodes, round_.fitted, spaces, settings.seed, settings.memory_budget * MIB, recipe.window)

    @cache
    def queried_in(number: int) -> Episode:
        """They follow from the seed, so a resumed run asks the same questions again."""
        assert oracle is not None
        training, _ = split_episodes(episodes, plan[number].fitted, settings.seed)
        rng = generator(settings.seed, "queries", number)
        return oracle.labelled_near(episodes, training, plan[number].queries, settings.query_scale, rng)

    for number in range(checkpoint.round if checkpoint else 0, len(plan)):
        current = plan[number]
        imitator = None if fitted is None else given_everything(fitted.policy)
        if source is not None:
            rollout = Rollout(*source, settings.seed, "training", (), noise)  # BC: the expert acts, under noise
            if settings.method == "dart" and not noise and len(episodes) < plan[0].positions.stop:
                _collect(episodes, rollout, current.slots[len(episodes) : 1], workers)
                noise = first_dart_noise(episodes[0].labels)
                rollout = replace(rollout, noise=noise)
            if imitator is not None and settings.method == "dart":  # DART: the noise is the imitator's error
                noise = fit_dart(action_errors(imitator, plan[number - 1].unseen(episodes)), settings.dart_prior)
                rollout = replace(rollout, noise=noise)
            if imitator is not None and settings.method == "dagger":  # DAgger: the imitator acts, the expert labels
                rollout = replace(
                    rollout, actor=imitator, labeller=rollout.actor, role="imitator", guard=settings.guard
                )
            _collect(episodes, rollout, current.slots[len(episodes) - current.positions.start :], workers)

        data = data_of(current)
        data.queried = [queried_in(so_far) for so_far in range(number + 1) if plan[so_far].queries]
        if number > 0 and not plain_mlp:  # only its weights can be carried over to other scalings
            first = data_of(plan[0])
            data.inputs = first.inputs
            data.outputs = first.outputs
        fitted = fit(data, recipe, current.updates, fitted, observe(number, noise) if observe else None, checkpoint)
        checkpoint = None
    assert fitted is not None
    warn_of_all(data.warnings)
    return Clone(fitted, noise, data)


def first_dart_noise(labels: Array) -> Noise:
    """Without a σ, DART's first noise is a share of each action's spread in one clean episode.

    A clean first round shows no way back from an error, and the noise that is fitted to it is too small.
    """
    return _gaussian(np.diag(_FIRST_NOISE**2 * labels.var(axis=0, dtype=float)))


def fit_dart(errors: Sequence[Array], prior: float | None = None) -> Noise:
    """DART (Laskey et al., 2017): Σ is the mean over episodes of each episode's mean d dᵀ.

    `errors` holds each episode's d, of shape (steps, dimensions). A `prior` on the total squared error
    of an episode rescales Σ to prior · Σ / (T tr Σ).
    """
    moment = np.mean([d.T @ d / len(d) for d in errors], axis=0)
    if prior is not None and moment.trace() > 0:
        moment *= prior / (np.mean([len(d) for d in errors]) * moment.trace())
    return _gaussian(moment)


def _gaussian(moment: Array) -> Noise:
    variances, axes = np.linalg.eigh(moment)
    floor = max(_LEAST_VARIANCE_SHARE * variances[-1], _LEAST_VARIANCE)
    covariance = (axes * np.maximum(variances, floor)) @ axes.T
    return Noise(covariance=tuple(map(tuple, ((covariance + covariance.T) / 2).tolist())))


def _collect(episodes: Dataset | list[Episode], template: Rollout, slots: Iterable[Slot], workers: Workers) -> None:
    for block in stream(_rollouts(template, slots), workers, "Collecting"):
        episodes.extend(block)


def _rollouts(template: Rollout, slots: Iterable[Slot]) -> list[Rollout]:
    silence = Noise(template.noise.law)
    return [
        replace(
            template,
            purpose=purpose,
            indices=[slot.index for slot in group],
            noise=template.noise if noisy else silence,
        )
        for (purpose, noisy), group in itertools.groupby(slots, lambda slot: (slot.purpose, slot.noisy))
    ]

"""A method says who acts and who labels in each round, with what noise, and how many rounds there are."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bcnoise.config.conflicts import changes_nothing
from bcnoise.config.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.config.validation import chosen_from
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.policy import Policy, action_errors
from bcnoise.core.spaces import Array
from bcnoise.sim.loop import Rollout

# No direction of DART's noise gets less than this share of the largest variance, nor less than the floor.
_LEAST_VARIANCE_SHARE = 1e-4
_LEAST_VARIANCE = 1e-12
_FIRST_NOISE = 0.15  # of each action's standard deviation


class Method:
    """A method is a subclass with an entry in `METHODS`. Unless it says otherwise, the expert acts under --sigma."""

    name: ClassVar[str]  # as --method names it
    label: ClassVar[str]  # as reports name it
    meaning: ClassVar[str] = ""  # a sentence for a report's glossary
    about_its_noise: ClassVar[str] = ""  # a sentence for the caption of what noise costs the expert
    # With "rounds" among these, it goes in as many as --rounds says, and otherwise in one.
    own_settings: ClassVar[tuple[str, ...]] = ()  # which are refused unless a method that has them is run
    needs_unseen_episodes: ClassVar[bool] = False  # whether each round but the last must leave one untrained on
    # If it adds noise even at σ = 0, this is the method whose expert demonstrates from the same starts without any.
    undisturbed_by: ClassVar[str | None] = None

    def __init__(self, settings: TrainSettings) -> None:
        self.settings = settings

    @property
    def rounds(self) -> int:
        return self.settings.rounds if "rounds" in self.own_settings else 1

    def check(self) -> None:
        """Refuse settings that it cannot work with."""
        if self.settings.data is not None and "rounds" in self.own_settings:
            raise InputError(f"--method {self.name} collects its own episodes: leave out --data.")
        least = self.rounds * (2 if self.needs_unseen_episodes else 1)
        if (self.settings.episodes or DEFAULT_EPISODES) < least or self.settings.steps < self.rounds:
            raise InputError(
                f"{self.rounds} rounds of {self.name} need at least {least} episodes and {self.rounds} steps: "
                "raise --episodes or --steps, or lower --rounds."
            )

    def first_round(self, demonstration: Rollout, first_episode: Callable[[], Episode]) -> Rollout:
        """Say how the first round is collected. `first_episode` collects one as the `demonstration` would."""
        return demonstration

    def later_round(self, demonstration: Rollout, imitator: Policy, unseen: Iterable[Episode]) -> Rollout:
        """Say how the next round is collected, given the imitator so far and episodes that it has not trained on."""
        return demonstration


class BC(Method):
    """Plain behavioural cloning has one round."""

    name = "bc"
    label = "BC"
    meaning = "BC is behavioural cloning: the imitator copies the expert. Plain cloning is BC without noise."


class DART(Method):
    """The expert acts, under noise that is fitted to the imitator's error (Laskey et al., 2017)."""

    name = "dart"
    label = "DART"
    meaning = (
        "DART adapts the noise to the imitator's error from its second round on. At σ = 0 it also chooses the noise "
        "of its first."
    )
    about_its_noise = "DART adds noise even at σ = 0."
    undisturbed_by = "bc"
    own_settings = ("rounds", "dart_prior")
    needs_unseen_episodes = True

    def check(self) -> None:
        if self.settings.noise != "gaussian":
            raise InputError("DART fits Gaussian noise: leave out --noise.")
        super().check()

    def first_round(self, demonstration: Rollout, first_episode: Callable[[], Episode]) -> Rollout:
        if demonstration.noise:
            return demonstration
        return replace(demonstration, noise=first_dart_noise(first_episode().labels))

    def later_round(self, demonstration: Rollout, imitator: Policy, unseen: Iterable[Episode]) -> Rollout:
        return replace(demonstration, noise=fit_dart(action_errors(imitator, unseen), self.settings.dart_prior))


class DAgger(Method):
    """After the first round the imitator acts, and the expert labels the states that it reaches (Ross et al., 2011)."""

    name = "dagger"
    label = "DAgger"
    meaning = "In DAgger the imitator acts from the second round on, and the expert says what it should have done."
    own_settings = ("rounds",)

    def later_round(self, demonstration: Rollout, imitator: Policy, unseen: Iterable[Episode]) -> Rollout:
        expert = demonstration.actor
        return replace(demonstration, actor=imitator, labeller=expert, role="imitator", guard=self.settings.guard)


METHODS: dict[str, type[Method]] = {method.name: method for method in (BC, DART, DAgger)}


def method_for(settings: TrainSettings) -> Method:
    """Return the method that the settings name, once it has checked them."""
    method = chosen_from(METHODS, "method", settings.method)(settings)
    if not settings.has_target:  # whose rounds are only a limit
        method.check()
    return method


def check_all_are_used(named: Collection[str], runs: Sequence[TrainSettings], choose: str) -> None:
    """Refuse a setting that the user has `named` and no run would use. `choose` is the flag that chooses a method."""
    # One round, or no prior, is what a method without the setting does anyway.
    idle = {"rounds": 1, "dart_prior": None}
    for name in sorted(named):
        users = [method.name for method in METHODS.values() if name in method.own_settings]
        asked = [run for run in runs if users and getattr(run, name) != idle.get(name)]
        if asked and not any(run.method in users for run in asked):
            raise changes_nothing(name, f"{choose} {' or '.join(users)}")
    if "query_scale" in named and not any(run.queries for run in runs):
        raise changes_nothing("query_scale", "--queries")
    if "model_kwargs" in named and any(run.model_kwargs for run in runs) and not any(run.model for run in runs):
        raise changes_nothing("model_kwargs", "--model")


def first_dart_noise(labels: Array) -> Noise:
    """Choose DART's first noise where no σ is given, as a share of each action's spread in one clean episode.

    A clean first round shows no way back from an error, and the noise that is fitted to it is too small.
    """
    return _gaussian(np.diag(_FIRST_NOISE**2 * labels.var(axis=0, dtype=float)))


def fit_dart(errors: Sequence[Array], prior: float | None = None) -> Noise:
    """Fit DART's noise, whose covariance Σ is the mean over episodes of each episode's mean d dᵀ.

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

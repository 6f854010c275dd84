"""One imitator's metrics, from its episodes and the expert's."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bcnoise.datasets.doubts import warn_of_few_starts
from bcnoise.datasets.episode import Episode
from bcnoise.evaluation import bounds, samples
from bcnoise.evaluation.bounds import Premises
from bcnoise.evaluation.intervals import difference_interval, mean_interval, normalized_score
from bcnoise.evaluation.samples import Returns
from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.policy import MLP
from bcnoise.spaces import Array


@dataclass(frozen=True)
class Pair:
    """Expert and imitator under the same noise, on the same seeds. Any part may be unknown."""

    expert: Returns | None = None
    imitator: Returns | None = None
    errors: Sequence[Array] = ()  # along the expert's episodes
    seeds: Sequence[int | None] = ()  # of the imitator's episodes
    floor: float | None = None  # the scatter of a random expert's labels

    def __bool__(self) -> bool:
        return self.imitator is not None or len(self.errors) > 0


@dataclass(frozen=True)
class Assessment:
    metrics: Json
    clean: Pair = field(default_factory=Pair)
    noisy: Pair = field(default_factory=Pair)

    def warn_of_few_starts(self, env_id: str | None) -> None:
        if returns := self.clean.imitator or self.noisy.expert:
            warn_of_few_starts(env_id, returns.starts, returns.courses)


def pair_up(
    imitator: MLP,
    expert: Returns | None,
    labelled: Sequence[Episode],
    own: Sequence[Episode],
    gamma: float,
    floor: float | None,
) -> Pair:
    """`labelled` are the expert's episodes, and `own` the imitator's."""
    returns = Returns.of(own, gamma) if own else None
    return Pair(expert, returns, samples.action_errors(imitator, labelled), [episode.seed for episode in own], floor)


def clean_metrics(pair: Pair, random_return: float | None, gamma: float) -> Json:
    metrics = _shared_metrics(pair, gamma)
    score = None
    if pair.expert and pair.imitator:
        score = normalized_score(metrics["imitator"]["mean"], metrics["expert"]["mean"], random_return)
    return metrics | {"normalized_score": score}


def noisy_metrics(pair: Pair, episodes: Sequence[Episode], noise: Noise, premises: Premises) -> Json:
    """The parts `noisy`, `theorem8`, `bounds` and `certificate`. `episodes` are the noisy expert's."""
    parts: Json = dict.fromkeys(("noisy", "theorem8", "bounds", "certificate"))
    if not pair:
        return parts
    errors, gaussian = pair.errors, noise.law == "gaussian"
    parts["noisy"] = _shared_metrics(pair, premises.gamma) | {
        "wasserstein": samples.wasserstein(errors, premises.gamma) if errors else None,
        "kl": bounds.mean_kl(errors, noise) if errors and gaussian else None,
    }
    if pair.expert is None:
        return parts
    observed = [returns for returns in (pair.expert, pair.imitator) if returns]
    for returns in observed:
        premises.check(returns)
    parts["theorem8"] = bounds.theorem8(errors, noise, observed, premises)
    if gaussian:
        parts["bounds"] = bounds.tighter_bounds(errors, noise, observed, premises)
        parts["certificate"] = bounds.certificate(errors, episodes, noise, pair.expert, pair.imitator, premises)
    return parts


def _shared_metrics(pair: Pair, gamma: float) -> Json:
    expert, imitator, errors = pair.expert, pair.imitator, pair.errors
    metrics: Json = {
        "expert": expert and mean_interval(expert.sample()),
        "imitator": imitator and mean_interval(imitator.sample()),
        "gap": None,
        "discounted_gap": None,
        "paired": None,
        "starts": len(set(either.starts)) if (either := imitator or expert) else None,
        "epsilon": samples.epsilon(errors, gamma) if errors else None,
        "rmse": samples.rmse(errors) if errors else None,
        "rmse_floor": pair.floor if errors else None,
    }
    if expert and imitator:
        metrics["gap"] = difference_interval(expert.sample(), imitator.sample())
        metrics["discounted_gap"] = difference_interval(
            expert.sample(discounted=True), imitator.sample(discounted=True)
        )
        metrics["paired"] = expert.sample().paired_with(imitator.sample())
    return metrics

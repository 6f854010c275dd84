"""One imitator's metrics, from its episodes and the expert's."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bcnoise.datasets.episode import Episode
from bcnoise.evaluation import bounds, samples
from bcnoise.evaluation.bounds import Premises
from bcnoise.evaluation.intervals import bootstrap_interval, normalized_score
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

    def __bool__(self) -> bool:
        return self.imitator is not None or len(self.errors) > 0


@dataclass(frozen=True)
class Assessment:
    metrics: Json
    clean: Pair = field(default_factory=Pair)
    noisy: Pair = field(default_factory=Pair)


def pair_up(
    imitator: MLP, expert: Returns | None, labelled: Sequence[Episode], own: Sequence[Episode], gamma: float
) -> Pair:
    """`labelled` are the expert's episodes, and `own` the imitator's."""
    returns = Returns.of(own, gamma) if own else None
    return Pair(expert, returns, samples.action_errors(imitator, labelled), [episode.seed for episode in own])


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
    return {
        "expert": expert and bootstrap_interval(expert.total),
        "imitator": imitator and bootstrap_interval(imitator.total),
        "gap": expert and imitator and bootstrap_interval(expert.total - imitator.total),
        "discounted_gap": expert and imitator and bootstrap_interval(expert.discounted - imitator.discounted),
        "epsilon": samples.epsilon(errors, gamma) if errors else None,
        "rmse": samples.rmse(errors) if errors else None,
    }

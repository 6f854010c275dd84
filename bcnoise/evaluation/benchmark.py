"""The expert's side of an evaluation, rolled out once, against which any number of imitators is held."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bcnoise.datasets.episode import Episode
from bcnoise.envs import Environment, known_reward_range
from bcnoise.errors import InputError
from bcnoise.evaluation import lipschitz
from bcnoise.evaluation.assessment import Assessment, clean_metrics, noisy_metrics, pair_up
from bcnoise.evaluation.bounds import Premises
from bcnoise.evaluation.samples import Returns
from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.notices import warn
from bcnoise.policy import MLP, Actor
from bcnoise.processes import Workers
from bcnoise.rollout.actors import RandomActor
from bcnoise.rollout.expert_check import scatter
from bcnoise.rollout.loop import Rollout, replay
from bcnoise.rollout.parallel import gather
from bcnoise.seeds import Purpose
from bcnoise.settings import Assumptions
from bcnoise.theory.paper import critical_exponent

_MOST_REPLAYS = 100
_STEPS_FOR_SCATTER = 5000


def premises_for(
    settings: Assumptions, env_id: str | None, horizon: int | None, threshold: float | None, policies: int = 1
) -> Premises:
    return Premises(
        settings.gamma,
        horizon,
        (-settings.r_max, settings.r_max) if settings.r_max else known_reward_range(env_id),
        settings.return_range,
        threshold if settings.success_return is None else settings.success_return,
        policies,
    )


@dataclass(frozen=True)
class Protocol:
    """The episodes on which every policy is run."""

    env: Environment
    seed: int
    episodes: int
    purpose: Purpose = "evaluation"

    def rollout(self, actor: Actor, role: str, noise: Noise | None = None) -> Rollout:
        return Rollout(self.env, actor, self.seed, self.purpose, range(self.episodes), noise or Noise(), role=role)

    def rollouts(self, actor: Actor, role: str, noise: Noise) -> list[Rollout]:
        """Clean, and then noisy if there is noise."""
        return [self.rollout(actor, role), *([self.rollout(actor, role, noise)] if noise else [])]

    def random_return(self, workers: Workers) -> float | None:
        if not self.env.spaces.bounded:
            return None
        try:
            (episodes,) = gather([self.rollout(RandomActor(self.env.spaces), "random")], workers, "Random baseline")
        except InputError as error:
            warn(f"There is no score, since the environment cannot take random actions. {error}")
            return None
        return float(np.mean([episode.total_reward or 0.0 for episode in episodes]))


def _scatter(expert: Actor, episodes: Sequence[Episode]) -> float:
    """Ask the expert again along some of its episodes."""
    mean_length = sum(map(len, episodes)) / len(episodes)
    asked = episodes[: math.ceil(_STEPS_FOR_SCATTER / mean_length)]
    return scatter([episode.labels for episode in asked], [replay(expert, episode) for episode in asked])


@dataclass(frozen=True)
class Benchmark:
    premises: Premises
    noise: Noise
    alpha: float | None
    protocol: Protocol | None = None  # without one, imitators are not run
    clean: Sequence[Episode] = ()
    noisy: Sequence[Episode] = ()
    clean_returns: Returns | None = None
    noisy_returns: Returns | None = None
    random_return: float | None = None
    l_p: float | None = None
    clean_floor: float | None = None  # the scatter of a random expert's labels
    noisy_floor: float | None = None

    def with_expert(self, expert: Actor, workers: Workers, random: bool = False) -> "Benchmark":
        """Roll the expert out, with and without noise."""
        protocol, gamma = self.protocol, self.premises.gamma
        assert protocol is not None
        rollouts = protocol.rollouts(expert, "expert", self.noise)
        clean, noisy = [*gather(rollouts, workers, "Running the expert"), []][:2]
        noisy_returns = Returns.of(noisy, gamma) if noisy else None
        if noisy_returns:
            self.premises.check(noisy_returns)
        estimates_alpha = self.alpha is None and protocol.env.seeded
        replays = min(protocol.episodes, _MOST_REPLAYS)
        return replace(
            self,
            clean=clean,
            noisy=noisy,
            clean_returns=Returns.of(clean, gamma),
            noisy_returns=noisy_returns,
            random_return=protocol.random_return(workers),
            l_p=lipschitz.dynamics_constant(rollouts[0], clean, replays, workers) if estimates_alpha else None,
            clean_floor=_scatter(expert, clean) if random else None,
            noisy_floor=_scatter(expert, noisy) if random and noisy else None,
        )

    def assess(self, imitator: MLP, workers: Workers, description: str = "Running the imitator") -> Assessment:
        rollouts = self.protocol.rollouts(imitator, "imitator", self.noise) if self.protocol else []
        own_clean, own_noisy = [*gather(rollouts, workers, description), [], []][:2]
        gamma = self.premises.gamma
        clean = pair_up(imitator, self.clean_returns, self.clean, own_clean, gamma, self.clean_floor)
        noisy = pair_up(imitator, self.noisy_returns, self.noisy, own_noisy, gamma, self.noisy_floor)
        measured = clean_metrics(clean, self.random_return, gamma) if clean else None
        parts = noisy_metrics(noisy, self.noisy, self.noise, self.premises)
        alpha = self._alpha(imitator)
        epsilon = measured["epsilon"] if measured else None
        metrics = {
            "clean": measured,
            "noisy": parts.pop("noisy"),
            "alpha": alpha,
            "epsilon_alpha": None if alpha is None or epsilon is None else epsilon ** alpha["value"],
        }
        return Assessment(metrics | parts, clean, noisy)

    def to_json(self) -> Json:
        protocol = self.protocol
        return {
            "noise": self.noise.to_json(),
            "episodes": protocol.episodes if protocol else len(self.clean) + len(self.noisy),
            "seed": protocol.seed if protocol else None,
            "engine": protocol.env.engine if protocol else None,
            "run_conditions": {},
            "unchecked": [],
        }

    def _alpha(self, imitator: MLP) -> Json | None:
        if self.alpha is not None:
            return {"value": self.alpha, "source": "given"}
        if self.l_p is None:
            return None
        l_pi = lipschitz.policy_constant(imitator, self.clean)
        return {"value": critical_exponent(self.l_p, l_pi, self.premises.gamma), "source": "ceiling"}

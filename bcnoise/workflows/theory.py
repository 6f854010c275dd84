"""`bcnoise theory` runs the paper's worked examples through the ordinary rollout and evaluation code."""

import numpy as np

from bcnoise.config.runs import METRICS
from bcnoise.config.settings import TheorySettings
from bcnoise.core.files import new_folder, working_in, write_json
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.progress import progress
from bcnoise.evaluation.bounds import Premises
from bcnoise.evaluation.intervals import bootstrap_interval
from bcnoise.evaluation.measurement import measure
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import Metrics
from bcnoise.evaluation.summaries import Theory, TheoryPoint
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.reporting.theory_report import write_theory_report
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.ids import THEOREM4
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import run_expert, run_imitator
from bcnoise.sim.workers import Workers
from bcnoise.theory import paper
from bcnoise.theory.examples import GAMMA, L_P, L_R

SIGMA = 0.1
ALPHA = 0.7  # Theorem 7 needs an exponent strictly below the critical one
_ACTIONS = [10.0**-power for power in range(12, -1, -1)]
_DIAMETER = 2.0  # S = A = [0, 1]


def theory(settings: TheorySettings) -> Theory:
    env = open_environment(THEOREM4, parallel_episodes=settings.parallel_episodes)
    reference = Reference(Premises(GAMMA, env.horizon, reward_range=(-L_R, 0.0)), Noise(sigma=SIGMA), ALPHA)
    plan = EpisodePlan(env, settings.seed, settings.episodes, noise=reference.noise, expert=constant_policy(0, env))
    points = []
    with Workers(settings.workers) as workers, progress("Theorem 4's MDP", len(_ACTIONS), "policies") as advance:
        reference = reference.with_expert(run_expert(plan, workers))
        for action in _ACTIONS:
            policy = constant_policy(action, env)
            points.append(_point(measure(policy, reference, run_imitator(plan, policy, workers)).metrics))
            advance(1)

    def slope(gaps: list[float]) -> float:
        """Return the slope of log gap against log ε, over the three smallest errors."""
        return float(np.log(gaps[2] / gaps[0]) / np.log(points[2].epsilon / points[0].epsilon))

    noisy_returns = reference.noisy.returns
    assert noisy_returns is not None
    folder = new_folder(settings.out, "checkpoints", "theory")
    result = Theory(
        conditions=env.conditions,
        gamma=GAMMA,
        sigma=SIGMA,
        episodes=settings.episodes,
        critical_exponent=paper.critical_exponent(L_P, 0, GAMMA),
        alpha=ALPHA,
        clean_slope=slope([point.clean_gap for point in points]),
        noisy_slope=slope([point.noisy_gap.mean for point in points]),
        noisy_expert=bootstrap_interval(noisy_returns.discounted),
        points=points,
        warnings=warnings_so_far(),
        path=str(folder),
    )
    with working_in(folder):
        write_theory_report(folder, result, f"bcnoise theory --seed {settings.seed} --episodes {settings.episodes}")
        write_json(folder / METRICS, result.to_json())
    return result


def _point(metrics: Metrics) -> TheoryPoint:
    clean = metrics.clean
    noisy = metrics.noisy
    assert clean and clean.epsilon and clean.discounted_gap and noisy and noisy.discounted_gap
    assert metrics.theorem8 and metrics.bounds
    holder = paper.holder_q_constant(L_R, L_P, 0, GAMMA, ALPHA, _DIAMETER)
    return TheoryPoint(
        epsilon=clean.epsilon,
        clean_gap=clean.discounted_gap.mean,
        noisy_gap=noisy.discounted_gap,
        # The error is the same in every state, so E[W] equals ε.
        theorem7=paper.holder_gap_bound(holder, GAMMA, ALPHA, clean.epsilon),
        theorem8=metrics.theorem8.bound,
        exact_tv=metrics.bounds.exact_tv,
    )


def constant_policy(action: float, env: Environment) -> Imitator:
    layer = np.zeros((1, 1)), np.array([action], float)
    return Imitator(Dense([layer], "identity"), Scaling.identity(1), Scaling.identity(1), env.spaces)

"""The bundled experts are as good as the manual says."""

import numpy as np
import pytest
from invocations import LANDER

import bcnoise
from bcnoise.evaluation.scores import Scores
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of


@pytest.mark.parametrize(
    ("env_id", "episodes", "target", "floor"),
    [("Pendulum-v1", 200, -190, -190), (LANDER, 50, 260, 260), ("BipedalWalker-v3", 25, 280, 245)],
)
def test_bundled_experts_are_good_on_both_engines(env_id, episodes, target, floor):
    """Scatter counts against the expert. The walker now and then falls, so few episodes put its floor lower."""
    expert = bcnoise.load_expert(env=env_id)
    assert expert.origin["command"].startswith(f"bcnoise expert train --env {env_id} --algo ppo --seed ")
    assert expert.origin["episodes"] == 200 and expert.origin["return"]["mean"] >= target
    plans = [EpisodePlan(open_environment(env_id, engine=name), 7, episodes) for name in ("gymnasium", "envpool")]
    returns = np.array([Scores.of(episodes_of(plan.rollout(expert, "expert"))).returns for plan in plans])
    assert returns.mean() - 1.96 * returns.std(ddof=1) / np.sqrt(returns.size) >= floor
    medians = np.median(returns, axis=1)
    assert medians.min() >= target and np.ptp(medians) < 10

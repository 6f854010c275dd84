"""EnvPool beside Gymnasium, and further engines."""

from dataclasses import replace

import numpy as np
import pytest
from collected_episodes import assert_same_episodes, collected
from invocations import LANDER

import bcnoise
from bcnoise.evaluation.scores import Scores
from bcnoise.sim.engines import ENGINES
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of


def test_an_envpool_episode_depends_on_its_seed_alone():
    env = open_environment(LANDER, engine="envpool")
    rollout = Rollout(env, bcnoise.load_expert(env=LANDER), 0, "collection", range(6))
    assert_same_episodes(run_episodes(rollout)[4:5], run_episodes(replace(rollout, indices=[4])))
    assert collected(env=LANDER, engine="envpool", episodes=1).manifest.engine == "envpool"


@pytest.mark.filterwarnings("error::UserWarning")
def test_envpool_gives_no_warning_about_its_own_spaces():
    assert len(collected(env="Pendulum-v1", engine="envpool", episodes=1)[0]) == 200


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


def test_a_new_engine_is_one_class(monkeypatch):
    class Generous(Engine):
        """It pays twice the action for three steps, where the environment itself pays the action for ten."""

        name = "generous"
        block_size = 4
        repeatable = True

        def reset(self):
            self.time = 0
            return np.array([[seed % 7, 0.0] for seed in self.seeds])

        def step(self, actions, rows):
            self.time += 1
            return np.ones((len(rows), 2)), 2.0 * actions[:, 0], np.full(len(rows), self.time == 3), rows < 0

        def close(self):
            pass

    monkeypatch.setitem(ENGINES, "generous", Generous)
    result = bcnoise.collect(env="toy:Clock-v0", expert="toy:one", engine="generous", episodes=6, workers=1)
    dataset = bcnoise.load_dataset(result["path"])
    assert [episode.total_reward for episode in dataset] == 6 * [6] and dataset.manifest.engine == "generous"

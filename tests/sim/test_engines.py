"""EnvPool beside Gymnasium, and further engines."""

from dataclasses import replace

import numpy as np
import pytest
from collected_episodes import assert_same_episodes, collected
from invocations import LANDER

import bcnoise
from bcnoise.sim.engines import ENGINES
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import Rollout, run_episodes


def test_an_envpool_episode_depends_on_its_seed_alone():
    env = open_environment(LANDER, engine="envpool")
    rollout = Rollout(env, bcnoise.load_expert(env=LANDER), 0, "collection", range(6))
    assert_same_episodes(run_episodes(rollout)[4:5], run_episodes(replace(rollout, indices=[4])))
    assert collected(env=LANDER, engine="envpool", episodes=1).manifest.engine == "envpool"


@pytest.mark.filterwarnings("error::UserWarning")
def test_envpool_gives_no_warning_about_its_own_spaces():
    assert len(collected(env="Pendulum-v1", engine="envpool", episodes=1)[0]) == 200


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

"""The environments that only EnvPool has."""

import sys

import envpool
import numpy as np
import pytest
from invocations import QUICK
from numpy.testing import assert_array_equal

import bcnoise
from bcnoise.sim.environment import open_environment

pytestmark = pytest.mark.usefixtures("blank_figures")

GO1 = "Go1JoystickFlatTerrain-v1"


def numbers_in(observation):
    if isinstance(observation, dict):
        return np.concatenate([numbers_in(inner) for inner in observation.values()])
    return np.ravel(observation)


def still(actions):
    return lambda observation: np.zeros(actions)


@pytest.mark.parametrize(
    ("env", "actions"),
    [
        (GO1, 12),
        ("MetaWorld/Assembly-v3", 4),
        ("CheetahRun-v1", 6),
        ("FetchPush-v4", 4),
        ("myoFingerReachRandom-v0", 5),
        ("parking-v0", 2),
        ("SearchAndRescue-v0", 4),
    ],
)
def test_an_id_selects_the_engine_and_gives_the_episodes_that_envpool_does(env, actions):
    result = bcnoise.collect(env=env, expert=still(actions), sigma=0.1, episodes=2, max_episode_steps=4, workers=1)
    dataset = bcnoise.load_dataset(result["path"])
    assert dataset.manifest.engine == "envpool" and dataset.manifest.reward_threshold is None
    episode = dataset[1]
    pool = envpool.make_gymnasium(env, env_seed=[episode.seed])
    seen = [numbers_in(pool.reset()[0])]
    for action in episode.executed:
        seen.append(numbers_in(pool.step(action.reshape(1, *pool.action_space.shape))[0]))
    assert_array_equal([*episode.observations, episode.final_observation], seen)


@pytest.mark.parametrize(("env", "observations"), [("Ant-v3", 111), ("Pusher-v4", 23), ("phys2d/Pendulum-v0", 3)])
def test_an_id_that_gymnasium_cannot_make_runs_as_it_is(env, observations):
    opened = open_environment(env, engine="envpool")
    assert (opened.id, opened.spaces.observation_size) == (env, observations)


def test_demonstrations_that_share_a_slot_are_whole_and_do_not_depend_on_the_workers():
    def episodes(workers):
        flags = {"env": GO1, "expert": still(12), "sigma": 0.1, "episodes": 10, "max_episode_steps": 3}
        return list(bcnoise.load_dataset(bcnoise.collect(workers=workers, **flags)["path"]))

    alone = episodes(1)
    assert [one.course_digest for one in alone] == [one.course_digest for one in episodes(2)]
    assert len({one.start_digest for one in alone}) == 10
    pool = envpool.make_gymnasium(GO1, env_seed=[alone[1].seed], max_episode_steps=3)
    for episode in alone[1::8]:
        seen = [numbers_in(pool.reset()[0]), *(numbers_in(pool.step(action[None])[0]) for action in episode.executed)]
        assert_array_equal([*episode.observations, episode.final_observation], seen)


def test_a_run_on_a_dict_of_observations_is_evaluated_again_and_exported():
    flags = QUICK | {"env": "CartpoleBalance-v1", "max_episode_steps": 20, "sigma": 0.1, "snapshots": 0}
    expert = {"expert": lambda observation: 0.3 * observation["velocity"][1:]}
    run = bcnoise.train(queries=100, **flags, **expert)
    assert run["clean"]["paired"] and run["clean"]["rmse"] < 0.01
    assert bcnoise.evaluate(run, repeat=True, workers=1, **expert)["clean"] == run["clean"]
    assert bcnoise.export(run, format="sb3")["max_difference"] < 1e-4


def test_a_misspelt_id_gets_envpools_and_without_envpool_the_extra_is_named(cli, monkeypatch):
    assert f"Did you mean {GO1}?" in cli("collect --env Go1JoystickFlatTerain-v1").err
    assert "Only EnvPool has" in cli(f"collect --env {GO1} --engine gymnasium").err
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert 'pip install "bcnoise[envpool]"' in cli(f"collect --env {GO1}").err

"""`--engine vector`, on simulators whose failures end early."""

import batches
import numpy as np
import pytest
from batches import GYMNASIUM, LIMIT, RSL, UNLUCKY
from invocations import QUICK
from numpy.testing import assert_allclose, assert_array_equal

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")


def collected(**flags):
    return bcnoise.load_dataset(bcnoise.collect(**flags)["path"])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_env_gives_the_episodes_of_single_environments_in_any_autoreset_mode(mode):
    flags = {"episodes": 20, "sigma": 0.1}
    batches.MADE.clear()
    batched = collected(env_kwargs={"mode": mode}, **GYMNASIUM, **flags)
    single = collected(env="batches:Luck-v0", expert="batches:by_luck", workers=1, **flags)
    assert {len(episode) for episode in single} == {2, LIMIT} and [mode] == batches.MADE
    for ours, theirs in zip(batched, single, strict=True):
        assert (ours.course_digest, ours.terminated) == (theirs.course_digest, theirs.terminated)
        assert (ours.success, ours.cost) == (theirs.success, theirs.cost) == (len(ours) == LIMIT, len(ours))
        assert_array_equal(ours.final_observation, theirs.final_observation)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [("rsl", {}), ("rsl", {"final": True}), ("older_rsl", {"release": 1}), ("older_rsl", {"release": 2})],
)
def test_an_episode_of_an_rsl_simulator_is_whole_and_has_nothing_of_its_neighbours(env, arguments):
    dataset = collected(**RSL | {"env": f"batches:{env}"}, env_kwargs=arguments, episodes=60, sigma=0.1)
    assert dataset.spaces.names == ["policy", "critic"] and dataset.manifest.max_episode_steps == LIMIT
    for episode in dataset:
        luck = episode.observations[0, 0]
        steps = 2 if luck < UNLUCKY else LIMIT
        assert_array_equal(episode.observations[:, :2], [[luck, age] for age in range(steps)])
        assert (episode.terminated, episode.success) == (steps == 2, steps == LIMIT)
        assert_allclose(episode.rewards, luck + episode.noise[:, 0], atol=1e-6)
        if "final" in arguments:
            assert_array_equal(episode.final_observation[:2], [luck, steps])
        else:  # the simulator has shown only the next start
            assert episode.final_observation is None


def test_state_and_noise_belong_to_an_episode_although_episodes_begin_at_different_times():
    staggered = collected(**RSL | {"expert": "batches:Counting"}, episodes=50, sigma=0.1, max_episode_steps=5)
    together = collected(env="batches:Luck-v0", expert="batches:by_luck", episodes=50, sigma=0.1, workers=1)
    for episode, other in zip(staggered, together, strict=True):
        assert episode.labels[:, 0].tolist() == episode.observations[:, 1].tolist() == list(range(len(episode)))
        assert_array_equal(episode.noise[:2], other.noise[:2])
    assert {len(episode) for episode in staggered} == {2, 5}


def test_a_run_on_an_rsl_simulator_has_null_for_what_needs_a_repeated_start(cli):
    flags = QUICK | {"history": 2, "method": "dagger", "rounds": 2, "eval_episodes": 60, "workers": 2}
    result = bcnoise.train(sigma=0.1, out="run", **RSL, **flags)
    assert result["clean"]["rmse"] < 0.05 and result["outcomes"]["imitator"]["success_at_least"] > 0.4
    assert (result["clean"]["paired"], result["alpha"], result["evaluation"]["seeded"]) == (False, None, False)
    again = cli("eval run --env batches:rsl --expert batches:by_group --env-kwargs seed=1 --vary action-delay=1 --json")
    assert again.json["conditions"]["engine"] == "vector" and again.json["varied"][0]["rows"][0]["clean"]["imitator"]


def test_a_run_on_a_vector_env_is_paired_and_repeats():
    flags = GYMNASIUM | QUICK | {"sigma": 0.1, "snapshots": 0}
    first, second = bcnoise.train(**flags), bcnoise.train(**flags)
    assert first["clean"] == second["clean"] and first["clean"]["paired"] and first["clean"]["normalized_score"] > 0.95


def test_a_simulator_that_gives_the_demonstrations_starts_again_guarantees_nothing():
    """It seeds itself alike in every command, and its slots are taken in another order each time."""
    data = bcnoise.collect(episodes=200, **RSL)["path"]
    run = bcnoise.train(data=data, **RSL, **QUICK | {"episodes": 200, "snapshots": 0, "eval_episodes": 50})
    assert "the starts of the demonstrations again" in run["outcomes"]["expert"]["no_guarantee"]


def test_a_simulator_that_is_already_made_selects_the_engine_and_stays_open():
    simulator = batches.gymnasiums()
    result = bcnoise.study(env=simulator, expert=batches.by_luck, sigmas=0, seeds=1, **QUICK | {"workers": 2})
    assert result["evaluation"]["engine"] == "vector" and not simulator.closed


def test_the_simulator_of_these_tests_is_one_that_rsl_rl_trains_on():
    from rsl_rl.runners import OnPolicyRunner

    network = {"class_name": "MLPModel", "hidden_dims": [8]}
    settings = {
        "num_steps_per_env": 8,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(network),
    }
    simulator = batches.rsl()
    OnPolicyRunner(simulator, settings).learn(1)
    episodes = collected(env=simulator, expert=batches.by_group, episodes=20)
    assert all(np.array_equal(episode.observations[:, 1], np.arange(len(episode))) for episode in episodes)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env Pendulum-v1", "names a function as module:function"),
        ("--env batches:missing", "does not exist"),
        ("--env batches:Luck", "no Gymnasium VectorEnv, and lacks the num_envs, num_actions, get_observations"),
        ("--env batches:rsl --env-kwargs legs=4", "unexpected keyword argument 'legs'"),
        ("--env batches:rsl --env-kwargs endless=true", "has ended no episode in 42 steps"),
        ("--env batches:rsl --max-episode-steps 21", "a time limit of 20 steps of its own"),
        ("--env batches:rsl --camera 16", "renders no picture"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(cli, flags, cause):
    outcome = cli(f"collect --engine vector --expert batches:by_group {flags}")
    assert outcome.status == 2 and cause in outcome.err

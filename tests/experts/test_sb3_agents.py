"""Stable-Baselines3 and RL Zoo agents as experts."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from invocations import LANDER, QUICK
from numpy.testing import assert_allclose
from sb3_contrib import ARS, TQC, TRPO
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from stored_files import Planted
from torch import nn

import bcnoise
from bcnoise.imitator.activations import ACTIVATIONS

LOPSIDED = "toy:Lopsided-v0"
SMALL = {"net_arch": [8, 6]}


def saved(algorithm, env=LOPSIDED, policy="MlpPolicy", **options):
    """A new agent in agent.zip, with weights large enough to reach the squashing and the clipping."""
    buffer = {"buffer_size": 10} if algorithm in (DDPG, TD3, SAC, TQC) else {}
    agent = algorithm(policy, gymnasium.make(env) if isinstance(env, str) else env, seed=0, **buffer, **options)
    for parameter in agent.policy.parameters():
        nn.init.normal_(parameter, std=0.7)
    agent.save("agent.zip")
    return agent


def observations():
    return np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


def rewrite(member, content):
    with zipfile.ZipFile("agent.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("agent.zip", "w") as archive:
        for name, old in members.items():
            archive.writestr(name, content(old) if name == member else old)


def refusal(env=LOPSIDED):
    with pytest.raises(bcnoise.InputError) as caught:
        bcnoise.load_expert("agent.zip", env=env)
    return str(caught.value)


def test_the_zoos_agents_give_their_expected_actions(reference):
    expected = json.loads((reference / "zoo/expected.json").read_text())
    assert len(expected) == 14
    for name, case in expected.items():
        expert = bcnoise.load_expert(reference / "zoo" / name, env=case["env"])
        assert_allclose(expert(np.array(case["observations"])), case["actions"], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        *((algorithm, {"policy_kwargs": SMALL}) for algorithm in (PPO, A2C, TRPO, ARS, DDPG, TD3, SAC, TQC)),
        *((algorithm, {"use_sde": True, "policy_kwargs": SMALL}) for algorithm in (PPO, SAC, TQC)),
        (PPO, {"use_sde": True, "policy_kwargs": SMALL | {"squash_output": True}}),
        (PPO, {"policy_kwargs": {"net_arch": {"pi": [5], "vf": [9, 9]}, "share_features_extractor": False}}),
        (PPO, {"policy_kwargs": {"net_arch": []}}),
        (SAC, {"use_sde": True, "policy_kwargs": SMALL | {"clip_mean": 0.5}}),
        (ARS, {"policy": "LinearPolicy"}),
        (ARS, {"policy_kwargs": SMALL | {"squash_output": False, "with_bias": False}}),
    ],
)
def test_new_agents_match_predict(algorithm, options):
    agent = saved(algorithm, **{name: dict(x) if isinstance(x, dict) else x for name, x in options.items()})
    expected = agent.predict(observations(), deterministic=True)[0]
    assert_allclose(bcnoise.load_expert("agent.zip", env=LOPSIDED)(observations()), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_matches_torch(name):
    (module,) = (getattr(nn, found) for found in dir(nn) if found.lower() == name)
    agent = saved(PPO, policy_kwargs=SMALL | {"activation_fn": module})
    expected = agent.predict(3 * observations(), deterministic=True)[0]
    assert_allclose(bcnoise.load_expert("agent.zip", env=LOPSIDED)(3 * observations()), expected, atol=1e-4)


def test_saved_statistics_are_applied_and_missing_ones_are_refused():
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]), clip_obs=1.5)
    agent = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    nn.init.normal_(agent.policy.action_net.weight, std=0.3)
    agent.save("agent.zip")
    assert "statistics are missing" in refusal("Pendulum-v1")
    env.save("vecnormalize.pkl")
    expected = agent.predict(env.normalize_obs(observations()), deterministic=True)[0]
    assert_allclose(bcnoise.load_expert("agent.zip", env="Pendulum-v1")(observations()), expected, atol=1e-5)


def trained(algorithm, name, normalised=None):
    """What an agent does with raw observations, after a few steps that leave their traces in its archive."""
    env = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")])
    env = VecNormalize(env) if normalised else env
    options = {"n_steps": 8, "batch_size": 8} if algorithm is PPO else {"buffer_size": 10}
    agent = algorithm("MlpPolicy", env, seed=len(name), policy_kwargs=dict(SMALL), **options).learn(8)
    agent.save(name)
    if normalised:
        env.save(normalised)
    return agent.predict(env.normalize_obs(observations()) if normalised else observations(), deterministic=True)[0]


def acts(name, **flags):
    return bcnoise.load_expert(name, env="Pendulum-v1", **flags)(observations())


def test_statistics_are_applied_to_the_agent_that_they_belong_to_whatever_their_name(cli, caplog):
    expected = {
        "first": trained(PPO, "first", "vec_normalize.pkl"),
        "second": trained(SAC, "second", "whatever.pkl"),
        "raw": trained(SAC, "raw"),
    }
    for name, actions in expected.items():
        assert_allclose(acts(name), actions, atol=1e-5)
    assert "second sees its observations normalised with whatever.pkl" in caplog.text

    line = "collect --env Pendulum-v1 --episodes 1 --workers 1 --json --expert"
    second, raw = cli(line, "second").json, cli(line, "raw").json
    assert second["expert"]["statistics"].endswith("whatever.pkl") and second["warnings"] == []
    assert "statistics" not in raw["expert"] and "vec_normalize.pkl" in raw["warnings"][0]
    assert cli(line, "raw", "--statistics", "none").json["warnings"] == []
    assert "not one" in cli(line, "bundled", "--statistics", "whatever.pkl").err


def test_doubtful_statistics_are_never_applied_unless_they_are_chosen(blank_figures):
    own = trained(SAC, "lost", "vecnormalize.pkl")
    raw = trained(SAC, "agent")
    Path("lost.zip").rename("lost.old")
    assert "not clear whether vecnormalize.pkl belongs" in refusal("Pendulum-v1")
    assert_allclose(acts("agent", statistics="none"), raw, atol=1e-5)
    Path("lost.old").rename("lost.zip")
    Path("elsewhere").mkdir()
    Path("vecnormalize.pkl").rename("elsewhere/moved.pkl")
    assert_allclose(acts("lost", statistics="elsewhere/moved.pkl"), own, atol=1e-5)

    flags = {"env": "Pendulum-v1", "max_episode_steps": 5, "snapshots": 0, "steps": 1}
    run = bcnoise.train(expert="lost.zip", statistics="elsewhere/moved.pkl", **QUICK | flags)
    again = bcnoise.evaluate(run["path"], workers=1)
    assert again["expert"] == run["expert"]
    assert [text[:26] for text in again["warnings"]] == ["Random actions return more"]  # the agent is barely trained


def pendulum():
    return DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")])


# The ways to give an agent in Python. The first two reach the agent, and the others only its policy.
FORMS = [lambda x: x, lambda x: x.predict, lambda x: x.policy, lambda x: x.policy.predict]
BRIEFLY = {"env": "Pendulum-v1", "sigma": 0, "episodes": 2, "max_episode_steps": 5, "workers": 1}


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize(
    ("algorithm", "env"),
    [(PPO, lambda: None), (PPO, pendulum), *((one, lambda: VecNormalize(pendulum())) for one in (PPO, SAC))],
)
def test_a_loaded_agent_that_was_normalised_needs_its_own_statistics(form, algorithm, env):
    expected = trained(algorithm, "agent", "own.pkl")
    given = form(algorithm.load("agent", env()))
    with pytest.raises(bcnoise.InputError, match=r"agent <\w+ \w+>: .* statistics are missing"):
        acts(given)
    with pytest.raises(bcnoise.InputError, match="statistics are missing"):
        bcnoise.evaluate(given, **BRIEFLY)
    assert_allclose(acts(given, statistics="own.pkl"), expected, atol=1e-5)
    assert_allclose(acts(form(algorithm.load("agent", VecNormalize.load("own.pkl", pendulum())))), expected, atol=1e-5)


def test_only_an_environment_that_the_agent_learnt_in_shows_that_it_takes_raw_observations():
    agent = SAC("MlpPolicy", pendulum(), buffer_size=10, policy_kwargs=dict(SMALL)).learn(8)
    assert bcnoise.collect(expert=agent, **BRIEFLY)["warnings"] == []
    agent.save("agent")
    for force_reset in (True, False):
        loaded = SAC.load("agent", pendulum(), force_reset=force_reset)
        assert "is given raw observations" in bcnoise.collect(expert=loaded, **BRIEFLY)["warnings"][0]


@pytest.mark.parametrize("form", FORMS[2:])
def test_a_bare_policy_is_doubted_until_its_statistics_are_settled(form, blank_figures):
    env = VecNormalize(pendulum(), clip_obs=1.5)
    agent = PPO("MlpPolicy", env, n_steps=8, batch_size=8, seed=0, policy_kwargs=dict(SMALL)).learn(8)
    nn.init.normal_(agent.policy.action_net.weight, std=0.3)
    env.save("own.pkl")
    given = form(agent)
    doubted, raw, own = (bcnoise.collect(expert=given, statistics=x, **BRIEFLY) for x in (None, "none", "own.pkl"))
    assert "is given raw observations" in doubted["warnings"][0] and raw["warnings"] == own["warnings"] == []
    assert own["expert"]["statistics"].endswith("own.pkl")
    assert own["expert"]["fingerprint"] != raw["expert"]["fingerprint"]
    loaded = bcnoise.load_expert(given, env="Pendulum-v1", statistics="own.pkl")
    again = bcnoise.collect(expert=loaded, **BRIEFLY)
    for result, prepare in ((raw, np.asarray), (own, env.normalize_obs), (again, env.normalize_obs)):
        episode = bcnoise.load_dataset(result["path"])[0]
        assert_allclose(episode.labels, agent.predict(prepare(episode.observations), deterministic=True)[0], atol=1e-5)

    doubted, own = (bcnoise.evaluate(given, expert=agent, statistics=x, **BRIEFLY) for x in (None, "own.pkl"))
    assert "is given raw observations" in doubted["warnings"][0] and doubted["clean"]["rmse"] > 0.01
    assert "raw observations" not in str(own["warnings"]) and own["clean"]["rmse"] < 1e-5


def test_objects_that_a_module_holds_get_the_same_treatment():
    expected = trained(PPO, "agent", "own.pkl")
    Path("held_agent.py").write_text("from stable_baselines3 import PPO\nagent = PPO.load('agent')")
    for name in ("agent", "agent.predict", "agent.policy", "agent.policy.predict"):
        assert_allclose(acts(f"held_agent:{name}", statistics="own.pkl"), expected, atol=1e-5)


def test_statistics_that_contradict_what_is_known_of_the_agent_are_refused(caplog):
    trained(PPO, "raw")
    trained(PPO, "agent", "own.pkl")
    with pytest.raises(bcnoise.InputError, match="was trained on raw observations"):
        acts("raw", statistics="own.pkl")
    acts("agent", statistics="none")
    assert "right only if it had norm_obs=False" in caplog.text
    Path("config.yml").write_text("normalize: true")
    with pytest.raises(bcnoise.InputError, match="none would make its actions wrong"):
        acts("agent", statistics="none")


def test_another_observation_box_is_warned_of(caplog):
    saved(PPO, "Pendulum-v1")
    acts("agent")
    assert "observation box" not in caplog.text
    saved(PPO, gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1")))
    acts("agent")
    assert "another observation box" in caplog.text


def test_an_agent_that_learnt_on_unbounded_observations_is_refused_unless_that_is_settled():
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    agent = PPO("MlpPolicy", env, n_steps=8, batch_size=8, policy_kwargs=dict(SMALL)).learn(8)
    agent.save("agent")
    assert "trained on unbounded observations" in refusal("Pendulum-v1")
    assert_allclose(acts("agent", statistics="none"), agent.predict(observations(), deterministic=True)[0], atol=1e-5)


def test_an_agent_needs_the_arguments_that_its_environment_had():
    saved(SAC, "Pendulum-v1")
    Path("config.yml").write_text("env_kwargs: {g: 5.0, render_mode: human}")
    assert "environment arguments g=5.0, which" in refusal("Pendulum-v1")
    assert acts("agent", g=5.0).shape == (200, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "kwargs", "advice"),
    [
        ("Reacher", {}, "--env Reacher-v4."),
        ("Ant", {}, "--env Ant-v4."),
        ("Ant", {"use_contact_forces": True}, "--env Ant-v4 --env-kwargs use_contact_forces=true."),
    ],
)
def test_an_agent_for_an_earlier_version_is_told_which(name, kwargs, advice):
    saved(PPO, gymnasium.make(f"{name}-v4", **kwargs), policy_kwargs=dict(SMALL))
    assert advice in refusal(f"{name}-v5")


def test_the_zoos_settings_for_an_earlier_version_are_used(cli):
    outcome = cli("expert train --env Hopper-v5 --algo td3 --timesteps 20 --eval-episodes 2 --workers 1 --json")
    assert "tuned for Hopper-v4" in outcome.err and outcome.json["warnings"] == []
    (config,) = Path(outcome.json["path"]).rglob("config.yml")
    assert "learning_starts\n    - 10000" in config.read_text()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("env_wrapper: sb3_contrib.common.wrappers.TimeFeatureWrapper", "TimeFeatureWrapper"),
        ("env_wrapper:\n- rl_zoo3.wrappers.ActionRepeatWrapper: {amount: 2}", "ActionRepeatWrapper"),
        ("frame_stack: 4", "frame stack"),
        ("normalize: true", "statistics are missing"),
    ],
)
def test_what_changes_the_agents_input_is_refused_by_name(config, cause):
    saved(SAC)
    Path("config.yml").write_text(config)
    assert cause in refusal()


def test_unsupported_policies_are_refused_by_name():
    pictures = gymnasium.make(LOPSIDED)
    pictures.observation_space = gymnasium.spaces.Box(0, 255, (1, 36, 36), np.uint8)
    saved(PPO, pictures, "CnnPolicy", n_steps=64)
    assert "image" in refusal()
    saved(PPO, policy_kwargs={"activation_fn": lambda: nn.LeakyReLU(0.3)})
    assert "activation" in refusal()
    saved(PPO)
    assert "wrong shape" in refusal(LANDER)
    saved(SAC, gymnasium.wrappers.RescaleAction(gymnasium.make(LOPSIDED), np.float32(-1), np.float32(1)))
    assert "action bound" in refusal()


def test_no_part_of_an_agent_runs_code():
    def plant(text):
        data = json.loads(text)
        data["policy_class"][":serialized:"] = base64.b64encode(pickle.dumps(Planted())).decode()
        return json.dumps(data)

    saved(SAC)
    rewrite("data", plant)
    Path("config.yml").write_text("callback: !!python/object/apply:os.system [touch planted]")
    assert bcnoise.load_expert("agent.zip", env=LOPSIDED)(observations()).shape == (200, 2)
    Path("vecnormalize.pkl").write_bytes(pickle.dumps(Planted()))
    assert "was not run" in refusal()
    torch.save({"actor.mu.weight": Planted()}, "planted.pth")
    rewrite("policy.pth", lambda _: Path("planted.pth").read_bytes())
    assert "more than weights" in refusal()
    assert not Path("planted").exists()


def test_expert_train_makes_an_expert_that_records_its_command(cli):
    flags = "--env Pendulum-v1 --algo a2c --seed 3 --timesteps 640 --eval-episodes 4"
    result = cli(f"expert train {flags} --workers 1 --json").json
    assert result["command"] == f"bcnoise expert train {flags}"
    (checkpoint,) = Path(result["path"]).rglob(result["checkpoint"])
    stored, zoo = (bcnoise.load_expert(path, env="Pendulum-v1") for path in (result["path"], checkpoint))
    assert stored.fingerprint == zoo.fingerprint
    assert stored.origin["seed"] == 3 and stored.inputs.centre.any()  # the zoo normalises this one

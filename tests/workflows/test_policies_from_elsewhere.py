"""`eval` on policies that were trained elsewhere."""

import inspect
from pathlib import Path

import gymnasium
import pytest
import torch
import toy
from made_up_policies import constant_graph
from numpy.testing import assert_allclose
from pytest import approx
from stable_baselines3 import PPO

import bcnoise
from bcnoise.sim.environment import open_environment

pytestmark = pytest.mark.usefixtures("blank_figures")

# The expert is paid 1 at each of ten steps, so a policy that plays 0.9 has a gap of 1 and an error of 0.1.
CLOCK = {"env": "toy:Clock-v0", "expert": "toy:one", "sigma": 0.5, "episodes": 20, "workers": 1, "success_return": 0}


def constant_agent():
    agent = PPO("MlpPolicy", gymnasium.make("Clock-v0"), policy_kwargs={"net_arch": []})
    agent.policy.action_net.load_state_dict({"weight": torch.zeros(1, 2), "bias": torch.tensor([0.9])})
    return agent


def test_every_kind_of_policy_gets_the_same_numbers_as_a_policy_file():
    toy.linear_policy(open_environment("toy:Clock-v0"), [[0], [0]], [0.9]).save(Path("own.safetensors"))
    Path("mine.py").write_text("def act(observation):\n    return [0.9]")
    agent = constant_agent()
    agent.save("agent.zip")
    graphs = [
        constant_graph("any.onnx", save_as_external_data=True, location="any.data", size_threshold=0),
        constant_graph("single.onnx", batch=1, outputs=("value", "actions")),
    ]
    policies = [
        "own.safetensors",
        "mine:act",
        lambda _: [0.9],
        *graphs,
        "agent.zip",
        agent,
        agent.policy,
        agent.policy.action_net,
    ]
    data = bcnoise.collect(env="toy:Clock-v0", expert="toy:one", sigma=0.5, episodes=20, workers=1)["path"]
    for flags in (CLOCK | {"workers": 2}, {"data": data, "success_return": 0}):
        runs = bcnoise.evaluate(*policies, **flags)["runs"]
        (own,) = (run["metrics"] for run in runs if run["name"] == "own")
        assert len({run["name"] for run in runs}) == len(policies) and own["certificate"]["success_at_least"] > 0.3
        for metrics in (run["metrics"] for run in runs):
            assert (metrics["noisy"]["rmse"], metrics["noisy"]["kl"]) == approx((0.1, 0.2), rel=1e-5)
            assert "data" in flags or metrics["clean"]["gap"]["high"] == approx(1, rel=1e-5)
            for part in ("certificate", "theorem8", "alpha"):
                assert metrics[part] == (own[part] and approx(own[part], abs=1e-3))
    assert "neither trained nor chosen" in runs[0]["metrics"]["evaluation"]["unchecked"][0]


def test_an_export_is_compared_with_its_run_under_the_runs_settings(pendulum_run):
    exported = bcnoise.export(pendulum_run, out="policy.onnx")
    assert inspect.isfunction(bcnoise.export) and exported["max_difference"] < 1e-4
    first, second = (run["metrics"] for run in bcnoise.evaluate(exported, pendulum_run, episodes=5, workers=1)["runs"])
    assert first["evaluation"]["noise"]["sigma"] == 0.3 and first["expert"]["spec"] == "bundled"
    assert_allclose(
        *([m["clean"]["epsilon"], m["noisy"]["kl"], m["alpha"]["value"]] for m in (first, second)), rtol=0.1
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval any.onnx", "Give --env"),
        ("eval any.onnx --env Pendulum-v1", "an observation has 3 numbers"),
        ("eval broken.onnx --env Pendulum-v1", "as an ONNX model"),
        ("eval toy:two_values --env Pendulum-v1", "The policy toy:two_values returned an action of the wrong shape"),
        ("eval rigs:derivative --env rigs:Level-v0 --workers 1", "The policy rigs:derivative keeps state"),
        ("export any.onnx", "cannot be exported"),
    ],
)
def test_a_policy_that_cannot_be_judged_is_refused(cli, line, cause):
    constant_graph("any.onnx")
    Path("broken.onnx").write_text("not a model")
    outcome = cli(line)
    assert outcome.status == 2 and cause in outcome.err


def test_a_stored_evaluation_does_not_import_its_policy_unasked(cli):
    cli("eval toy:one --env toy:Clock-v0 --episodes 2 --workers 1 --out judged")
    line = "eval --config judged/config.yaml --env toy:Clock-v0"
    assert "add: toy:one" in cli(line).err and cli(line, "toy:one").status == 0

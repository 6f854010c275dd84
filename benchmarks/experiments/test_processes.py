"""Work that is spread over several processes gives the results of one."""

import json
from pathlib import Path

import gymnasium
import pytest
import torch
import toy
from collected_episodes import assert_same_episodes, collected
from interruptions import train_until
from invocations import QUICK, process, python, untimed, without_path
from made_up_policies import constant_graph
from pytest import approx
from stable_baselines3 import PPO

import bcnoise
from bcnoise.sim.environment import open_environment

pytestmark = pytest.mark.usefixtures("blank_figures")

RUN = QUICK | {
    "env": "Pendulum-v1",
    "sigma": 0.2,
    "steps": 100,
    "episodes": 4,
    "eval_episodes": 3,
    "monitor_episodes": 2,
}
CLOCK = {"env": "toy:Clock-v0", "expert": "toy:one", "sigma": 0.5, "episodes": 20, "workers": 1, "success_return": 0}


def test_one_and_two_workers_give_identical_walker_episodes():
    flags = {"env": "BipedalWalker-v3", "sigma": 0.1, "episodes": 27, "max_episode_steps": 150}
    one = collected(**flags)
    assert_same_episodes(one, collected(**flags, workers=2))
    assert_same_episodes(one[:1], collected(**flags | {"episodes": 1}))  # nor does the batch matter


def test_a_scripts_own_objects_have_one_fingerprint_in_every_process_and_on_any_line():
    script = """
import abc, threading, torch
from bcnoise.core.fingerprints import fingerprint_of

class Base(abc.ABC):
    def __call__(self, observation):
        return self.gain * observation

class Controller(Base):
    def __init__(self, gain):
        super().__init__()
        self.gain, self.lock = gain, threading.Lock()

torch.manual_seed(GAIN)
print(*map(fingerprint_of, [Controller(GAIN), lambda o: GAIN * o, torch.nn.Linear(2, 2), Controller]))
"""
    first, moved, changed = (python("-c", start + script).out.split() for start in ("GAIN=2", "\n\nGAIN=2", "GAIN=3"))
    assert first == moved and [a == b for a, b in zip(first, changed, strict=True)] == [False, False, False, True]


def history(folder):
    return json.loads(Path(folder, "run.json").read_text())["history"]


def test_two_workers_give_the_result_and_the_curves_of_one_even_if_scores_were_under_way_at_an_interruption():
    alone = bcnoise.train(**RUN, out="alone")
    train_until(70, **RUN | {"workers": 2}, out="cut")
    record = json.loads(Path("cut/run.json").read_text())
    record["history"] = [point for point in record["history"] if "gap/mean" not in point["values"]]
    Path("cut/run.json").write_text(json.dumps(record))
    assert untimed(without_path(bcnoise.train(resume="cut"))) == untimed(without_path(alone))
    assert history("cut") == history("alone") and sum("gap/mean" in point["values"] for point in history("cut")) == 5


def test_a_users_object_in_a_cycle_is_still_finalised_when_the_command_ends():
    Path("driver.py").write_text(
        "class Driver:\n"
        "    def __init__(self): self.me, self.log = self, open('log.txt', 'w')\n"
        "    def __del__(self): self.log.write('parked'); self.log.close()\n"
        "driver = Driver()\n"
        "def act(observation): return -observation[2:]\n"
    )
    flags = "--episodes 2 --steps 2 --snapshots 0 --eval-episodes 2 --max-episode-steps 5 --parallel-episodes 1"
    assert process(f"train --env Pendulum-v1 --expert driver:act {flags}").status == 0
    assert Path("log.txt").read_text() == "parked"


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


def test_a_study_trains_a_model_that_only_this_process_has():
    class Local(torch.nn.Linear):
        def forward(self, x):
            return 0 * super().forward(x) + 1  # one standard deviation above the mean of 0, 1, ..., 9

    flags = {"env": "toy:Clock-v0", "expert": "toy:tick", "sigmas": 0, "seeds": 1, "episodes": 2, "eval_episodes": 2}
    (arm,) = bcnoise.study(model=Local, steps=1, workers=2, **flags)["arms"]
    assert arm["return"]["mean"] == approx(10 * (4.5 + 8.25**0.5))

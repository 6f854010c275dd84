"""Imitators with a history, a chunk or a flow learn, resume and export."""

import numpy as np
import pytest
from interruptions import train_until
from invocations import CART, QUICK
from pytest import approx

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_a_history_recovers_what_the_expert_alone_can_see():
    blind, remembering = (bcnoise.train(**CART, history=history) for history in (1, 2))
    assert remembering["clean"]["rmse"] < 0.01 < 0.05 < blind["clean"]["rmse"]
    assert remembering["clean"]["normalized_score"] > 0.99
    assert remembering["theorem8"]["bound"] < blind["theorem8"]["bound"] / 5


def test_mse_drives_into_an_obstacle_and_flow_goes_round():
    task = QUICK | {"env": "scenes:Obstacle-v0", "expert": "scenes:either_way", "episodes": 200, "eval_episodes": 100}
    mean, sampled = (bcnoise.train(**task | {"steps": 1000}, head=head, snapshots=0) for head in ("mse", "flow"))
    assert mean["outcomes"]["expert"]["successes"] == 100
    assert mean["outcomes"]["imitator"]["successes"] == 0
    assert sampled["outcomes"]["imitator"]["successes"] >= 90
    policy = bcnoise.load_policy(sampled["path"])
    turns = np.array([policy.episode(seed)([0, 2])[0] for seed in range(100)])
    assert 30 <= (turns > 0).sum() <= 70 and policy.episode(7)([0, 2])[0] == turns[7]


@pytest.mark.parametrize("method", ["bc", "dart", "dagger"])
def test_a_sampling_policy_with_chunks_resumes_exactly(method):
    options = CART | {"history": 2, "chunk": 4, "head": "flow", "method": method, "steps": 100}
    options |= {"rounds": 1 if method == "bc" else 2}
    whole = bcnoise.train(**options)
    train_until(80, **options, out="cut")
    resumed = bcnoise.train(resume="cut", env=CART["env"], expert=CART["expert"])
    assert bcnoise.load_policy("cut").fingerprint == bcnoise.load_policy(whole["path"]).fingerprint
    assert resumed["noisy"] == whole["noisy"]


@pytest.mark.parametrize("head", ["l1", "flow"])
def test_the_onnx_file_of_a_policy_with_chunks_runs_the_same_episodes(head):
    run = bcnoise.train(**CART, history=2, chunk=4, relative_to=0, head=head)
    assert bcnoise.export(run["path"], out="p.onnx")["max_difference"] < 1e-4
    runs = bcnoise.evaluate(run["path"], "p.onnx", env=CART["env"], expert=CART["expert"], workers=2, repeat=True)[
        "runs"
    ]
    returns = [one["metrics"]["clean"]["imitator"]["mean"] for one in runs]
    assert returns == approx(2 * [run["clean"]["imitator"]["mean"]], rel=1e-3)

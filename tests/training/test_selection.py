"""Choosing and judging a policy where nothing can be rolled out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from pytest import approx

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.evaluation.held_out import Unseen, held_out_error

pytestmark = pytest.mark.usefixtures("blank_figures")


def recordings(seed, count=10):
    """The first action is the first observation. The second is noise of spread 2, which can only be memorised."""
    rng = np.random.default_rng(seed)
    observations = rng.uniform(-1, 1, (count, 20, 6))
    return [{"observations": x, "actions": np.c_[x[:, 0], rng.normal(0, 2, 20)]} for x in observations]


def test_the_error_and_its_baselines_by_action():
    labels = [np.array([[0.0, 5], [2, 5]]), np.array([[10.0, 5], [14, 5]])]
    found = held_out_error([np.full((2, 2), [3.0, -4])] * 2, Unseen([Episode(x, x) for x in labels]), [6, 4])
    assert (found.by_action, found.rmse) == ([3, 4], 5)
    assert found.baselines_by_action.mean == approx([33**0.5, 1])  # (36 + 16 + 16 + 64) / 4
    assert found.baselines_by_action.previous == approx([10**0.5, 0])  # the jump between the episodes is no step


def test_with_no_simulator_the_best_checkpoint_is_the_policy_and_overfitting_is_named():
    best, last = (bcnoise.train(data=recordings(0), steps=900, **more) for more in ({}, {"select": "last"}))
    assert (best["train"]["selected"], last["train"]["selected"]) == ("best", "last")
    assert best["held_out"]["rmse"] < 0.85 * last["held_out"]["rmse"]
    for run, advice in ((best, "is that best checkpoint"), (last, "--select best")):
        assert any("overfitted" in text and advice in text for text in run["warnings"])
    for run, other, name in ((best, last, "best"), (last, best, "last")):
        kept = bcnoise.load_policy(Path(other["path"], f"{name}.safetensors"))
        assert kept.fingerprint == bcnoise.load_policy(run["path"]).fingerprint


def test_without_limits_a_policy_stays_near_its_labels():
    policy = bcnoise.load_policy(bcnoise.train(data=recordings(0), steps=300, activation="relu")["path"])
    assert policy([[1e3, 0, 0, 0, 0, 0], [-1e3, 0, 0, 0, 0, 0]])[:, 0] == approx([1.2, -1.2], abs=0.05)


def test_eval_ranks_snapshots_by_their_error_on_recordings_without_noise(cli):
    run = bcnoise.train(data=recordings(0), steps=600, snapshots=3)["path"]
    new = recordings(1)
    arrays = {name: np.stack([episode[name] for episode in new]) for name in ("observations", "actions")}
    np.savez("new.npz", **{name: x.reshape(200, -1) for name, x in arrays.items()}, lengths=[20] * 10)
    assert cli("data import new.npz --out new").status == 0
    runs = cli("eval --data new --snapshots --json", run).json["runs"]
    errors = [one["metrics"]["held_out"]["rmse"] for one in runs]
    assert len(errors) == 3 and errors == sorted(errors)
    predicted = bcnoise.load_policy(runs[0]["policy"])(arrays["observations"].reshape(200, 6))
    assert errors[0] == approx(np.sqrt(np.square(predicted - arrays["actions"].reshape(200, 2)).sum(axis=1).mean()))
    text = cli("eval --data new --snapshots", run).text
    assert "only roughly" in text and "bcnoise trials" in text and "repeating the previous one" in text


def test_eval_leaves_out_the_episodes_that_were_trained_on():
    run = bcnoise.train(data=recordings(0), steps=30)
    again = bcnoise.evaluate(run["path"], data=next(Path("data").iterdir()))
    assert again["held_out"]["rmse"] == approx(run["held_out"]["rmse"]) and again["certificate"] is None
    trained_on = run["train"]["training_episodes"]
    assert trained_on + again["held_out"]["episodes"] == 10
    assert any(f"{trained_on} of the 10 episodes" in text for text in again["warnings"])


def test_targets_for_a_robots_joints_are_learnt_as_offsets_from_them():
    """The target leads the joints by 0.1, and its jitter of 0.05 cannot be predicted."""
    rng = np.random.default_rng(0)
    joints = rng.uniform(-2, 2, (10, 30, 4))

    def trained(gain, **options):
        actions = gain * joints + rng.normal(0.1, 0.05, joints.shape)
        data = [{"observations": {"observation.state": x}, "actions": a} for x, a in zip(joints, actions, strict=True)]
        run = bcnoise.train(data=data, steps=30, **options)
        return run["held_out"]["rmse"], yaml.safe_load(Path(run["path"], "config.yaml").read_text()).get("relative_to")

    assert trained(1) == (approx(0.1, abs=0.02), ["observation.state"])
    assert trained(1, relative_to="none")[1] == [] and trained(-1)[1] == []


def test_the_held_out_error_is_against_the_labels_as_recorded(cli):
    np.savez("log.npz", observations=np.arange(200.0), actions=np.full(200, 5.0), episode=np.arange(200) // 20)
    cli("data import log.npz --action-low -1 --action-high 1 --out data/log")
    run = bcnoise.train(data="data/log", steps=200, hidden=4)
    for result in (run, bcnoise.evaluate(run, data="data/log")):
        assert result["held_out"]["rmse"] == approx(4, abs=0.05)


@pytest.mark.parametrize(("last_acts_better", "selected"), [(False, "best"), (True, "last")])
def test_an_overfitted_checkpoint_is_kept_only_if_it_acts_better(monkeypatch, last_acts_better, selected):
    """The task pays the action. The last checkpoint is given thrice the lowest loss, and its actions are shifted."""
    from bcnoise.training import cloning

    def shifted(*arguments, fit=cloning.fit):
        fitted = fit(*arguments)
        outputs = replace(fitted.policy.outputs, centre=fitted.policy.outputs.centre + (9 if last_acts_better else -9))
        best = replace(fitted.best, latest_loss=3 * fitted.best.loss)
        return replace(fitted, policy=replace(fitted.policy, outputs=outputs), best=best)

    monkeypatch.setattr(cloning, "fit", shifted)
    flags = {"env": "toy:Clock-v0", "expert": lambda o, rng: rng.normal(size=1), "workers": 1, "alpha": 1}
    run = bcnoise.train(episodes=4, steps=100, hidden=8, snapshots=0, eval_episodes=2, **flags)
    assert run["train"]["selected"] == selected and any("overfitted" in text for text in run["warnings"])

"""A torch module of the user's own, and the user's callbacks."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import own_models
import pytest
import safetensors
import torch
from interruptions import train_until
from invocations import QUICK
from lightning.pytorch.callbacks import Callback, EarlyStopping, LearningRateMonitor, ModelCheckpoint
from numpy.testing import assert_allclose
from pytest import approx

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

CLOCK = QUICK | {"env": "toy:Clock-v0", "expert": "toy:follow", "snapshots": 0, "out": "run"}
NAMED = "--env toy:Clock-v0 --expert toy:follow --workers 1"


def header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["bcnoise"])


def test_a_model_is_trained_evaluated_certified_and_exported(cli):
    flags = CLOCK | {"sigma": 0.5, "eval_episodes": 100, "success_return": -99, "workers": 2, "lr": 0.03}
    result = bcnoise.train(model="own_models:Line", **flags)
    assert result["certificate"]["success_at_least"] == approx(0.9574, abs=1e-3) and result["python_objects"] == []
    assert (header("run/policy.safetensors")["format"], result["train"]["device"]) == (5, "cpu")
    again = cli(f"eval run {NAMED} --model own_models:Line --repeat --json").json
    assert (again["clean"], again["certificate"]) == (result["clean"], result["certificate"])

    cli("export run --model own_models:Line --out run.onnx")
    x = np.float32([[0.5, 3], [-0.25, 9], [0, 0]])
    assert_allclose(onnxruntime.InferenceSession("run.onnx").run(None, {"observations": x})[0], x[:, :1], atol=1e-3)
    assert "Only the built-in MLP" in cli("export run --model own_models:Line --format sb3").err


def test_its_own_loss_is_the_one_that_is_minimised():
    labels = np.random.default_rng(0).exponential(size=(20, 100, 1))
    data = [{"observations": x, "actions": x} for x in labels]
    run = bcnoise.train(data=data, model=own_models.Constant, steps=500, lr=0.03, snapshots=0)["path"]
    assert bcnoise.load_policy(run, model=own_models.Constant)([0])[0] == approx(np.log(4), abs=0.08)


@pytest.mark.parametrize("method", ["bc", "dart"])
def test_it_resumes_exactly_with_its_dropout_and_its_buffers(method):
    flags = CLOCK | {"model": "own_models:Regularised", "sigma": 0.1, "method": method, "steps": 40}
    flags |= {"rounds": 1 if method == "bc" else 2, "snapshots": 4, "monitor_episodes": 0}
    state = torch.get_rng_state()
    whole = bcnoise.train(**flags | {"out": "whole"})
    assert torch.equal(state, torch.get_rng_state())
    train_until(40, **flags)
    torch.manual_seed(1)
    assert bcnoise.train(resume="run", **flags | {"out": None})["clean"] == whole["clean"]
    assert Path("run/policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()


def test_a_stored_model_is_imported_only_when_it_is_confirmed_and_unchanged(cli):
    source = "open('planted', 'w').close()\nimport torch\nclass Net(torch.nn.Linear):\n    pass\n"
    Path("their_net.py").write_text(source)
    bcnoise.train(
        env="Pendulum-v1", max_episode_steps=5, model="their_net:Net", snapshots=0, out="run", **QUICK | {"steps": 1}
    )
    del sys.modules["their_net"]
    for name in ("planted", "run/metrics.json"):
        Path(name).unlink()
    for line in ("eval run", "export run", "train --resume run", "train --config run/config.yaml"):
        outcome = cli(line)
        assert outcome.status == 2 and f"bcnoise {line} --model their_net:Net" in outcome.err
    assert "their_net:Net" in cli("collect --env Pendulum-v1 --expert run").err
    with pytest.raises(bcnoise.InputError, match="model='their_net:Net'"):
        bcnoise.load_policy("run")
    assert not Path("planted").exists()

    Path("changed_net.py").write_text(source.replace("pass", "def forward(s, x): return -super().forward(x)"))
    assert "does not predict what it did" in cli("eval run --model changed_net:Net").err
    assert cli("eval run --model their_net:Net --workers 1").status == 0


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("own_models:Misshapen", "should give (3, 1)"),
        ("own_models:Unreduced", "a tensor with one number"),
        ("own_models:Unregistered", "register_buffer"),
        ("own_models:Sampling", "other actions each time"),
        ("own_models:Nobody", "does not exist"),
        ("own_models", "module:Class"),
        ("toy:one", "toy:one(2, 1)"),
    ],
)
def test_a_faulty_model_is_refused_before_any_work(cli, model, cause):
    outcome = cli(f"train {NAMED} --model {model}")
    assert outcome.status == 2 and cause in outcome.err and not list(Path().iterdir())


def test_callbacks_see_every_update_and_the_losses_and_change_nothing():
    class Watch(Callback):
        updates, losses = 0, []

        def on_before_optimizer_step(self, *_):
            self.updates += 1

        def on_validation_end(self, trainer, _):
            self.losses.append(float(trainer.callback_metrics["val_loss"]))

    plain, watch = bcnoise.train(**CLOCK | {"out": "plain"}), Watch()
    watched = bcnoise.train(callbacks=[watch, ModelCheckpoint(monitor="val_loss"), LearningRateMonitor()], **CLOCK)
    assert watch.updates == 300 and watch.losses[-1] < watch.losses[0] / 100
    assert watched["clean"] == plain["clean"] and watched["python_objects"] == ["callbacks"]
    assert header("plain/policy.safetensors")["encoder"] == "dense"
    assert len(list(Path("run").rglob("epoch=*.ckpt"))) == 1


def test_a_callback_can_stop_training_and_the_policy_says_when():
    result = bcnoise.train(callbacks=[EarlyStopping("val_loss", min_delta=9, patience=2)], **CLOCK)
    assert bcnoise.load_policy("run").origin["updates"] == 30 and "update 30 of 300" in result["warnings"][0]


@pytest.mark.parametrize("model", ["own_models:Squared", "own_models:Masked"])
def test_its_own_loss_does_not_learn_the_padding_of_a_chunk(model):
    """The second action of a chunk is 2 and then 8. With the padding, which repeats the 8, their mean would be 6."""
    episodes = 4 * [{"observations": np.arange(3.0)[:, None], "actions": np.array([[0.0], [2], [8]])}]
    run = bcnoise.train(data=episodes, model=model, chunk=2, execute=2, steps=400, lr=0.03, select="last")
    act = bcnoise.load_policy(run["path"], model=model).episode()
    assert [act([0.0])[0], act([1.0])[0]] == approx([10 / 3, 5], abs=0.15)

"""A head of the user's own, and what a user's model can ask for."""

import shlex
import sys
from pathlib import Path

import numpy as np
import own_heads
import own_models
import pytest
import yaml
from invocations import QUICK
from pytest import approx

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

CLOCK = QUICK | {"env": "toy:Clock-v0", "expert": "toy:follow", "snapshots": 0, "out": "run"}
NAMED = "--env toy:Clock-v0 --expert toy:follow --workers 1"


def recordings(observations, actions):
    return [{"observations": x, "actions": a} for x, a in zip(observations, actions, strict=True)]


def test_a_head_that_samples_learns_the_spread_and_repeats_with_a_seed():
    """The action is 3 x, with a standard deviation of 0.5."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (20, 500, 1))
    data = recordings(x, 3 * x + 0.5 * rng.standard_normal(x.shape))
    run = bcnoise.train(data=data, head=own_heads.Sampling, steps=500, hidden=16, snapshots=0)["path"]
    policy = bcnoise.load_policy(run, head=own_heads.Sampling)
    act = policy.episode(seed=1)
    actions = np.array([act([0.5])[0] for _ in range(2000)])
    assert (actions.mean(), actions.std()) == approx((1.5, 0.5), abs=0.06)
    assert policy.episode(seed=1)([0.5])[0] == actions[0]
    assert bcnoise.export(run, head=own_heads.Sampling)["max_difference"] < 1e-4


def test_a_head_works_with_workers_chunks_rounds_and_a_model(cli):
    flags = CLOCK | {"sigma": 0.1, "workers": 2, "method": "dagger", "rounds": 2, "chunk": 2, "lr": 0.03}
    result = bcnoise.train(head="own_heads:Doubled", model="own_models:Line", **flags)
    assert result["clean"]["rmse"] < 0.05 and result["python_objects"] == []
    refused = cli(f"eval run {NAMED}")
    assert refused.status == 2 and "--model own_models:Line --head own_heads:Doubled" in refused.err
    again = cli("", *shlex.split(refused.err.partition("That is: bcnoise")[2]), "--repeat", "--json").json
    assert again["clean"] == result["clean"]
    assert (
        "the head own_heads:Doubled"
        in cli("export run --format c --model own_models:Line --head own_heads:Doubled").err
    )


def test_a_stored_head_is_never_imported_unasked_and_must_not_have_changed(cli, monkeypatch):
    source = Path(own_heads.__file__).read_text()
    Path("changing.py").write_text(source)
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    bcnoise.train(head="changing:Doubled", **CLOCK | {"steps": 5})
    del sys.modules["changing"]
    for line in (f"eval run {NAMED}", "export run", f"train --config run/config.yaml {NAMED}"):
        assert "--head changing:Doubled" in cli(line).err
    with pytest.raises(bcnoise.InputError, match="give head='changing:Doubled'"):
        bcnoise.load_policy("run")
    assert "changing" not in sys.modules
    Path("changing.py").write_text(source.replace("return 2 * outputs", "return -outputs"))
    with pytest.raises(bcnoise.InputError, match="does not act as it did"):
        bcnoise.load_policy("run", head="changing:Doubled")


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("own_models:Line", "should be a subclass of bcnoise.Head"),
        ("own_heads:Missing", "does not exist"),
        ("own_heads:WithoutLoss", "failed as it was made"),
        ("own_heads:Unreduced", "a tensor with one number"),
        ("own_heads:TooWide", "should be a tensor of the shape (4, 1), and have (4, 2)"),
    ],
)
def test_a_faulty_head_is_refused_before_anything_is_collected(cli, head, cause):
    outcome = cli(f"train {NAMED} --head {head}")
    assert outcome.status == 2 and head in outcome.err and cause in outcome.err and not Path("data").exists()


def test_a_model_is_made_with_its_arguments_and_its_file_keeps_them(cli):
    line = f"train {NAMED} --steps 5 --episodes 4 --eval-episodes 2 --snapshots 0 --model own_models:Wide"
    result = cli(f"{line} --model-kwargs width=7 --out run --json").json
    assert result["policy"]["parameters"] == (2 + 1) * 7 + (7 + 1) * 1
    assert bcnoise.load_policy("run", model=own_models.Wide).parameters == 29
    assert "own_models:Wide(2, 1, depth=3)" in cli(f"{line} --model-kwargs depth=3").err
    assert "changes nothing without --model" in cli(f"train {NAMED} --model-kwargs width=7").err


def test_a_path_among_a_models_arguments_is_opened_only_if_it_is_repeated(cli):
    Path("width.txt").write_text("5")
    bcnoise.train(model="own_models:Wide", model_kwargs={"file": "width.txt"}, **CLOCK | {"steps": 5})
    Path("width.txt").rename("moved.txt")
    for line in (f"eval run {NAMED}", "export run", f"train --config run/config.yaml {NAMED}"):
        assert "a path for the model to open" in cli(f"{line} --model own_models:Wide").err
    assert bcnoise.load_policy("run", model=own_models.Wide, model_kwargs={"file": "moved.txt"}).parameters == 21
    assert "keeps its argument width" in cli(f"eval run {NAMED} --model own_models:Wide --model-kwargs width=9").err


def test_repeating_a_models_path_keeps_its_other_arguments():
    Path("width.txt").write_text("5")
    given = CLOCK | {"model": "own_models:Wide", "steps": 5}
    bcnoise.train(model_kwargs={"file": "width.txt", "width": 6}, **given)
    again = bcnoise.train(config="run/config.yaml", model_kwargs={"file": "width.txt"}, **given | {"out": "again"})
    assert yaml.safe_load(Path(again["path"], "config.yaml").read_text())["model_kwargs"]["width"] == 6


def test_a_model_that_takes_a_sequence_sees_the_steps_themselves_with_the_oldest_first():
    """The action is the observation of two steps before, and the model looks only at the first of its three."""
    x = np.random.default_rng(0).normal(5, 2, (20, 50, 2))
    earlier = np.concatenate([x[:, :1], x[:, :1], x[:, :-2]], axis=1)
    flags = {"model": own_models.Oldest, "history": 3, "steps": 400, "lr": 0.03, "snapshots": 0}
    run = bcnoise.train(data=recordings(x, earlier[..., :1]), **flags)["path"]
    act = bcnoise.load_policy(run, model=own_models.Oldest).episode()
    assert [act([value, 0])[0] for value in (3, 4, 5, 6, 7)] == approx([3, 3, 3, 4, 5], abs=0.02)
    assert bcnoise.export(run, model=own_models.Oldest)["max_difference"] < 1e-4


def test_a_sequence_has_an_axis_for_the_steps_of_its_images_and_a_flows_inputs_too():
    flags = {"env": "Pendulum-v1", "max_episode_steps": 5, "camera": 8, "observe": ["state", "pixels"], "history": 2}
    flags |= QUICK | {"steps": 2, "episodes": 3, "eval_episodes": 2, "snapshots": 0, "head": "flow"}
    run = bcnoise.train(model=own_models.FilmedSequence, **flags)["path"]
    assert own_models.FilmedSequence.shapes == ((2, 3 + 1 + 1), (2, 3, 8, 8))
    assert bcnoise.export(run, model=own_models.FilmedSequence)["max_difference"] < 1e-3


def test_a_sequence_of_images_alone_exports():
    flags = {"env": "Pendulum-v1", "max_episode_steps": 5, "camera": 8, "history": 2, "snapshots": 0}
    run = bcnoise.train(model=own_models.FilmedSequence, **flags, **QUICK | {"steps": 2, "episodes": 3})["path"]
    assert bcnoise.export(run, model=own_models.FilmedSequence)["max_difference"] < 1e-3

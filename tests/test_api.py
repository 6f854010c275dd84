"""The Python API: objects in place of names, results and keywords."""

import inspect
import json
import pickle
import pydoc
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
import rigs
import toy
import yaml
from invocations import QUICK, python
from lightning.pytorch import Callback
from numpy.testing import assert_array_equal
from pytest import approx
from stored_files import ROOT

import bcnoise
from bcnoise.config import keywords
from bcnoise.core.policy import replay
from bcnoise.sim.environment import open_environment
from bcnoise.workflows import COMMANDS

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = QUICK | {"steps": 5, "snapshots": 0, "eval_episodes": 4}
# The expert is paid 1 at each of ten steps, so a policy that plays 0.9 has a gap of 1 and an error of 0.1.
CLOCK = {"env": "toy:Clock-v0", "expert": "toy:one", "sigma": 0.5, "episodes": 20, "workers": 1, "success_return": 0}


def test_a_notebooks_objects_work_with_workers_and_the_run_says_what_it_cannot_rebuild(cli):
    gain = np.array([[0.5]])
    given = {"env": lambda: rigs.make_level(), "expert": lambda o: -gain @ o}
    result = bcnoise.train(out="run", sigma=0.1, **given | TINY | {"workers": 2})
    named = bcnoise.train(env="rigs:Level-v0", expert="rigs:halve", sigma=0.1, **TINY)
    assert (result["clean"], result["warnings"]) == (named["clean"], [])
    assert result["python_objects"] == ["env", "expert"] and result["conditions"]["max_episode_steps"] == 10
    for name in ("config.yaml", "report.html"):
        assert "cannot be rebuilt from the stored files: env, expert" in Path("run", name).read_text("utf-8")
    refused = cli("eval run")
    assert refused.status == 2 and "cannot rebuild" in refused.err and "env=" in refused.err

    again = bcnoise.evaluate(result, repeat=True, workers=1, **given)
    assert (again["clean"], again["warnings"], again["evaluation"]["run_conditions"]) == (result["clean"], [], {})
    Path("run/metrics.json").unlink()
    assert bcnoise.train(resume="run", workers=1, **given)["clean"] == result["clean"]
    Path("run/metrics.json").unlink()
    gain[0, 0] = 0.4
    with pytest.raises(bcnoise.InputError, match="cannot change on --resume"):
        bcnoise.train(resume="run", **given)


def test_a_fingerprint_follows_the_values_and_not_the_state():
    def controller(gain):
        calls, log, gains = 0, [], {"p": gain}

        def act(observation):
            nonlocal calls
            calls += 1
            log.append(observation)
            action = [0]
            action[0] = gains["p"] * observation
            return action

        return act

    def known_as(expert):
        return returns(expert=expert, episodes=1, workers=1, parallel_episodes=1)[1]["expert"]["fingerprint"]

    used, instance = controller(-0.2), rigs.Derivative()
    assert (known_as(used), known_as(instance)) == (known_as(used), known_as(instance))
    assert known_as(controller(-0.2)) == known_as(used) != known_as(controller(-0.3))


def returns(**flags):
    result = bcnoise.collect(**{"env": "rigs:Level-v0", "episodes": 30, "workers": 2} | flags)
    return [episode.total_reward for episode in bcnoise.load_dataset(result["path"])], result


def test_classes_loaded_experts_and_objects_that_cannot_be_copied_are_experts():
    class Halving:
        def __call__(self, observation):
            return -observation / 2

    lock = threading.Lock()

    def guarded(observation):
        with lock:
            return -observation / 2

    expected, _ = returns(expert="rigs:halve", workers=1)
    network = toy.linear_policy(open_environment("rigs:Level-v0"), [[-0.5]], [0])
    for expert in (Halving, guarded, network, bcnoise.load_expert(lambda o: -o / 2, env=rigs.make_level)):
        assert returns(expert=expert)[0] == approx(expected)
    assert returns(expert=rigs.halve, workers=1)[1]["expert"]["spec"] == "rigs:halve"


def test_workers_do_not_repeat_the_random_numbers_of_a_closure():
    rng = np.random.default_rng(0)
    totals, _ = returns(env="toy:Clock-v0", expert=lambda _: [rng.random()], episodes=60)
    assert len(set(totals)) == 60


def test_an_environment_that_is_already_made_is_the_only_instance_and_stays_open():
    rigs.LOG.clear()
    totals, _ = returns(env=rigs.Licensed(), expert="rigs:halve", max_episode_steps=10)
    assert totals == approx(returns(expert="rigs:halve", workers=1)[0]) and rigs.LOG == ["open"]
    rigs.LOG.clear()


def test_an_environment_that_is_made_is_known_by_its_parameters_and_not_by_its_state():
    def label(env):
        return returns(env=env, expert="rigs:halve", max_episode_steps=2, episodes=2)[1]["env"]

    used = rigs.Level(gain=2.0)
    assert label(used) == label(used) != label(rigs.Level(gain=3.0))


def test_arrays_are_trained_on_and_certify_and_their_own_episodes_do_not():
    collected = bcnoise.collect(env="rigs:Level-v0", expert="rigs:halve", sigma=0.3, episodes=120, workers=1)
    arrays = [
        {"observations": e.observations, "actions": e.labels, "noise": e.noise, "rewards": e.rewards}
        for e in bcnoise.load_dataset(collected["path"])
    ]
    run = bcnoise.train(data=arrays[:20], sigma=0.3, snapshots=0, **QUICK)
    found = bcnoise.evaluate(run, data=arrays[20:], sigma=0.3, success_return=-99)["certificate"]
    assert found["success_at_least"] == approx(0.957, abs=0.01)
    with pytest.raises(bcnoise.InputError, match="trained on"):
        bcnoise.evaluate(run, data=arrays[:20], sigma=0.3)
    for data, cause in (
        ([{"x": [1]}], "named observations"),
        ([{"obs": [1, 2, 3], "actions": [1]}], "3 rows"),
        ([], "no episodes"),
    ):
        with pytest.raises(bcnoise.InputError, match=cause):
            bcnoise.train(data=data)


def test_state_belongs_to_an_episode_and_replay_starts_anew():
    counter = bcnoise.load_expert("toy:Counter", env="toy:Clock-v0")
    first, second = counter.episode(), counter.episode()
    assert [first([0, 0])[0], first([0, 0])[0], second([0, 0])[0], first([0, 0])[0]] == [0, 1, 0, 2]
    for episode in bcnoise.load_dataset(returns(env="toy:Fuse-v0", expert="toy:one", workers=1)[1]["path"]):
        assert_array_equal(replay(counter, episode)[:, 0], np.arange(len(episode)))
    assert bcnoise.evaluate("toy:Counter", **CLOCK | {"expert": "toy:tick"})["noisy"]["rmse"] == 0


def test_a_result_is_a_dict_that_shows_as_a_table():
    Path("<b>").mkdir()
    result = bcnoise.evaluate(lambda _: [0.9], out="<b>/judged", **CLOCK)
    assert (
        json.loads(json.dumps(result)) == yaml.safe_load(yaml.safe_dump(result)) == pickle.loads(pickle.dumps(result))
    )
    page = result._repr_html_()
    assert "<table>" in page and "Gap <i>J</i><sub>E</sub> − <i>J</i><sub>I</sub>, paired" in page and "<b>" not in page


@pytest.mark.parametrize("name", ["train", "evaluate", "collect", "sweep", "study", "export", "trials"])
def test_every_flag_shows_in_help_and_is_typed(name):
    fields = COMMANDS["eval" if name == "evaluate" else name].model.model_fields
    typed = getattr(
        keywords, "EvalSettings" if name == "evaluate" else f"{name.title()}Settings"
    ).__annotations__.keys()
    assert typed - {"config", "callbacks"} == fields.keys() - {"run", "runs", "files"}
    function = getattr(bcnoise, name)
    assert typed <= inspect.signature(function).parameters.keys()
    assert all(fields[key].description in pydoc.render_doc(function) for key in typed & fields.keys())


def test_the_keywords_for_type_checkers_are_those_that_the_settings_give():
    written = runpy.run_path(str(ROOT / "tools/write_keywords.py"))["keywords_source"]()
    assert Path(keywords.__file__).read_text(encoding="utf-8") == written, "Run `make keywords`."


def test_a_type_checker_knows_the_keywords():
    lines = ["import bcnoise", "bcnoise.train(env=lambda: 1, sigma=0.1)", "bcnoise.export('run', format='onnx')"]
    Path("user.py").write_text("\n".join([*lines, "bcnoise.train(sigam=0.1)", "bcnoise.collect(sigma='high')"]))
    alone = ["--no-site-packages", "--ignore-missing-imports", f"--cache-dir={Path('cache').absolute()}"]  # no torch
    outcome = python("-m", "mypy", "--follow-imports=silent", *alone, Path("user.py").absolute(), cwd=ROOT)
    assert [line.split(":")[1] for line in outcome.out.splitlines() if ": error:" in line] == ["4", "5"]


def test_acting_collecting_and_help_need_no_torch():
    script = """
import sys, bcnoise, bcnoise.cli
bcnoise.cli.build_parser().format_help()
bcnoise.load_expert(env="Pendulum-v1")([1, 0, 0])
bcnoise.cli.main("collect --env Pendulum-v1 --episodes 1 --workers 1".split())
print({"torch", "lightning", "stable_baselines3", "matplotlib"} & set(sys.modules))
"""
    assert python("-c", script).text.endswith("set()")


def test_a_program_that_was_written_to_the_released_manual_runs():
    """It uses the keywords and the keys from that manual that no other test does."""
    task = {"env": "rigs:Docking-v0", "expert": "rigs:halve", "workers": 1, "alpha": 1}
    seen = []

    class Watch(Callback):
        def on_train_batch_end(self, trainer, *_):
            seen.append(float(trainer.callback_metrics["train_loss"]))

    run = bcnoise.train(**QUICK | task, sigma=0.1, snapshots=2, select="best", callbacks=[Watch()], out="run")
    (log,) = Path("run").rglob("metrics.csv")
    assert seen[-1] < seen[0] / 100 and {"train_loss", "val_loss"} <= set(log.read_text().splitlines()[0].split(","))
    assert run["held_out"]["chose_the_checkpoint"]
    assert run["train"]["best_update"] == bcnoise.load_policy("run").origin["updates"]

    first, last = sorted(
        bcnoise.evaluate(run, snapshots=True, **task)["runs"], key=lambda one: one["settings"]["updates"]
    )
    gained = last["metrics"]["clean"]["imitator"]["mean"] - first["metrics"]["clean"]["imitator"]["mean"]
    assert last["since_first_snapshot"]["mean"] == approx(gained)

    noisier = bcnoise.evaluate(run, sigma=0.2, success_return=-99, **task)
    assert (noisier["evaluation"]["run_sigma"], noisier["certificate"]["imitator_success"]) == (0.1, 1)

    # The expert is within reach of the dock for its last three or four steps. The other policy never succeeds.
    outcomes = bcnoise.evaluate(rigs.biased, cost_key="is_success", episodes=20, **task)["outcomes"]
    assert 3 <= outcomes["expert"]["cost"]["mean"] <= 4 and outcomes["expert"]["violations"] == 20
    assert outcomes["success_gap"]["mean"] == 1


@pytest.mark.parametrize(("mark", "flags"), [("episode_starts", [1, 0, 0, 1, 0]), ("is_last", [0, 0, 1, 0, 1])])
def test_arrays_that_were_written_to_the_released_manual_are_imported(imported, mark, flags):
    np.savez("in.npz", observations=np.arange(5.0), actions=np.arange(5.0), **{mark: flags})
    dataset, result = imported("in.npz", "--action-low", -1, "--action-high", 9)
    assert [len(episode) for episode in dataset] == [3, 2]
    assert (result["action_low"], result["action_high"]) == ([-1], [9])

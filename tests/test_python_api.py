"""Objects in place of names, and policies that were trained elsewhere."""

import inspect
import json
import pickle
import pydoc
import runpy
import threading
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
import rigs
import torch
import toy
import yaml
from conftest import QUICK, ROOT, python
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from pytest import approx
from stable_baselines3 import PPO

import bcnoise
from bcnoise.config import keywords
from bcnoise.core.policy import replay
from bcnoise.sim.environment import open_environment
from bcnoise.workflows import COMMANDS

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = QUICK | {"steps": 5, "snapshots": 0, "eval_episodes": 4}
# The expert is paid 1 at each of ten steps, so a policy that plays 0.9 has a gap of 1 and an error of 0.1.
CLOCK = {"env": "toy:Clock-v0", "expert": "toy:one", "sigma": 0.5, "episodes": 20, "workers": 1, "success_return": 0}


def make_level():
    return gymnasium.wrappers.TimeLimit(rigs.Level(), 10)


def test_a_notebooks_objects_work_with_workers_and_the_run_says_what_it_cannot_rebuild(cli):
    gain = np.array([[0.5]])
    given = {"env": lambda: make_level(), "expert": lambda o: -gain @ o}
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
    for expert in (Halving, guarded, network, bcnoise.load_expert(lambda o: -o / 2, env=make_level)):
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


def test_a_policy_reads_its_own_names_from_an_environment_that_has_more():
    speeds = np.random.default_rng(0).uniform(-1, 1, (20, 10, 1))
    run = bcnoise.train(data=[{"observations": {"speed": x}, "actions": x} for x in speeds], snapshots=0, **QUICK)
    assert bcnoise.load_policy(run["path"])({"speed": [0.5]})[0] == approx(0.5, abs=0.03)
    judged = bcnoise.evaluate(run, env="toy:Keyed-v0", expert="toy:keyed_expert", episodes=40, workers=1)
    assert judged["clean"]["rmse"] == approx(3**-0.5, rel=0.1)  # the joint that it cannot see


def test_state_belongs_to_an_episode_and_replay_starts_anew():
    counter = bcnoise.load_expert("toy:Counter", env="toy:Clock-v0")
    first, second = counter.episode(), counter.episode()
    assert [first([0, 0])[0], first([0, 0])[0], second([0, 0])[0], first([0, 0])[0]] == [0, 1, 0, 2]
    for episode in bcnoise.load_dataset(returns(env="toy:Fuse-v0", expert="toy:one", workers=1)[1]["path"]):
        assert_array_equal(replay(counter, episode)[:, 0], np.arange(len(episode)))
    assert bcnoise.evaluate("toy:Counter", **CLOCK | {"expert": "toy:tick"})["noisy"]["rmse"] == 0


def constant_graph(path, batch="batch", outputs=("y",), **options):
    weights = [numpy_helper.from_array(np.zeros((2, 1), "f4"), "w"), numpy_helper.from_array(np.float32([0.9]), "b")]
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], [outputs[-1]]),
        helper.make_node("Neg", [outputs[-1]], ["value"]),
    ]
    x, *ys = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [batch, 2 if n == "x" else 1]) for n in ("x", *outputs)
    )
    graph = helper.make_graph(nodes, "g", [x], ys, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **options)
    return path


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

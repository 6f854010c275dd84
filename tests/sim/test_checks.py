"""Environments and experts that break the usual assumptions give the right number, or none."""

import json
from pathlib import Path

import numpy as np
import pytest
import rigs
import toy
from invocations import QUICK
from numpy.testing import assert_allclose
from pytest import approx

import bcnoise
from bcnoise.sim.environment import open_environment

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = QUICK | {"steps": 5, "snapshots": 0, "expert": "rigs:halve"}


@pytest.fixture(autouse=True)
def forget():
    rigs.DEVICE.clear()
    rigs.LOG.clear()


def collected(env, expert="rigs:halve", **flags):
    """The start and the return of each episode, and the warnings."""
    result = bcnoise.collect(**{"env": f"rigs:{env}-v0", "expert": expert, "episodes": 30, "workers": 1} | flags)
    episodes = bcnoise.load_dataset(result["path"])
    starts, returns = np.array([(e.observations[0, 0], e.total_reward) for e in episodes]).T
    return starts, returns, " ".join(result["warnings"])


def halving_policy(name="halving", share=0.5):
    toy.linear_policy(open_environment("rigs:Level-v0"), [[-share]], [0]).save(Path(f"{name}.safetensors"))
    return f"{name}.safetensors"


@pytest.mark.parametrize("flags", [{}, {"parallel_episodes": 1}, {"parallel_episodes": 4}, {"workers": 2}])
def test_a_sound_environment_gets_no_warning_and_the_same_episodes_however_it_is_run(flags):
    starts, returns, warnings = collected("Level", **flags)
    assert_allclose(returns, -rigs.SHARE * starts)
    assert not warnings and starts.tolist() == collected("Level")[0].tolist()


@pytest.mark.parametrize(
    ("env", "flags", "cause", "slope"),
    [
        ("Shared", {}, "interfere", -rigs.SHARE),
        ("SharedBonus", {"workers": 2}, "interfere", 1 - rigs.SHARE),
        ("Licensed", {}, "no seat is free", -rigs.SHARE),
        ("Licensed", {"env_kwargs": {"seats": 8}}, "no seat is free", -rigs.SHARE),
        ("SeededOnce", {"workers": 2}, "seeds itself", -rigs.SHARE),
    ],
)
def test_what_cannot_run_side_by_side_runs_on_one_instance(env, flags, cause, slope):
    starts, returns, warnings = collected(env, **flags)
    assert_allclose(returns, slope * starts)
    assert len(set(starts)) == 30
    assert cause in warnings and "--parallel-episodes 1" in warnings
    assert rigs.LOG.count("open") == rigs.LOG.count("close")


def test_a_generator_that_is_seeded_once_and_used_only_late_is_found():
    _, returns, warnings = collected("LateCoin", max_episode_steps=50)
    assert 5 < np.sum(returns > 50) < 25 and "seeds itself" in warnings


def test_asked_for_one_instance_no_command_opens_a_second():
    flags = {"env": "rigs:Licensed-v0", "env_kwargs": {"seats": 99}, "expert": "rigs:halve", "workers": 2}
    short = {"episodes": 4, "steps": 5, "eval_episodes": 4, "parallel_episodes": 1}
    for command in (
        lambda: bcnoise.train(sigma=0.1, method="dagger", snapshots=1, out="run", **flags, **short),
        lambda: bcnoise.evaluate("run", env=flags["env"], expert=flags["expert"]),  # it is the run's setting
        lambda: bcnoise.sweep(seeds=2, sigmas=0.1, episodes=3, parallel_episodes=1, **flags),
        lambda: bcnoise.study(seeds=1, sigmas=0, **flags, **short),
    ):
        rigs.LOG.clear()
        assert command()["warnings"] == []
        assert rigs.LOG == ["open", "close"]


def test_starts_that_cannot_be_paired_get_unpaired_intervals_that_are_called_so(cli):
    line = f"eval {halving_policy()} --env rigs:Unseeded-v0 --expert rigs:halve --episodes 300 --workers 1 --out"
    assert "Gap J_E − J_I, unpaired" in cli(line, "one").text
    result = json.loads(Path("one/metrics.json").read_text())
    gap = result["clean"]["gap"]
    assert result["clean"]["paired"] is False and result["alpha"] is None
    assert gap["high"] - gap["low"] == approx(2 * 1.96 * (2 / 12 / 300) ** 0.5, rel=0.12)
    page = Path("one/report.html").read_text(encoding="utf-8")
    assert page.index("ignores the seed") < page.index('id="finding"')
    assert "gap, unpaired" in cli(line.replace("eval", f"eval {halving_policy('other', 0.4)}"), "two").text
    assert "less the first in rank, unpaired" in Path("two/report.html").read_text(encoding="utf-8")
    sweep = "sweep --env rigs:Unseeded-v0 --expert rigs:halve --sigmas 0 0.1 --episodes 5 --seeds 1 --workers 1"
    assert "drop, unpaired" in cli(sweep).text


def test_an_environment_that_seeds_itself_is_evaluated_on_starts_that_were_not_trained_on(cli):
    names = {"env": "rigs:SeededOnce-v0", "expert": "rigs:halve"}
    bcnoise.train(sigma=0.1, out="run", **TINY | names)
    trained_on = {episode.observations[0, 0] for episode in bcnoise.load_dataset(*Path("data").iterdir())}
    stepped_from, step = [], rigs.Level.step
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rigs.Level, "step", lambda s, a: stepped_from.append(s.state["level"]) or step(s, a))
        assert "passed over" in " ".join(bcnoise.evaluate("run", workers=1, **names)["warnings"])
    assert len(trained_on) == 20 and not trained_on & set(stepped_from)

    data = bcnoise.collect(sigma=0.1, episodes=50, workers=1, **names)["path"]
    assert bcnoise.evaluate("run", data=data)["certificate"]["episodes"] == 30


def test_identical_episodes_from_one_fixed_start_count_as_one(cli):
    line = f"eval {halving_policy(share=1)} --env rigs:Fixed-v0 --expert rigs:halve --sigma 0.1 --workers 1"
    text = cli(line, "--success-return", -9, "--out", "fixed").text
    result = json.loads(Path("fixed/metrics.json").read_text())
    assert result["clean"]["gap"] == {"mean": approx(-2 * rigs.SHARE), "low": None, "high": None}
    assert result["noisy"]["gap"]["low"] < result["noisy"]["gap"]["high"]  # the noise makes these differ
    assert "about that one start" in result["warnings"][0] and "100 new episodes" not in text

    flags = {"env": "rigs:Fixed-v0", "expert": "rigs:halve", "workers": 1, "seeds": 1}
    swept = bcnoise.sweep(sigmas=[0, 0.1], episodes=5, **flags)
    assert [point["return"]["low"] is None for point in swept["curves"][0]["points"]] == [True, False]
    studied = bcnoise.study(sigmas=0, episodes=2, steps=1, eval_episodes=3, **flags)
    assert studied["expert_return"]["low"] is None and swept["warnings"] == studied["warnings"] == result["warnings"]


@pytest.mark.parametrize("name", ["derivative", "integrating", "waving", "shaky_derivative", "delayed", "warming_up"])
def test_state_that_leaks_between_episodes_is_refused_with_the_remedy(cli, name):
    outcome = cli(f"collect --env rigs:Level-v0 --expert rigs:{name} --workers 1")
    assert outcome.status == 2 and "keeps state from one episode to the next" in outcome.err
    assert ("rigs:Derivative" if name == "derivative" else "Name a class") in outcome.err
    rigs.DEVICE.clear()
    assert "not independent" in collected("Level", f"rigs:{name}", parallel_episodes=1)[2]


@pytest.mark.parametrize("name", ["resettable", "InTheModule"])
def test_state_that_can_be_cleared_is_run_one_episode_at_a_time(name):
    _, expected, none = collected("Level", "rigs:Derivative")
    _, returns, warnings = collected("Level", f"rigs:{name}")
    assert_allclose(returns, expected)
    assert "one at a time" in warnings and not none


@pytest.mark.parametrize("name", ["shaky", "slips", "Shaky"])
def test_a_random_expert_is_named_as_such(name):
    assert f"rigs:{name} has randomness of its own" in collected("Level", f"rigs:{name}")[2]


def test_a_random_experts_scatter_is_the_floor_of_the_error(cli):
    flags = "--env rigs:Level-v0 --expert rigs:shaky --sigma 0.1 --workers 1"
    data = cli(f"collect {flags} --episodes 20 --json").json["path"]
    for source, tolerance in ((flags, 0.1), (f"--data {data}", 0.4)):
        line = f"eval {halving_policy()} {source} --success-return -9"
        text, noisy = cli(line).text, cli(line, "--json").json["noisy"]
        assert noisy["rmse_floor"] == approx(0.3, rel=tolerance) and noisy["rmse"] == approx(0.3, rel=0.2)
        assert "is a floor under the root MSE" in text and "--steps" not in text

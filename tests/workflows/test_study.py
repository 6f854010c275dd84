"""`study`, on this machine."""

import json
from pathlib import Path

import pytest
from invocations import untimed
from pytest import approx

import bcnoise

STUDY = {"methods": ["bc", "dart", "dagger"], "sigmas": [0, 0.5], "episodes": 4, "seeds": 2, "rounds": 2}
STUDY |= {"steps": 20, "hidden": 8, "eval_episodes": 4, "accelerator": "cpu", "env": "toy:Clock-v0"}
STUDY |= {"expert": "toy:eager", "env_kwargs": {"bound": 1}, "workers": 1}
CLOCK = {"env": "toy:Clock-v0", "expert": "toy:follow", "workers": 1}
TINY = CLOCK | {"episodes": 4, "steps": 8, "hidden": 4, "eval_episodes": 2, "accelerator": "cpu"}


def test_a_studys_arms_get_the_same_budget_and_paired_seeds():
    result = bcnoise.study(out="study", **STUDY)
    arms = {(arm["method"], arm["sigma"]): arm for arm in result["arms"]}
    assert len(arms) == 6 and {arm["labels"] for arm in arms.values()} == {40}
    assert {arm["training_episodes"] for arm in arms.values()} == {3}
    (seeds,) = {tuple(run["seed"] for run in arm["runs"]) for arm in arms.values()}
    assert len(set(seeds)) == 2

    plain, noisy = arms["bc", 0], arms["dart", 0.5]
    a, b = (ours["return"] - other["return"] for ours, other in zip(noisy["runs"], plain["runs"], strict=True))
    assert plain["gain"] is None
    assert noisy["gain"]["high"] == approx((a + b) / 2 + 12.7062 * abs(a - b) / 2, rel=1e-4)
    scale = result["expert_return"]["mean"] - result["random_return"]
    assert noisy["normalized_score"]["mean"] == approx((noisy["return"]["mean"] - result["random_return"]) / scale)
    assert "covariance" in noisy["runs"][0]["noise"]
    # The cost of noise is taken from the same starts, so there is none without noise.
    assert arms["bc", 0]["demonstration_cost"]["high"] == arms["dagger", 0]["demonstration_cost"]["high"] == 0
    cost = plain["demonstration_return"]["mean"] - arms["bc", 0.5]["demonstration_return"]["mean"]
    assert arms["bc", 0.5]["demonstration_cost"]["mean"] == approx(cost) and cost

    # An arm is an ordinary run, evaluated on the study's episodes.
    shared = {key: STUDY[key] for key in STUDY.keys() - {"methods", "sigmas", "seeds"}}
    run = bcnoise.train(method="dart", sigma=0.5, seed=seeds[0], snapshots=0, **shared)["path"]
    again = bcnoise.evaluate(run, repeat=True, seed=0, env=STUDY["env"], expert=STUDY["expert"], workers=1)
    assert again["clean"]["imitator"]["mean"] == approx(noisy["runs"][0]["return"])
    shown = [episode.total_reward for episode in bcnoise.load_dataset(*Path("data").iterdir())]
    assert noisy["runs"][0]["demonstration_return"] == approx(sum(shown) / 4)
    figures = {path.stem for path in Path("study/figures").glob("*.pdf")}
    assert figures == {"gains", "score-against-sigma", "cost-of-demonstrating"}  # one size has no figure of its own


def test_daggers_demonstration_return_counts_only_the_experts_episodes(blank_figures):
    # The expert earns 0 + 1 + … + 9 in every episode, and an imitator after ten updates does not.
    study = STUDY | {"methods": "dagger", "sigmas": 0, "seeds": 1, "expert": "toy:tick", "env_kwargs": {}}
    (arm,) = bcnoise.study(**study)["arms"]
    assert arm["demonstration_return"]["mean"] == 45
    assert arm["collection_return"]["mean"] != approx(45, abs=0.1)


@pytest.mark.usefixtures("blank_figures")
def test_a_study_names_the_smallest_network_that_passes_and_confirms_it(cli):
    """With one update nothing passes, and the smaller of the others does."""
    line = (
        "study --env rigs:Docking-v0 --expert rigs:halve --sigmas 0.1 --episodes 20 --seeds 1 --workers 1 "
        "--accelerator cpu --require-success 0.9 --vary hidden=16,16x16"
    )
    result = cli(f"{line} --vary steps=1,500 --json").json
    assert [(arm["varied"]["hidden"], arm["policy"]["parameters"]) for arm in result["arms"][::2]] == [
        ([16], 49),
        ([16, 16], 321),
    ]
    smallest = result["smallest"]
    assert smallest["varied"] == {"hidden": [16], "steps": 500} and smallest["successes"] == smallest["episodes"]
    # With no failure, the wealth lies between that of the whole stake, which has the weight 0.4, and all of it.
    assert (0.4 * 0.05 / 3) < smallest["success_at_least"] ** smallest["episodes"] < 0.05 / 3
    assert bcnoise.load_policy(Path(result["path"], smallest["file"]))([1.0])[0] == approx(-0.5, abs=0.02)
    assert cli(f"{line} --steps 1").status == 3


@pytest.mark.usefixtures("blank_figures")
def test_no_arm_of_a_study_changes_another():
    def fingerprints(out, **flags):
        result = bcnoise.study(sigmas=0, seeds=1, out=out, **TINY, **flags)
        assert result["recipe"]["name"] == "expert"
        return [bcnoise.load_policy(Path(out, arm["runs"][0]["file"])).fingerprint for arm in result["arms"]]

    assert fingerprints("both", vary="history=1,2") == fingerprints("first") + fingerprints("second", history=2)


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize(("method", "differs"), [("bc", False), ("dart", True)])
def test_a_resumed_study_warns_only_of_an_arm_that_two_releases_train_differently(method, differs):
    flags = {"env": "Pendulum-v1", "max_episode_steps": 10, "sigmas": 0, "episodes": 8, "steps": 4, "hidden": 4}
    study = bcnoise.study(**flags, methods=method, seeds=2, eval_episodes=2, workers=1)
    assert not any("Two releases" in text for text in study["warnings"])
    task = next(Path(study["path"], "tasks").glob(f"{method}-*.json"))
    earlier = json.loads(task.read_text())
    del earlier["selected"]
    task.write_text(json.dumps(earlier))
    assert any("Two releases" in text for text in bcnoise.study(resume=study["path"])["warnings"]) == differs


def test_a_study_trains_on_stored_episodes(blank_figures):
    first, second = (bcnoise.collect(**CLOCK, sigma=0.2, episodes=3, seed=seed) for seed in (1, 2))
    flags = TINY | {"data": [first, second, first], "episodes": None, "seeds": 2, "vary": {"history": [1, 2]}}
    result = bcnoise.study(**flags, out="study")
    assert [(arm["sigma"], arm["episodes"], arm["labels"]) for arm in result["arms"]] == [(0.2, 9, 60)] * 2
    assert all(arm["demonstration_return"] is None and len(arm["runs"]) == 2 for arm in result["arms"])
    assert untimed(bcnoise.study(resume="study", **CLOCK)["arms"]) == untimed(result["arms"])
    for cause, other in {"already collected": {"sigmas": [0, 0.2]}, "collects its own": {"methods": "dart"}}.items():
        with pytest.raises(bcnoise.InputError, match=cause):
            bcnoise.study(**flags, **other)

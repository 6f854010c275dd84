"""When an episode counts as a success."""

import json
from pathlib import Path

import gymnasium
import pytest
import rigs
from invocations import QUICK

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

PASSING = {"env": "rigs:Passing-v0", "expert": "rigs:halve", "episodes": 10, "workers": 1, "alpha": 1}


def sinking(observation):
    """It passes the flag's range only from some starts, and terminates from all."""
    return [-0.7]


def successes(result):
    return [result["outcomes"][role]["successes"] for role in ("expert", "imitator")]


def test_the_flag_counts_at_the_last_step_or_at_any_and_the_verdict_gives_both_counts_unasked():
    unasked = bcnoise.evaluate("rigs:halve", **PASSING)
    assert successes(unasked) == [0, 0] and unasked["outcomes"]["success_when"] == "last"
    assert "at some step in 10 of 10 episodes, and at the last step in 0" in unasked["verdict"]["text"]
    assert successes(bcnoise.evaluate("rigs:halve", success_when="any", **PASSING)) == [10, 10]
    assert "some step" not in bcnoise.evaluate("rigs:halve", success_when="last", **PASSING)["verdict"]["text"]


def test_survival_is_reaching_the_time_limit():
    assert successes(bcnoise.evaluate(sinking, success_when="survival", **PASSING)) == [10, 0]


@pytest.mark.parametrize(("package", "count"), [("metaworld.envs", 10), ("gym_aloha.env", 10), ("panda_gym", 0)])
def test_a_suite_brings_its_own_rule(package, count):
    of_the_suite = type("Task", (rigs.Passing,), {"__module__": package})
    flags = PASSING | {"env": lambda: gymnasium.wrappers.TimeLimit(of_the_suite(), 10)}
    assert successes(bcnoise.evaluate("rigs:halve", **flags)) == [count, count]
    assert successes(bcnoise.evaluate("rigs:halve", success_when="last", **flags)) == [0, 0]


def test_a_rule_for_a_flag_that_is_not_there_is_refused():
    with pytest.raises(bcnoise.InputError, match=r"--success-when any: the info of .* has no such success flag"):
        bcnoise.evaluate("rigs:halve", success_when="any", **PASSING | {"env": "rigs:Level-v0"})


def test_a_run_passes_its_rule_on_until_the_user_gives_another():
    names = {"env": PASSING["env"], "expert": PASSING["expert"], "workers": 1}
    run = bcnoise.train(success_when="any", snapshots=0, **QUICK | names | {"steps": 5})
    rules = [bcnoise.evaluate(run, **names, **more)["outcomes"] for more in ({}, {"success_return": -9})]
    assert [(rule["success_when"], rule["success_return"]) for rule in rules] == [("any", None), (None, -9)]
    assert all(episode.success for episode in bcnoise.load_dataset(*Path("data").iterdir()))


def test_stored_episodes_certify_by_their_own_rule():
    data = bcnoise.collect(sigma=0.001, success_when="any", **{k: PASSING[k] for k in PASSING.keys() - {"alpha"}})

    def rate(**flags):
        return bcnoise.evaluate("rigs:halve", data=data, **flags)["certificate"]["expert_success"]

    assert [rate(), rate(success_return=0), rate(success_when="survival")] == [1, 0, 1]
    with pytest.raises(bcnoise.InputError, match="records success by --success-when any"):
        rate(success_when="last")


def test_an_import_takes_the_rule(cli, imported):
    rows = ["0,1,1,0,0", "0,2,1,1,0", "0,3,1,0,0", "1,1,1,0,0", "1,2,2,0,1"]
    Path("log.csv").write_text("\n".join(["episode,obs,action,success,terminated", *rows]))

    def judged(*flags):
        dataset, result = imported("log.csv", *flags)
        return [episode.success for episode in dataset], len(result["warnings"])

    assert judged() == ([False, False], 1)
    assert [judged("--success-when", rule) for rule in ("last", "any", "survival")] == [
        ([False, False], 0),
        ([True, False], 0),
        ([True, False], 0),
    ]
    Path("bare.csv").write_text("obs,action\n1,1\n2,2")
    assert "needs a success flag" in cli("data import bare.csv --success-when any").err
    assert "which episodes terminated" in cli("data import bare.csv --success-when survival").err


def test_lerobots_flag_counts_at_any_step(imported):
    import pyarrow as pa
    import pyarrow.parquet as pq

    steps = {"observation.state": [[0.0], [1.0], [2.0]], "action": [[1.0], [2.0], [0.0]], "episode_index": [0, 0, 0]}
    pq.write_table(pa.table(steps | {"next.success": [False, True, False]}), "steps.parquet")
    dataset, result = imported("steps.parquet")
    assert dataset[0].success and json.loads(Path(result["path"], "manifest.json").read_text())["suite_rule"] == "any"

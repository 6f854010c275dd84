"""Trials on a real system, where the user looks after each one and stops at will."""

import json
from pathlib import Path

import numpy as np
import pytest
from arms import reaches, write_lerobot
from pytest import approx

import bcnoise
from bcnoise.theory import trials

CLEAN = "trial,policy,success\n" + "".join(f"{n},new,1\n{n},old,{int(n == 3)}\n" for n in range(1, 10))


def judged(text, **flags):
    Path("sheet.csv").write_text(text, encoding="utf-8", newline="")
    return bcnoise.trials("sheet.csv", **flags)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",1\n", ",yes\n").replace(",0\n", ",No\n").replace(",", ";"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n").replace("\n", "\r\n,,\r\n"),
        "\ufeffBench log\n\n"
        + CLEAN.replace("trial,policy,success", "Trial #,Policy ,Success?").replace("2,new", "02, NEW."),
        CLEAN.replace("success", "score").replace(",1\n", ",100%\n").replace(",", "\t"),
        "\n".join(line.partition(",")[2] for line in CLEAN.splitlines()),
        "\n".join(
            sorted(
                CLEAN.splitlines(), key=lambda line: (line[0] != "t", "old" in line, "old" in line and -int(line[0]))
            )
        ),
    ],
)
def test_sheets_as_people_type_them_give_the_same_result(text):
    result = judged(text)
    assert [(one["name"], one["trials"], one["successes"]) for one in result["policies"]] == [
        ("new", 9, 9),
        ("old", 9, 1),
    ]
    assert result["policies"][0]["success_at_least"] == approx(trials.score_at_least(np.ones(9), 0.025))
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["decided_at"], result["warnings"]) == ("first", 9, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("2,old,0", "2,old,"), "line 5 has no success"),
        (CLEAN.replace("2,old,0", "2,old,x"), "line 5, column success has 'x'"),
        (CLEAN.replace("2,old,0", "2,old,0.5"), "yes or no"),
        (CLEAN.replace("2,old", "2,"), "names no policy"),
        (CLEAN.replace("2,old", "1,old"), "repeats trial 1 of old"),
        ("policy,score\na,7\n", "from 0 to 1"),
        ("policy,score\na,0,5\n", "3 cells"),
        ("name,result\na,1\n", "its columns are name, result. Name yours with --policy-column"),
        ("policy,success\na,yes\na,yes\na,\n", "line 4 has no success, and no row records a failure"),
        ("trial,policy,success\n1,a,no\n3,a,yes\n2,a,\n", "line 4 has no success"),
        ("task,policy,success\ncup,a,no\n,a,yes\n", "line 3 names no task"),
        ("policy,success\nrun-1,yes\nrun 1,no\n", "Spell them alike"),
        ("policy,success\n", "0 policies"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_its_place(text, cause):
    with pytest.raises(bcnoise.InputError, match=cause):
        judged(text)


def test_an_undecided_sheet_says_how_many_more_and_can_be_a_gate(cli):
    five_wins = "policy;score\n" + 5 * "a;1\nb;0,0\n" + "a;\nb;\n"
    result = judged(five_wins)
    assert (result["comparisons"][0]["verdict"], result["comparisons"][0]["more_pairs"]) == ("undecided", 3)
    assert "still to be run" in result["warnings"][0] and "about 3 more of each" in cli("trials sheet.csv").text
    judged("policy,success\n" + 100 * "a,yes\n")
    assert [cli("trials sheet.csv --require-success", share).status for share in (0.95, 0.96)] == [0, 3]


def test_lerobots_evaluations_are_trials_named_by_their_folders():
    episodes = [{"episode_ix": n, "success": n > 0, "seed": 1000 + n} for n in range(10)]
    for name, record in (
        ("act", {"per_episode": episodes}),
        ("dp", {"per_task": [{"metrics": {"successes": 10 * [False]}}]}),
    ):
        Path(name).mkdir()
        Path(name, "eval_info.json").write_text(json.dumps(record))
    result = bcnoise.trials("act/eval_info.json", "dp/eval_info.json")
    assert [(one["name"], one["successes"]) for one in result["policies"]] == [("act", 9), ("dp", 0)]
    assert result["comparisons"][0]["verdict"] == "first"
    for name in ("act", "dp"):  # folders of one name must not merge two policies
        Path(name, "eval").mkdir()
        Path(name, "eval_info.json").rename(Path(name, "eval/eval_info.json"))
    assert [one["successes"] for one in bcnoise.trials(*sorted(Path().glob("*/eval/*")))["policies"]] == [9, 0]


def sheet(rows, header="trial,policy,success"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def test_an_early_verdict_stands_until_later_trials_overturn_its_lead():
    def after(losses):
        rows = [row for n in range(8 + losses) for row in ((n, "a", int(n < 8)), (n, "b", int(n >= 8)))]
        (comparison,) = judged(sheet(rows))["comparisons"]
        return comparison["verdict"], comparison["decided_at"]

    assert [after(losses) for losses in (3, 9, 40)] == [("first", 8), ("undecided", None), ("second", 48)]


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("pairs", [15, 50])
def test_sorted_sheets_of_equal_policies_seldom_get_a_verdict(numbered, pairs):
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(150):
        rows = [(n, name, int(rng.random() < 0.7)) for n in range(pairs) for name in "ab"]
        shuffled = sorted(rows, key=lambda row: -row[2])
        try:
            text = sheet(shuffled) if numbered else sheet([row[1:] for row in shuffled], "policy,success")
            (found,) = judged(text)["comparisons"]
        except bcnoise.InputError as error:
            assert not numbered and "sorted by their outcome" in str(error)
            continue
        verdicts.append(found["verdict"] != "undecided")
        if numbered:
            (in_order,) = judged(sheet(rows))["comparisons"]
            assert verdicts[-1] == (in_order["verdict"] != "undecided")
    assert sum(verdicts) <= 0.05 * 150 and (numbered or len(verdicts) < 30)


def test_policies_are_compared_within_tasks():
    """Each policy always succeeds at one task, and never at the other."""
    rows = [(task, name, int(name == best)) for task, best in (("cup", "a"), ("sock", "b")) for name in 20 * "ab"]
    result = judged(sheet(rows, "object,policy,success"), task_column="Object", require_success=0.1)
    assert [(one["verdict"], one["pairs"]) for one in result["comparisons"]] == [("undecided", 40)]
    assert [(one["task"], one["comparisons"][0]["verdict"]) for one in result["tasks"]] == [
        ("cup", "first"),
        ("sock", "second"),
    ]
    assert result["policies"][0]["success_at_least"] > 0.1 and not result["requirement"]["met"]


def test_a_verdict_names_the_tasks_and_the_measure_that_it_is_about(cli):
    rows = [("cup", name, score) for name, score in 60 * [("a", 0.9), ("b", 0.3)]] + 20 * [("sock", "b", 1)]
    Path("scores.csv").write_text(sheet(rows, "task,policy,score"))
    text = cli("trials scores.csv --require-success 0.1").text
    assert text.startswith("Over the 1 of 2 tasks on which both were tried, a is better than b")
    assert "the required mean score of 10%" in text


def test_columns_are_named_by_flags_and_numbers_may_start_over_with_each_session():
    rows = [(day, n, name, int(name == "new")) for day in ("mon", "tue") for n in range(5) for name in ("new", "old")]
    text = sheet(rows, "Day,Try,Model,Went well?")
    flags = {"policy_column": "model", "success_column": "Went well?", "trial_column": "try"}
    with pytest.raises(bcnoise.InputError, match=r"repeats trial 0 of new.*--session-column"):
        judged(text, **flags)
    with pytest.raises(bcnoise.InputError, match="no column date; its columns are Day, Try"):
        judged(text, session_column="date", **flags)
    (comparison,) = judged(text, session_column="day", **flags)["comparisons"]
    assert (comparison["verdict"], comparison["pairs"]) == ("first", 10)


def test_a_file_counts_once():
    once = judged("policy,success\n" + 20 * "a,yes\n")
    assert bcnoise.trials("sheet.csv", Path("sheet.csv").absolute())["policies"] == once["policies"]
    Path("copy.csv").write_bytes(Path("sheet.csv").read_bytes())
    with pytest.raises(bcnoise.InputError, match="a copy would count twice"):
        bcnoise.trials("sheet.csv", "copy.csv")


def test_lerobots_tasks_are_kept_apart():
    tasks = [{"task_group": "libero", "task_id": n, "metrics": {"successes": 10 * [n == 0]}} for n in range(2)]
    Path("act.json").write_text(json.dumps({"per_task": tasks}))
    found = bcnoise.trials("act.json")["tasks"]
    assert [(one["task"], one["policies"][0]["successes"]) for one in found] == [("libero 0", 10), ("libero 1", 0)]


def rollouts(name, successes, **more):
    """Write a LeRobot dataset whose successes are flagged at one step in mid-episode."""
    flags = [{"next.success": (np.arange(40) == 20) & bool(success)} for success in successes]
    episodes = [one | own for one, own in zip(reaches(len(successes)), flags, strict=True)]
    return write_lerobot(name, [one | {key: x[at] for key, x in more.items()} for at, one in enumerate(episodes)])


def test_the_episodes_that_lerobot_has_recorded_are_trials_and_a_takeover_is_a_failure():
    takeovers = [np.arange(40) == step for step in (-1, 5, -1, -1)]
    folders = rollouts("alone", [1, 1, 0, 1]), rollouts("helped", [1, 1, 0, 1], intervention=takeovers)
    counts = {one["name"]: (one["successes"], one["trials"]) for one in bcnoise.trials(*folders)["policies"]}
    assert counts == {"alone": (3, 4), "helped": (2, 4)}


def test_a_recording_without_outcomes_says_how_to_give_them(cli):
    outcome = cli("trials", write_lerobot("rollout_first", reaches(3)))
    assert outcome.status == 2 and "has 3 episodes, and no column next.success" in outcome.err
    assert "trial, policy and success" in outcome.err and "holds neither" in cli("trials rollout_first/meta").err


def test_a_link_to_an_evaluation_names_its_policy():
    Path("blob").write_text(json.dumps({"per_episode": [{"success": True}, {"success": False}]}))
    Path("gentle.json").symlink_to("blob")
    assert [one["name"] for one in bcnoise.trials("gentle.json")["policies"]] == ["gentle"]

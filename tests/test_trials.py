"""Trials on a real system, where the user looks after each one and stops at will."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bcnoise
from bcnoise.theory import trials

CLEAN = "trial,policy,success\n" + "".join(f"{n},new,1\n{n},old,{int(n == 3)}\n" for n in range(1, 10))


def judged(text, **flags):
    Path("sheet.csv").write_text(text, encoding="utf-8", newline="")
    return bcnoise.trials("sheet.csv", **flags)


def differences(first, second, runs=2000, pairs=500):
    rng = np.random.default_rng(0)
    return (rng.random((runs, pairs)) < first).astype(float) - (rng.random((runs, pairs)) < second)


def test_the_wealth_has_its_known_values():
    assert [trials.verdict(np.ones(n), 0.05) for n in (7, 8)] == [("undecided", None), ("first", 8)]
    assert trials.wealth(np.array(10 * [1] + 2 * [-1]))[-1] == approx(10.42, abs=0.005)
    assert trials.verdict(np.array(8 * [-1] + 30 * [1]), 0.05) == ("second", 8)  # a verdict stands


def test_equal_policies_seldom_get_a_verdict_where_a_repeated_binomial_test_often_gives_one():
    equal = differences(0.7, 0.7)
    assert np.mean([trials.verdict(run, 0.05)[0] != "undecided" for run in equal]) <= 0.05
    wins, losses = np.cumsum(equal > 0, axis=1), np.cumsum(equal < 0, axis=1)
    sign_test = 2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5)
    assert np.mean((sign_test <= 0.05).any(axis=1)) > 0.2


def test_a_clear_difference_is_decided_soon_and_the_right_way():
    verdicts, pairs = zip(*(trials.verdict(run, 0.05) for run in differences(0.9, 0.6, pairs=300)), strict=True)
    assert set(verdicts) == {"first"} and np.median(pairs) <= 35


def test_the_guarantee_holds_when_the_user_stops_at_its_best_and_the_binomial_bound_does_not():
    """A bound depends on the counts alone, so for each number of trials one count is the first that overclaims."""
    rate, counts = 0.8, np.arange(1, 121)
    successes = np.cumsum(np.random.default_rng(0).random((4000, len(counts))) < rate, axis=1)

    def overclaims(bound):
        first = []
        for n in counts:
            k = first[-1] if first else 0
            while k <= n and bound(k, n) <= rate:
                k += 1
            first.append(k)
        return np.mean((successes >= first).any(axis=1))

    assert overclaims(lambda k, n: trials.score_at_least(np.arange(n) < k, 0.05)) <= 0.05
    assert overclaims(lambda k, n: trials.success_at_least(k, n, 0.05)) > 0.12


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
        ("name,result\na,1\n", "policy, and success or score"),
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


def test_a_verdict_that_later_trials_contradict_is_warned_of():
    assert "now behind" in judged("policy,success\n" + 8 * "a,1\nb,0\n" + 20 * "a,0\nb,1\n")["warnings"][0]

"""What the next round is spent on, after rounds with known results."""

import numpy as np
from pytest import approx

from bcnoise.config.settings import TrainSettings
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.training.course import Course, Estimate, Round
from bcnoise.training.course import Test as Trial
from bcnoise.training.schedule import Schedule, is_to_be_undone

ALL = ("queries", "own-states", "noise", "width")
SETTINGS = TrainSettings(env="x", until_success=0.9, remedies=ALL, queries=10**6, rounds=12, steps=60_000)
SCHEDULE = Schedule(SETTINGS)


def after(levels, trained_rmse=1.0):
    """The course of rounds that screen at these levels, and err by 1 on new episodes."""
    course = Course()
    for level in levels:
        plan = SCHEDULE.next_plan(course)
        counts = {"trained_on": 0, "stored": 0, "steps": 0, "labels": 0, "episodes": plan.screening}
        errors = {"trained_rmse": trained_rmse, "new_rmse": 1.0, "mean_action_rmse": 2.0}
        round_ = Round(plan=plan, screened=Estimate(value=level, error=0.05, episodes=3), **counts, **errors)
        if is_to_be_undone(round_, course):
            round_ = round_.replace(is_undone=True)
        course = course.replace(rounds=[*course.rounds, round_])
    return course


def test_a_poor_fit_gets_more_updates_and_a_close_one_more_labels():
    poor, close = (SCHEDULE.next_plan(after([0.5], error)) for error in (0.9, 0.1))
    assert (poor.updates, poor.queries) == (2250, 20_000)
    assert (close.updates, close.queries) == (1800, 30_000)


def test_nothing_new_is_tried_while_the_rounds_gain():
    assert SCHEDULE.next_plan(after([0.5, 0.6, 0.7, 0.8])).trial is None


def test_a_stalled_poor_fit_is_widened_and_a_stalled_close_one_gets_noise():
    poor, close = (SCHEDULE.next_plan(after([0.6] * 3, error)) for error in (0.9, 0.1))
    assert (poor.trial, poor.hidden, poor.demonstrations) == ("width", [256, 256], 0)
    assert (close.trial, close.hidden, close.noisy, close.demonstrations) == ("noise", [128, 128], True, 3)


def test_a_trial_that_made_things_worse_is_undone_and_not_tried_again():
    worse, level = after([0.6, 0.6, 0.6, 0.2]), after([0.6] * 4)
    assert [(plan.after, plan.hidden) for plan in map(SCHEDULE.next_plan, (worse, level))] == [
        (2, [128, 128]),
        (3, [256, 256]),
    ]
    trials = [round_.plan.trial for round_ in after([0.6, 0.6, 0.6, 0.2, *[0.6] * 6]).rounds]
    assert list(filter(None, trials)) == ["width", "noise"]


def test_the_best_round_is_the_latest_that_is_not_clearly_worse():
    assert (after([0.3, 0.8, 0.78]).best, after([0.3, 0.8, 0.5]).best) == (2, 1)
    assert after([0.8, 0.76, 0.72, 0.68]).best == 1  # small losses do not add up


def test_the_failures_of_a_test_are_run_again_for_the_expert_to_label():
    (round_,) = after([1.0]).rounds
    failed = Trial(estimate=Estimate(value=0.8, error=0.1, episodes=10), shown=False, worst=[3, 7])
    plan = SCHEDULE.next_plan(Course(rounds=[round_.replace(test=failed)], tests=1))
    assert (plan.retried, plan.screening) == ([3, 7], 4)


def test_a_widened_network_computes_the_same_function_and_its_new_units_are_alive():
    narrow = Dense.untrained([3, 4, 4, 2], "silu", 0)
    wide = narrow.widened([8, 8], 1)
    inputs = np.random.default_rng(0).normal(size=(20, 3))
    assert wide.widths == [3, 8, 8, 2] and wide(inputs) == approx(narrow(inputs), abs=1e-6)
    assert wide.linears[0][0][:, 4:].all() and wide.linears[1][0][:, 4:].all()

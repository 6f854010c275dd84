"""Conclusions and the first lines that word them, from made-up results."""

import numpy as np
from pytest import approx

from bcnoise.core.records import Interval
from bcnoise.evaluation.advice import explain_shortfall, judge_bound
from bcnoise.evaluation.conclusions import conclude_study
from bcnoise.evaluation.intervals import student_interval
from bcnoise.evaluation.ranking import lead_among
from bcnoise.evaluation.results import Certificate, Metrics, Noisy, Ranked, Theorem8
from bcnoise.evaluation.summaries import Arm, Curve, Study, StudyRun, Sweep, SweepPoint
from bcnoise.reporting.study_text import study_finding
from bcnoise.reporting.sweep_report import sweep_chart
from bcnoise.reporting.sweep_text import sweep_finding


def arms_of(returns, **varied):
    """By σ, the return of each seed."""
    arms = []
    for sigma, values in returns.items():
        runs = [StudyRun.model_construct(seed=seed, return_=value) for seed, value in enumerate(values)]
        gain = student_interval(np.subtract(values, returns[0])) if sigma and 0 in returns else None
        measured = {"return_": student_interval(np.array(values)), "gain": gain, "runs": runs}
        arms.append(Arm.model_construct(method="bc", sigma=sigma, episodes=4, varied=varied, **measured))
    return arms


def study_of(returns):
    return study_finding(Study.model_construct(env="E", arms=arms_of(returns), expert_return=None))


def test_a_study_names_the_sigma_that_is_measurably_better_and_not_the_highest_mean():
    answer, tally = study_of({0: [10, 20, 30], 0.1: [12, 22.1, 31.9], 0.2: [40, 0, 35]})
    assert "supports BC, σ = 0.1: it returns 2.00 [1.75, 2.25] more" in answer  # 4.303 · 0.1 / √3
    assert "Of 2 comparisons with cloning without noise, 1 came out measurably better and 0 worse" in tally


def test_more_noise_is_named_only_if_it_is_measurably_better_than_less():
    plain, some = [10, 20, 30], [15, 25.1, 34.9]
    assert "σ = 0.1" in study_of({0: plain, 0.1: some, 0.3: [16, 25, 35]})[0]
    assert "σ = 0.3" in study_of({0: plain, 0.1: some, 0.3: [19, 29, 39]})[0]


def test_an_arm_that_gains_and_is_still_far_behind_is_not_named():
    """Noise helps the small network, and the large one needs none."""
    small = arms_of({0: [10, 20, 30], 0.1: [15, 25.1, 34.9]}, hidden=[4])
    large = arms_of({0: [90, 100, 110], 0.1: [91, 99, 110]}, hidden=[64])
    finding = " ".join(study_finding(Study.model_construct(env="E", arms=small + large, expert_return=None)))
    assert "supports" not in finding and "σ = 0, hidden 64 ranks first" in finding


def test_a_study_ranks_by_success_before_return():
    """Noise raises the return a little, and halves the successes."""
    rates = {0: [1.0, 0.98, 1.0], 0.1: [0.5, 0.54, 0.52]}
    arms = []
    for arm in arms_of({0: [10, 20, 30], 0.1: [12, 22.1, 31.9]}):
        runs = [run.replace(success=rate) for run, rate in zip(arm.runs, rates[arm.sigma], strict=True)]
        gain = student_interval(np.subtract(rates[0.1], rates[0])) if arm.sigma else None
        arms.append(arm.replace(runs=runs, success=student_interval(np.array(rates[arm.sigma])), success_gain=gain))
    finding = " ".join(study_finding(Study.model_construct(env="E", arms=arms, expert_return=None)))
    assert "supports no σ above 0" in finding and "measurably worse" in finding
    without_gains = [arm.replace(gain=None, success_gain=None) for arm in arms]
    (finding,) = study_finding(Study.model_construct(env="E", arms=without_gains, expert_return=None))
    assert "BC, σ = 0 is measurably the best. It succeeds in 99.3%" in finding


def test_a_study_says_when_the_evidence_supports_nothing():
    assert "supports no σ above 0" in study_of({0: [10, 20, 30], 0.2: [40, 0, 35]})[0]
    assert "nothing is shown to be the best" in study_of({0.1: [10, 20, 30], 0.2: [40, 0, 35]})[0]
    assert "at least two --seeds" in study_of({0: [10], 0.2: [40]})[0]


def test_a_studys_conclusion_is_a_record_that_needs_no_words():
    arms = arms_of({0: [10, 20, 30], 0.1: [12, 22.1, 31.9], 0.2: [5, 15.1, 24.9]})
    conclusion = conclude_study(Study.model_construct(arms=arms))
    (supported,) = conclusion.supported
    assert (conclusion.finding, supported.arm.sigma, supported.gains_in) == ("supported", 0.1, "return")
    assert (conclusion.comparisons, conclusion.better, conclusion.worse) == (2, 1, 1)
    assert conclusion.gain_at_most == approx(2.248, abs=1e-3)


def test_a_lead_is_firm_only_if_every_other_policy_is_firmly_behind():
    first = Ranked.model_construct(distinguishable=False)
    behind = Ranked.model_construct(distinguishable=True, firmly_behind=False)
    far_behind = behind.replace(firmly_behind=True)
    leads = [lead_among([first, far_behind, last]) for last in (far_behind, behind, first)]
    assert [lead.strength for lead in leads] == ["firm", "measurable", "not shown"]
    assert [lead.place_of(first) for lead in leads] == ["best", "may be best", "may be best"]


def test_a_bound_is_loose_beside_the_far_end_of_the_gaps_interval():
    bound = Theorem8(bound=25, q_max=1, q_max_source="declared", vacuous=False)
    gaps = [Interval(mean=1, low=0, high=2), Interval(mean=-1, low=-3, high=1), Interval(mean=0)]
    assert [judge_bound(bound, gap).loose for gap in gaps] == [True, False, False]


def test_more_episodes_are_not_advised_where_the_error_empties_the_certificate():
    """Ten episodes of an expert that always succeeds could certify about three quarters."""
    empty = Certificate(
        confidence=0.95, episodes=10, success_return=None, ceiling=1, expert_success=1, success_at_least=0
    )
    assert explain_shortfall(Metrics(noisy=Noisy(kl=50)), empty).causes == ["error"]
    assert explain_shortfall(Metrics(noisy=Noisy(kl=0.5)), empty).causes == ["error", "episodes"]


def curve(name, largest, drops):
    """The expert returns 100, and random actions −100. So it keeps 95% down to a return of 90."""
    points = [
        SweepPoint(
            sigma=sigma,
            return_=Interval(mean=100 - drop),
            drop=Interval(mean=drop, low=drop - 3, high=drop + 3),
            paired=True,
            normalized_score=1 - drop / 200,
            episodes=10,
        )
        for sigma, drop in drops.items()
    ]
    return Curve.model_construct(env="E", name=name, random_return=-100, largest_sigma=largest, points=points)


def test_a_sweep_claims_no_more_than_its_intervals_allow_and_draws_its_line_and_sigma():
    sweep = Sweep.model_construct(keep=0.95, curves=[curve("PPO", 0.2, {0.1: 6, 0.2: 9, 0.3: 50})])
    answer, support = sweep_finding(sweep)
    assert "up to σ = 0.2" in answer and "it is shown up to σ = 0.1" in support
    _, dotted, ring, *_ = sweep_chart(sweep).panels[0].lines
    assert dotted.get_ydata() == approx([90, 90]) and ring.get_xydata().tolist() == [[0.2, 91]]


def test_a_sweep_names_an_expert_that_fails_at_the_first_level():
    curves = [curve("sturdy", 0.1, {0.1: 0}), curve("frail", None, {0.1: 100})]
    assert "frail on E, does so at none" in sweep_finding(Sweep.model_construct(keep=0.95, curves=curves))[0]

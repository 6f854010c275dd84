"""The decision that a result leads with, and the outcomes behind it, in words and tables."""

from bcnoise.core.numbers import MISSING, interval, number, percent, rounded_down
from bcnoise.core.records import Interval, Requirement
from bcnoise.evaluation.outcomes import DELTA
from bcnoise.evaluation.results import Guarded, Outcome, Outcomes, PolicyMetrics
from bcnoise.evaluation.verdict import both_counts
from bcnoise.reporting.document import Block, filled_table
from bcnoise.sim.conditions import Conditions, in_words
from bcnoise.theory.gate import episodes_to_pass
from bcnoise.theory.trials import episodes_to_show

_NOT_PROMISED = "That a takeover comes in time is measured here, and not promised."
_NO_DEFINITION = "the environment has no success flag or reward threshold. Give --success-key or --success-return"
_MEANINGS_OF_SUCCESS = {
    "last": "the environment's own flag at the last step",
    "any": "the environment's own flag at any step",
    "survival": "reaching the time limit without termination",
}


def meaning_of_success(outcomes: Outcomes) -> str:
    if outcomes.success_return is None:
        return _MEANINGS_OF_SUCCESS[outcomes.success_when or "last"]
    return f"a return of {outcomes.success_return:g}"


def where(conditions: Conditions, one_instance: bool = False) -> str:
    named = [in_words("max_episode_steps", conditions.max_episode_steps)]
    named += [in_words("env_kwargs", conditions.env_kwargs)] if conditions.env_kwargs else []
    instance = "one instance of " if one_instance else ""
    return f"{instance}{conditions.env} with {' and '.join(named)}"


def few_starts(starts: int | None, episodes: int) -> str | None:
    """What a guarantee ranges over, where the environment has so few starts that they recur."""
    if starts is None or starts == episodes:
        return None
    if starts == 1:
        return "Those episodes all had one start, so it says nothing of any other."
    return f"Those episodes had only {starts:,} distinct starts, so it ranges over few situations."


def decision(metrics: PolicyMetrics, name: str = "this imitator") -> str | None:
    """What is guaranteed without noise, or why nothing is. None if the imitator has not acted."""
    own = metrics.own_outcome
    if own is None or metrics.outcomes is None:
        return None
    subject = f"{name}, run alone and without noise on {where(metrics.conditions, metrics.evaluation.one_instance)},"
    if own.successes is None:
        return _without_a_definition(metrics, own, subject)
    counted = metrics.guarded or own
    seen = f"{counted.successes:,} of {counted.episodes:,} episodes"
    if metrics.guarded:
        seen = f"{counted.successes:,} of {counted.episodes:,} supervised episodes with no takeover"
        seen += f", and the expert took over in {metrics.guarded.takeovers:,}"
    if counted.episodes == 1:
        did = "succeeds" if counted.successes else "does not succeed"
        sentences = [f"Nothing is guaranteed from a single distinct episode, in which {subject} {did}."]
    elif own.no_guarantee:
        sentences = [f"Nothing is guaranteed for {subject} since {own.no_guarantee}.", f"It succeeded in {seen}."]
    elif counted.successes == 0:
        sentences = [f"Nothing is guaranteed for {subject} since it succeeded in {seen}."]
    else:
        share = percent(counted.success_at_least)
        sentences = [f"At a confidence of 95%, {subject} succeeds in at least {share} of episodes: it did in {seen}."]
        sentences += _scope(metrics, own)
    sentences.append(f"Success is {meaning_of_success(metrics.outcomes)}.")
    if metrics.verdict is None and (counts := both_counts(own)):  # or else the verdict has them
        sentences.append(counts)
    return " ".join(sentences)


def _without_a_definition(metrics: PolicyMetrics, own: Outcome, subject: str) -> str:
    undefined = f"Nothing is guaranteed of success, since {_NO_DEFINITION}."
    if own.no_guarantee:
        return f"Nothing is guaranteed, since {own.no_guarantee}."
    if own.return_at_least is None or metrics.guarded:
        return undefined
    lowest = rounded_down(own.return_at_least)
    guarantee = f"At a confidence of 95%, {subject} returns at least {lowest} in 90% of episodes."
    return " ".join([guarantee, *_scope(metrics, own), undefined])


def _scope(metrics: PolicyMetrics, own: Outcome) -> list[str]:
    """What a guarantee ranges over, and what it has to assume."""
    sentences = [text] if (text := few_starts(own.starts, own.episodes)) else []
    if not metrics.evaluation.seeded:
        sentences.append(
            "The environment ignores its seed, so this assumes that it draws its starts independently, and that no "
            "earlier evaluation chose the policy on the same ones."
        )
    if metrics.evaluation.gate and not metrics.evaluation.repeatable:
        sentences.append("Its episodes may not repeat, so each further run of this gate has its own chance of error.")
    if metrics.evaluation.repeated:
        sentences.append(
            "--repeat draws the episodes of a run's own evaluation, so it holds only if they did not choose the run."
        )
    return sentences


def gate_outlook(metrics: PolicyMetrics, required: float) -> list[str]:
    """What it would take to pass a gate that was not passed."""
    counted = metrics.counted
    if not counted or not counted.successes or counted.episodes == 1 or metrics.no_guarantee:
        return []
    rate = counted.successes / counted.episodes
    if (needed := episodes_to_pass(required, rate, DELTA)) is None:
        return ["At this success rate, more episodes would not show it."]
    return [f"At this success rate it takes about {needed:,} episodes. Raise --episodes."]


def episodes_needed(metrics: PolicyMetrics) -> list[str]:
    counted = metrics.counted
    if not counted or not counted.successes or counted.episodes == 1:
        return []
    if metrics.evaluation.gate or metrics.no_guarantee:
        return []
    rate = counted.successes / counted.episodes
    sentences = []
    for target in (0.95, 0.99):
        if (counted.success_at_least or 0) >= target:
            continue
        fewest = episodes_to_show(target, 1, DELTA)
        needed = episodes_to_show(target, rate, DELTA)
        sentences.append(f"To show {target:.0%} takes at least {fewest:,} new episodes, if none fails.")
        if rate < 1:
            outlook = f"it takes about {needed:,}" if needed else "no number of episodes would"
            sentences.append(f"At this success rate, {outlook}.")
    return [" ".join(sentences)] if sentences else []


def costs(metrics: PolicyMetrics) -> list[str]:
    outcomes = metrics.outcomes or Outcomes()
    ours = metrics.guarded.with_the_expert if metrics.guarded else outcomes.imitator
    if ours is None or ours.violations is None:
        return []
    theirs = f", against {outcomes.expert.violations:,} of the expert's" if outcomes.expert else ""
    return [f"There was a cost in {ours.violations:,} of its episodes{theirs}."]


def guard_caveat(metrics: PolicyMetrics) -> list[str]:
    return [_NOT_PROMISED] if metrics.guarded else []


def _rate(estimate: Interval | None) -> str:
    if estimate is None:
        return MISSING
    low, high = estimate.limits
    return f"{estimate.mean:.1%}" + (f" [{low:.1%}, {high:.1%}]" if estimate.low is not None else "")


def _column(outcome: Outcome | None) -> list[str]:
    if outcome is None:
        return 7 * [MISSING]
    violations = MISSING if outcome.violations is None else f"{outcome.violations:,} of {outcome.episodes:,}"
    return [
        _rate(outcome.success),
        percent(outcome.success_at_least),
        rounded_down(outcome.return_at_least),
        number(outcome.worst_return),
        interval(outcome.max_reward),
        interval(outcome.cost),
        violations,
    ]


def outcome_tables(outcomes: Outcomes | None, guarded: Guarded | None) -> list[Block]:
    if outcomes is None:
        return []
    labels = (
        "Success rate",
        "Success at least (guarantee)",
        "Return in 90% of episodes (guarantee)",
        "Worst return",
        "Highest reward of an episode",
        "Cost of an episode",
        "Episodes with a cost",
    )
    columns = [
        _column(one) for one in (outcomes.expert, outcomes.imitator, guarded.with_the_expert if guarded else None)
    ]
    if guarded:  # the expert's rescues guarantee nothing of the imitator
        columns[2][1:3] = MISSING, MISSING
        columns[1][1] = percent(guarded.success_at_least)
    header = ["Outcomes without noise", "expert", "imitator", "imitator with the guard"]
    blocks: list[Block] = [filled_table(header, list(zip(labels, *columns, strict=True)))]
    if guarded:
        blocks.append(
            f"With the guard at {guarded.threshold:g}, the expert took over in {guarded.takeovers:,} of "
            f"{guarded.episodes:,} episodes, and the imitator was never run alone. {_NOT_PROMISED}"
        )
    return blocks


def requirement_text(requirement: Requirement | None, measure: str = "success rate") -> list[str]:
    if requirement is None:
        return []
    required = f"the required {measure} of {100 * requirement.success:g}%"
    if requirement.met:
        return [f"Every guarantee here reaches {required}."]
    return [f"The lowest guarantee here is {percent(requirement.lowest)}, which is below {required}."]

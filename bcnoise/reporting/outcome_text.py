"""Word the guarantee that a result leads with, and show the outcomes behind it."""

from bcnoise.core.numbers import MISSING, percent
from bcnoise.core.records import Requirement
from bcnoise.evaluation.advice import gate_outlook, outlooks
from bcnoise.evaluation.quantities import Quantity, listed_in, quantity
from bcnoise.evaluation.results import Outcome, Outcomes, PolicyMetrics
from bcnoise.evaluation.verdict import success_counts_at_either_step
from bcnoise.reporting.document import Block, filled_table, paragraph
from bcnoise.sim.conditions import Conditions, all_in_words, in_words

_NOT_PROMISED = "That a takeover comes in time is measured here, and not promised."
_NO_DEFINITION = "the environment has no success flag or reward threshold. Give --success-key or --success-return"
_MEANINGS_OF_SUCCESS = {
    "last": "the environment's own flag at the last step",
    "any": "the environment's own flag at any step",
    "survival": "reaching the time limit without termination",
}


def _meaning_of_success(outcomes: Outcomes) -> str:
    if outcomes.success_return is None:
        return _MEANINGS_OF_SUCCESS[outcomes.success_when or "last"]
    return f"a return of {outcomes.success_return:g}"


def environment_in_words(conditions: Conditions, one_instance: bool = False) -> str:
    named = [in_words("max_episode_steps", conditions.max_episode_steps)]
    if conditions.env_kwargs:
        named.append(in_words("env_kwargs", conditions.env_kwargs))
    instance = "one instance of " if one_instance else ""
    return f"{instance}{conditions.env} with {' and '.join(named)}"


def conditions_that_differ(metrics: PolicyMetrics) -> str:
    """Word those conditions of the evaluation that are not the run's."""
    return all_in_words({name: getattr(metrics.conditions, name) for name in metrics.evaluation.run_conditions})


def few_starts(starts: int | None, episodes: int) -> str | None:
    """Say what a guarantee ranges over, where the environment has so few starts that they recur."""
    if starts is None or starts == episodes:
        return None
    if starts == 1:
        return "Those episodes all had one start, so it says nothing of any other."
    return f"Those episodes had only {starts:,} distinct starts, so it ranges over few situations."


def guarantee_text(metrics: PolicyMetrics, name: str = "this imitator") -> str | None:
    """Say what is guaranteed without noise, or why nothing is. There is no text if the imitator has not acted."""
    own = metrics.own_outcome
    if own is None or metrics.outcomes is None:
        return None
    place = environment_in_words(metrics.conditions, metrics.evaluation.one_instance)
    subject = f"{name}, run alone and without noise on {place},"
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
        share = imitators_outcome(quantity("outcomes.imitator.success_at_least"), metrics)
        sentences = [f"At a confidence of 95%, {subject} succeeds in at least {share} of episodes: it did in {seen}."]
        sentences += _scope(metrics, own)
    sentences.append(f"Success is {_meaning_of_success(metrics.outcomes)}.")
    if metrics.verdict is None and (counts := success_counts_at_either_step(own)):  # or else the verdict has them
        sentences.append(counts)
    return " ".join(sentences)


def _without_a_definition(metrics: PolicyMetrics, own: Outcome, subject: str) -> str:
    undefined = f"Nothing is guaranteed of success, since {_NO_DEFINITION}."
    if own.no_guarantee:
        return f"Nothing is guaranteed, since {own.no_guarantee}."
    if own.return_at_least is None or metrics.guarded:
        return undefined
    lowest = quantity("outcomes.imitator.return_at_least").text(metrics)
    guarantee = f"At a confidence of 95%, {subject} returns at least {lowest} in 90% of episodes."
    return " ".join([guarantee, *_scope(metrics, own), undefined])


def _scope(metrics: PolicyMetrics, own: Outcome) -> list[str]:
    """Say what a guarantee ranges over, and what it has to assume."""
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


def episodes_to_pass_the_gate(metrics: PolicyMetrics, required: float) -> str:
    """Say what it would take to pass a gate that was not passed."""
    outlook = gate_outlook(metrics, required)
    if outlook is None:
        return ""
    if outlook.at_this_rate is None:
        return "At this success rate, more episodes would not show it."
    return f"At this success rate it takes about {outlook.at_this_rate:,} episodes. Raise --episodes."


def episodes_needed(metrics: PolicyMetrics) -> list[str]:
    """Say how many episodes a higher guarantee would take."""
    sentences = []
    for outlook in outlooks(metrics):
        fewest = outlook.if_none_fails
        sentences.append(f"To show {outlook.target:.0%} takes at least {fewest:,} new episodes, if none fails.")
        if outlook.seen_rate < 1:
            needed = outlook.at_this_rate
            ending = f"it takes about {needed:,}" if needed else "no number of episodes would"
            sentences.append(f"At this success rate, {ending}.")
    return [paragraph(*sentences)] if sentences else []


def costs(metrics: PolicyMetrics) -> str:
    """Say in how many episodes there was a cost, if the environment reports costs."""
    ours = metrics.own_outcome
    if ours is None or ours.violations is None:
        return ""
    theirs = metrics.outcomes.expert if metrics.outcomes else None
    against = f", against {theirs.violations:,} of the expert's" if theirs else ""
    return f"There was a cost in {ours.violations:,} of its episodes{against}."


def guard_caveat(metrics: PolicyMetrics) -> str:
    """Say what a supervised trial does not promise, if this was one."""
    return _NOT_PROMISED if metrics.guarded else ""


def imitators_outcome(row: Quantity, metrics: PolicyMetrics) -> str:
    """Show one outcome of the imitator alone. Under a guard, its guarantee is from the episodes with no takeover."""
    if metrics.guarded and row.kind == "guarantee":
        return row.within("guarded").text(metrics)
    return row.text(metrics)


def _outcome_with_the_guard(row: Quantity, metrics: PolicyMetrics) -> str:
    if row.kind == "guarantee":  # the expert's rescues guarantee nothing of the imitator
        return MISSING
    return row.within("guarded.with_the_expert").text(metrics)


def outcome_tables(metrics: PolicyMetrics) -> list[Block]:
    """Show the outcomes of expert and imitator side by side, and what a guard did."""
    if metrics.outcomes is None:
        return []
    rows = []
    for row in listed_in("outcomes"):
        experts = row.within("outcomes.expert").text(metrics)
        rows.append([row.name, experts, imitators_outcome(row, metrics), _outcome_with_the_guard(row, metrics)])
    header = ["Outcomes without noise", "expert", "imitator", "imitator with the guard"]
    blocks: list[Block] = [filled_table(header, rows)]
    if guarded := metrics.guarded:
        blocks.append(
            f"With the guard at {guarded.threshold:g}, the expert took over in {guarded.takeovers:,} of "
            f"{guarded.episodes:,} episodes, and the imitator was never run alone. {_NOT_PROMISED}"
        )
    return blocks


def requirement_text(requirement: Requirement | None, measure: str = "success rate") -> list[str]:
    """Say whether every guarantee reaches what --require-success asked for."""
    if requirement is None:
        return []
    required = f"the required {measure} of {100 * requirement.success:g}%"
    if requirement.met:
        return [f"Every guarantee here reaches {required}."]
    return [f"The lowest guarantee here is {percent(requirement.lowest)}, which is below {required}."]

"""A study, in words and tables."""

from typing import Any

from bcnoise.core.files import Json
from bcnoise.core.numbers import MISSING, interval, number, percent, plural, rounded_up
from bcnoise.core.records import Interval
from bcnoise.evaluation.ranking import direction, is_measurably_behind, merit_of, supported_arm
from bcnoise.evaluation.summaries import Arm, Study
from bcnoise.reporting.document import (
    Block,
    Table,
    abridged,
    failed_tasks,
    filled_table,
    incomplete,
    scale_note,
    setting,
)
from bcnoise.reporting.outcome_text import few_starts, where

METHODS = {"bc": "BC", "dart": "DART", "dagger": "DAgger"}


def arm_name(arm: Arm) -> str:
    return ", ".join(filter(None, [METHODS[arm.method], f"σ = {arm.sigma:g}", varied_in_words(arm.varied)]))


def varied_in_words(varied: Json) -> str:
    def shown(name: str, value: Any) -> str:
        if value in (None, []):
            return "none"
        return "×".join(map(str, value)) if name == "hidden" else setting(value)

    return ", ".join(f"{name.replace('_', '-')} {shown(name, value)}" for name, value in varied.items())


def _smallest(result: Study) -> str | None:
    if result.requirement is None:
        return None
    level = f"a success rate of {100 * result.requirement.success:g}%"
    found = result.smallest
    if found is None:
        tried = (
            f"Those that reached it on the study's episodes did not on new ones ({len(result.confirmations)} tried)."
        )
        if fault := next((one.no_guarantee for one in result.confirmations if one.no_guarantee), None):
            return f"No policy is guaranteed {level}, since {fault}."
        why = tried if result.confirmations else "None reached it on the study's episodes."
        return f"No policy is guaranteed {level}. {why}"
    setting_ = f" ({varied_in_words(found.varied)})" if found.varied else ""
    place = where(result.conditions, result.evaluation.one_instance)
    scope = few_starts(found.starts, found.episodes)
    text = (
        f"The smallest policy that is guaranteed {level} has {found.parameters:,} parameters{setting_}. On "
        f"{found.episodes:,} new episodes it succeeded in {found.successes:,}, so at a confidence of 95% it succeeds "
        f"in at least {percent(found.success_at_least)}, run without noise on {place}. It is "
        f"{found.file}, and the guarantee is for that file, not for another seed's."
    )
    return f"{text} {scope}" if scope else text


def _varied_tables(result: Study) -> list[Block]:
    arms = [arm for arm in result.arms if arm.policy and (arm.varied or result.requirement)]
    if not arms:
        return []
    several = len({arm.episodes for arm in arms}) > 1
    rows = [
        [
            arm_name(arm) + f", {arm.episodes:,} episodes" * several,
            *(
                (f"{arm.policy.parameters:,}", f"{arm.policy.bytes:,}", number(arm.policy.microseconds))
                if arm.policy
                else ()
            ),
            interval(arm.return_),
            percent(arm.success.mean if arm.success else None),
            percent(max(run.success_at_least or 0 for run in arm.runs) if arm.success else None),
        ]
        for arm in arms
    ]
    header = ["Size and success", "parameters", "bytes", "µs", "return", "success", "best run: at least"]
    expert = number(arms[0].policy.expert_microseconds if arms[0].policy else None)
    note = f"The times are for one action from Python, where the expert takes {expert} µs."
    if arms[0].success:
        note += " The last column flatters the run that it picks, so it is no guarantee."
        note += "" if result.requirement else " For one, give --require-success."
    tried = [
        [
            one.file,
            f"{one.successes:,} of {one.episodes:,}",
            percent(one.success_at_least),
            "yes" if one.confirmed else "no",
        ]
        for one in result.confirmations
    ]
    confirmations = [Table(["On new episodes", "successes", "at least", "confirmed"], tried)] if tried else []
    return [filled_table(header, rows), note, *confirmations]


def study_finding(result: Study) -> list[str]:
    if not result.arms:
        return ["No training run finished.", *incomplete(result.failed)]
    sizes = sorted({arm.episodes for arm in result.arms})
    by_size = [[arm for arm in result.arms if arm.episodes == size] for size in sizes]
    compared = [arm for arm in result.arms if arm.gain and arm.gain.low is not None]
    if not compared:
        answers = [_without_plain_cloning(arms, result) for arms in by_size]
    elif supported := [arm for arms in by_size if (arm := supported_arm(arms))]:
        answers = [*(_support(arm, result) for arm in supported), _tally(compared, result)]
    elif any(direction(arm.success_gain, arm.gain) > 0 for arm in compared):
        answers = [f"On {result.env}, only arms that others measurably beat did better than {_baseline(result)}."]
        answers += [_without_plain_cloning(arms, result) for arms in by_size]
    else:
        answers = [_no_support(result, compared), _tally(compared, result)]
    return list(filter(None, [_smallest(result), *answers, *incomplete(result.failed)]))


def _baseline(result: Study) -> str:
    """Queries that the study does not vary are in every arm."""
    return "plain cloning" if "queries" in result.arms[0].varied else "cloning without noise"


def _support(arm: Arm, result: Study) -> str:
    opening = f"With {plural(arm.episodes, 'demonstration')} of {result.env}, the evidence supports {arm_name(arm)}"
    if arm.success and direction(arm.success_gain, None) > 0:
        return (
            f"{opening}: its success rate is {_in_points(arm.success_gain)} points above that of {_baseline(result)}. "
            f"It {_merits(arm, result)}."
        )
    return f"{opening}: it returns {interval(arm.gain)} more than {_baseline(result)}. It {_merits(arm, result)}."


def _in_points(shares: Interval | None) -> str:
    if shares is None:
        return MISSING
    low, high = shares.limits
    return interval(Interval(mean=100 * shares.mean, low=100 * low, high=100 * high))


def _merits(arm: Arm, result: Study) -> str:
    """Its success where that is defined, and its return, each beside the expert's."""
    text = f"returns {interval(arm.return_)}"
    text += f", against the expert's {number(result.expert_return.mean)}" if result.expert_return else ""
    if arm.success is None:
        return text
    experts = "" if result.expert_success is None else f" (the expert in {percent(result.expert_success)})"
    return f"succeeds in {percent(arm.success.mean)} of episodes{experts} and {text}"


def _no_support(result: Study, compared: list[Arm]) -> str:
    tried = "no σ above 0" if any(arm.sigma for arm in result.arms) else "no other way of cloning"
    room = rounded_up(max(0, *(arm.gain.limits[1] for arm in compared if arm.gain)))
    return (
        f"On {result.env}, the evidence supports {tried}: nothing that was tried is measurably better than "
        f"{_baseline(result)}. The intervals leave room for a gain of at most {room} in return."
    )


def _tally(compared: list[Arm], result: Study) -> str:
    gains = [direction(arm.success_gain, arm.gain) for arm in compared]
    better = gains.count(1)
    worse = gains.count(-1)
    if len(gains) == 1 or not (better or worse):
        return "What was tried is measurably worse." if worse else ""
    text = (
        f"Of {len(gains)} comparisons with {_baseline(result)}, {better} came out measurably better and {worse} worse."
    )
    return text + " One in 40 looks better by chance, so confirm a narrow gain with another --seed." * bool(better)


def _without_plain_cloning(arms: list[Arm], result: Study) -> str:
    highest = max(arms, key=merit_of)
    opening = f"With {plural(highest.episodes, 'demonstration')} of {result.env},"
    merits = _merits(highest, result)
    others = [arm for arm in arms if arm is not highest]
    if not others:
        return f"{opening} {arm_name(highest)} {merits}."
    if highest.return_.low is None:
        return f"{opening} nothing is shown to be the best, since that takes at least two --seeds."
    if not (tied := sum(not is_measurably_behind(arm, highest) for arm in others)):
        return f"{opening} {arm_name(highest)} is measurably the best. It {merits}."
    return (
        f"{opening} nothing is shown to be the best. {arm_name(highest)} ranks first, since it {merits}, but "
        f"the seeds cannot tell it apart from {tied} of the {plural(len(others), 'other')}."
    )


def _measure(result: Study) -> str:
    return "score" if result.scored else "return"


def study_brief(result: Study) -> list[Block]:
    """For one screen. Where not all arms fit, those that rank highest come first."""
    ranked = sorted(result.arms, key=merit_of, reverse=True) if len(result.arms) > 10 else result.arms
    several = len({arm.episodes for arm in result.arms}) > 1
    rows = [
        [
            arm_name(arm),
            f"{arm.episodes:,}" if several else MISSING,
            percent(arm.success.mean if arm.success else None),
            interval(arm.normalized_score or arm.return_),
            interval(arm.gain),
        ]
        for arm in sorted(ranked, key=lambda arm: arm.episodes)
    ]
    table = filled_table(["Estimate [95% interval]", "episodes", "success", _measure(result), "gain in return"], rows)
    return [" ".join(study_finding(result)), *abridged(table, 10), *scale_note(result.sigma_scale)]


def study_tables(result: Study) -> list[Block]:
    blocks: list[Block] = []
    for size in sorted({arm.episodes for arm in result.arms}):
        rows = [
            [
                arm_name(arm),
                f"{arm.training_episodes:,}",
                f"{arm.labels:,.0f}",
                percent(arm.success.mean if arm.success else None),
                _in_points(arm.success_gain),
                interval(arm.normalized_score or arm.return_),
                interval(arm.gain),
                number(arm.demonstration_return.mean),
            ]
            for arm in result.arms
            if arm.episodes == size
        ]
        measures = [
            "success",
            "its gain, in points",
            _measure(result),
            f"gain over {_baseline(result)}",
            "expert's return while demonstrating",
        ]
        blocks.append(filled_table([plural(size, "demonstration"), "trained on", "labels", *measures], rows))
    note = (
        "Each row is an arm: one way of training, repeated with several seeds. The intervals are Student's, across "
        "those seeds, and each holds on its own. The demonstrations that were not trained on are for validation."
    )
    if result.expert_return and result.random_return is not None:
        note += (
            f" On the evaluation's episodes the expert returns {interval(result.expert_return)}, and random actions "
            f"{number(result.random_return)}."
        )
    return [*blocks, note, *_varied_tables(result), *scale_note(result.sigma_scale), *failed_tasks(result.failed)]

"""Put a study's results into words and tables."""

from collections.abc import Sequence
from typing import Any

from bcnoise.core.files import Json
from bcnoise.core.numbers import interval, number, percent, plural, rounded_up
from bcnoise.evaluation.conclusions import LeadingArm, StudyConclusion, SupportedArm, conclude_study, merit_of
from bcnoise.evaluation.quantities import ARM, Quantity, listed_in, quantity
from bcnoise.evaluation.summaries import Arm, Confirmation, Study
from bcnoise.reporting.document import (
    Block,
    Column,
    Table,
    abridged,
    column_of,
    failed_tasks,
    incomplete,
    paragraph,
    recipe_note,
    scale_note,
    setting,
    table_of,
    unless_empty,
)
from bcnoise.reporting.outcome_text import environment_in_words, few_starts
from bcnoise.training.methods import METHODS

_MOST_ROWS = 10


def arm_name(arm: Arm) -> str:
    parts = [METHODS[arm.method].label, f"σ = {arm.sigma:g}", varied_in_words(arm.varied)]
    return ", ".join(filter(None, parts))


def varied_in_words(varied: Json) -> str:
    def shown(name: str, value: Any) -> str:
        if value in (None, []):
            return "none"
        return "×".join(map(str, value)) if name == "hidden" else setting(value)

    return ", ".join(f"{name.replace('_', '-')} {shown(name, value)}" for name, value in varied.items())


def measure_of(result: Study) -> Quantity:
    """Return what the arms are shown by: their score where there is one, and else their return."""
    return quantity("arms[].normalized_score" if result.scored else "arms[].return")


def without_the_other_measure(rows: Sequence[Quantity], result: Study) -> list[Quantity]:
    """Leave out the return where there is a score, which says the same on a common scale."""
    return [row for row in rows if not (result.scored and row.key == "arms[].return")]


def study_finding(result: Study) -> list[str]:
    """Word what the study supports, with the answer first."""
    if not result.arms:
        return ["No training run finished.", *incomplete(result.failed)]
    conclusion = conclude_study(result)
    leaders = [_leader(leader, result) for leader in conclusion.leaders]
    match conclusion.finding:
        case "no baseline":
            answers = leaders
        case "supported":
            answers = [*(_support(one, result) for one in conclusion.supported), _tally(conclusion, result)]
        case "only beaten arms gain":
            caveat = f"On {result.env}, only arms that others measurably beat did better than {_baseline(result)}."
            answers = [caveat, *leaders]
        case "no gain":
            answers = [_no_support(conclusion, result), _tally(conclusion, result)]
    return list(filter(None, [_smallest_guaranteed_policy(result), *answers, *incomplete(result.failed)]))


def _smallest_guaranteed_policy(result: Study) -> str | None:
    if result.requirement is None:
        return None
    level = f"a success rate of {100 * result.requirement.success:g}%"
    found = result.smallest
    if found is None:
        return _none_is_guaranteed(result.confirmations, level)
    varied = f" ({varied_in_words(found.varied)})" if found.varied else ""
    place = environment_in_words(result.conditions, result.evaluation.one_instance)
    text = (
        f"The smallest policy that is guaranteed {level} has {found.parameters:,} parameters{varied}. On "
        f"{found.episodes:,} new episodes it succeeded in {found.successes:,}, so at a confidence of 95% it succeeds "
        f"in at least {percent(found.success_at_least)}, run without noise on {place}. It is "
        f"{found.file}, and the guarantee is for that file, not for another seed's."
    )
    return paragraph(text, few_starts(found.starts, found.episodes))


def _none_is_guaranteed(tried: Sequence[Confirmation], level: str) -> str:
    opening = f"No policy is guaranteed {level}"
    if not tried:
        return f"{opening}. None reached it on the study's episodes."
    if fault := next((one.no_guarantee for one in tried if one.no_guarantee), None):
        return f"{opening}, since {fault}."
    return f"{opening}. Those that reached it on the study's episodes did not on new ones ({len(tried)} tried)."


def _baseline(result: Study) -> str:
    """Name what the arms are held against, which is not plain if every arm has queries that are not varied."""
    return "plain cloning" if "queries" in result.arms[0].varied else "cloning without noise"


def _with_demonstrations(arm: Arm, result: Study) -> str:
    return f"With {plural(arm.episodes, 'demonstration')} of {result.env},"


def _support(supported: SupportedArm, result: Study) -> str:
    arm = supported.arm
    if supported.gains_in == "success":
        points = quantity("arms[].success_gain").text(arm)
        gain = f"its success rate is {points} points above that of {_baseline(result)}"
    else:
        gain = f"it returns {interval(arm.gain)} more than {_baseline(result)}"
    opening = _with_demonstrations(arm, result)
    return f"{opening} the evidence supports {arm_name(arm)}: {gain}. It {_merits(arm, result)}."


def _merits(arm: Arm, result: Study) -> str:
    """Word an arm's success where that is defined, and its return, each beside the expert's."""
    text = f"returns {interval(arm.return_)}"
    if result.expert_return:
        text += f", against the expert's {number(result.expert_return.mean)}"
    if arm.success is None:
        return text
    experts = "" if result.expert_success is None else f" (the expert in {percent(result.expert_success)})"
    return f"succeeds in {percent(arm.success.mean)} of episodes{experts} and {text}"


def _no_support(conclusion: StudyConclusion, result: Study) -> str:
    tried = "no σ above 0" if any(arm.sigma for arm in result.arms) else "no other way of cloning"
    room = rounded_up(conclusion.gain_at_most)
    return (
        f"On {result.env}, the evidence supports {tried}: nothing that was tried is measurably better than "
        f"{_baseline(result)}. The intervals leave room for a gain of at most {room} in return."
    )


def _tally(conclusion: StudyConclusion, result: Study) -> str:
    if conclusion.comparisons == 1 or not (conclusion.better or conclusion.worse):
        return "What was tried is measurably worse." if conclusion.worse else ""
    text = (
        f"Of {conclusion.comparisons} comparisons with {_baseline(result)}, {conclusion.better} came out measurably "
        f"better and {conclusion.worse} worse."
    )
    if conclusion.better:
        text += " One in 40 looks better by chance, so confirm a narrow gain with another --seed."
    return text


def _leader(leader: LeadingArm, result: Study) -> str:
    name = arm_name(leader.arm)
    merits = _merits(leader.arm, result)
    endings = {
        "alone": f"{name} {merits}.",
        "one seed": "nothing is shown to be the best, since that takes at least two --seeds.",
        "best": f"{name} is measurably the best. It {merits}.",
        "tied": f"nothing is shown to be the best. {name} ranks first, since it {merits}, but the seeds cannot tell "
        f"it apart from {leader.tied} of the {plural(leader.others, 'other')}.",
    }
    return f"{_with_demonstrations(leader.arm, result)} {endings[leader.standing]}"


def study_brief(result: Study) -> list[Block]:
    """Fit the study on one screen. Where not all arms fit, those that rank highest come first."""
    arms = result.arms
    if len(arms) > _MOST_ROWS:
        arms = sorted(arms, key=merit_of, reverse=True)
    arms = sorted(arms, key=lambda arm: arm.episodes)
    columns = [Column("Estimate [95% interval]", [arm_name(arm) for arm in arms])]
    if len(result.arms_by_size) > 1:
        columns.append(Column("episodes", [f"{arm.episodes:,}" for arm in arms]))
    for row in (quantity("arms[].success"), measure_of(result), quantity("arms[].gain")):
        columns.append(column_of(row, arms))
    opening = paragraph(*study_finding(result), recipe_note(result.recipe))
    return [opening, *abridged(table_of(columns), _MOST_ROWS), *scale_note(result.sigma_scale)]


def study_tables(result: Study) -> list[Block]:
    """Make a table of the arms for each number of demonstrations, and those of their sizes."""
    blocks: list[Block] = []
    for size, arms in result.arms_by_size.items():
        columns = [Column(plural(size, "demonstration"), [arm_name(arm) for arm in arms])]
        for row in without_the_other_measure(listed_in("arms", ARM), result):
            heading = f"gain over {_baseline(result)}" if row.key == "arms[].gain" else row.heading
            columns.append(column_of(row, arms, heading))
        blocks.append(table_of(columns))
    note = (
        "Each row is an arm: one way of training, repeated with several seeds. The intervals are Student's, across "
        "those seeds, and each holds on its own. The demonstrations that were not trained on are for validation."
    )
    if result.expert_return and result.random_return is not None:
        note += (
            f" On the evaluation's episodes the expert returns {interval(result.expert_return)}, and random actions "
            f"{number(result.random_return)}."
        )
    return [*blocks, note, *_size_and_success(result), *scale_note(result.sigma_scale), *failed_tasks(result.failed)]


def further_results(result: Study) -> list[Block]:
    """Show the arms' quantities that belong to no other table."""
    columns = [column_of(row, result.arms, row.heading_with_kind) for row in listed_in("further", ARM)]
    return unless_empty(table_of([_names("Arm", result.arms), *columns]))


def _names(heading: str, arms: Sequence[Arm]) -> Column:
    """Name the arms, with their numbers of demonstrations if those differ."""
    if len({arm.episodes for arm in arms}) > 1:
        return Column(heading, [f"{arm_name(arm)}, {arm.episodes:,} episodes" for arm in arms])
    return Column(heading, [arm_name(arm) for arm in arms])


def _size_and_success(result: Study) -> list[Block]:
    arms = [arm for arm in result.arms if arm.policy and (arm.varied or result.requirement)]
    if not arms:
        return []
    rows = [*listed_in("size"), quantity("arms[].return"), quantity("arms[].success")]
    columns = [
        _names("Size and success", arms),
        *(column_of(row, arms, row.short) for row in rows),
        Column("best run: at least", [percent(_best_runs_limit(arm)) for arm in arms]),
    ]
    expert = number(arms[0].policy.expert_microseconds if arms[0].policy else None)
    note = f"The times are for one action from Python, where the expert takes {expert} µs."
    if arms[0].success:
        note += " The last column flatters the run that it picks, so it is no guarantee."
        if not result.requirement:
            note += " For one, give --require-success."
    confirmations = [_confirmation_row(one) for one in result.confirmations]
    header = ["On new episodes", "successes", "at least", "confirmed"]
    return [table_of(columns), note, *unless_empty(Table(header, confirmations))]


def _best_runs_limit(arm: Arm) -> float | None:
    return max(run.success_at_least or 0 for run in arm.runs) if arm.success else None


def _confirmation_row(one: Confirmation) -> list[str]:
    successes = f"{one.successes:,} of {one.episodes:,}"
    return [one.file, successes, percent(one.success_at_least), "yes" if one.confirmed else "no"]

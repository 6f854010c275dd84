"""Put the rounds of a run with a target into words, a table and curves."""

from collections.abc import Sequence

from bcnoise.core.numbers import MISSING, interval, number, plural, score
from bcnoise.evaluation.results import Until
from bcnoise.reporting.document import Block, filled_table, paragraph
from bcnoise.training.course import Estimate, Round

_TRIALS = {"noise": "noise", "width": "a wider network", "no queries": "going without queries"}


def _level(estimate: Estimate | None, is_a_rate: bool) -> str:
    if estimate is None:
        return MISSING
    if is_a_rate:
        return f"{round(estimate.value * estimate.episodes):,} of {estimate.episodes:,}"
    return f"{score(estimate.value)} on {estimate.episodes:,}"


def _sentence_of(estimate: Estimate, is_a_rate: bool) -> str:
    return f"{'succeeded in' if is_a_rate else 'scored'} {_level(estimate, is_a_rate)} episodes"


def _listed(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def round_in_words(number: int, rounds: Sequence[Round], is_a_rate: bool) -> str:
    """Say on one line what a round added, and how its policy did."""
    round_ = rounds[number]
    plan = round_.plan
    own = round_.trained_on - plan.demonstrations - (rounds[number - 1].trained_on if number else 0)
    added = [plural(plan.demonstrations, "demonstration")] if plan.demonstrations else []
    added += [f"{own:,} of its own episodes"] if own else []
    added += [f"{plan.queries:,} queries"] if plan.queries else []
    trying = f", trying {_TRIALS[plan.trial]}" if plan.trial else ""
    sentences = [f"Round {number + 1}: {_listed([*added, plural(plan.updates, 'update')])}{trying}."]
    if round_.screened:
        sentences.append(f"It {_sentence_of(round_.screened, is_a_rate)}.")
    if test := round_.test:
        outcome = "shows" if test.shown else "does not show"
        sentences.append(f"In a test it {_sentence_of(test.estimate, is_a_rate)}, which {outcome} the target.")
    if round_.is_undone:
        sentences.append("That did not help, and is undone.")
    return paragraph(*sentences)


def round_values(round_: Round) -> dict[str, float]:
    """Return what TensorBoard shows of a round, by tag."""
    values = {
        "rounds/screened": round_.screened.value if round_.screened else None,
        "rounds/tested": round_.test.estimate.value if round_.test else None,
        "rounds/trained_rmse": round_.trained_rmse,
        "rounds/new_rmse": round_.new_rmse,
        "rounds/labels": round_.labels,
    }
    return {tag: value for tag, value in values.items() if value is not None}


def weak_expert(expert: Estimate | None, level: float) -> str:
    """Say that a target lies above what the expert does. Only its success rate needs to be measured for that."""
    if expert is None:
        return f"The target of {level:g} lies above the expert's own score, which is 1."
    return f"The target of {100 * level:g}% lies above the expert's own rate: it {_sentence_of(expert, True)}."


def until_text(until: Until | None) -> list[str]:
    """Say whether the target was reached and what that took, or else what limits it."""
    return [paragraph(until_answer(until), until_estimate(until), until_cost(until))] if until else []


def until_estimate(until: Until | None) -> str | None:
    """Word the score of the last test, if the target is a score."""
    if until is None or until.tested_score is None:
        return None
    return f"The last test gives a score of {interval(until.tested_score)}, which is an estimate and no guarantee."


def until_cost(until: Until) -> str:
    """Say what the rounds and the tests took."""
    return (
        f"Training and screening took {plural(until.episodes, 'episode')} with {until.steps:,} steps, and "
        f"{until.labels:,} of the expert's labels. "
        f"Tests took {plural(until.test_episodes, 'more episode')} of the imitator."
    )


def until_answer(until: Until) -> str:
    """Say whether the target was reached, and if not what limits it."""
    target = f"a score of {until.score:g}" if until.success is None else f"a success rate of {100 * until.success:g}%"
    if until.reached:
        return f"The target, {target}, is reached after {plural(until.rounds, 'round')}."
    opening = (
        f"The target, {target}, is not reached after {plural(until.rounds, 'round')}. The policy of round "
        f"{until.kept_round} is kept."
    )
    return paragraph(opening, _limit_in_words(until))


def _limit_in_words(until: Until) -> str:
    kept = until.history[until.kept_round - 1]
    errors = f"its error is {number(kept.trained_rmse)} where it was trained"
    if kept.new_rmse is not None:
        errors += f", and {number(kept.new_rmse)} on new episodes"
    match until.limit:
        case "expert":
            own = f"which {_sentence_of(until.expert, True)}" if until.expert else "whose own score is 1"
            return f"The limit is the expert, {own}. Lower the target, or improve the expert."
        case "episodes":
            return f"No test can show it, since {until.last_test.no_guarantee}."
        case "margin":
            return (
                "It did about as well as the target, but a test needs a margin. Lower the target, or raise the limits."
            )
        case "observations":
            return (
                f"The likely limit is what the imitator cannot see, since the expert also has {_listed(until.unseen)}: "
                f"{errors}. Give it more with --observe or --history."
            )
        case "training":
            return (
                f"The likely limit is the network or its training: {errors}. Raise --rounds and --steps, or --hidden."
            )
        case _:
            return f"The likely limit is too little data: {errors}. Raise --episodes, --rounds and --steps."


def rounds_table(until: Until | None) -> list[Block]:
    """Show each round in a row."""
    if until is None:
        return []
    is_a_rate = until.success is not None
    rows = []
    for at, round_ in enumerate(until.history, 1):
        plan = round_.plan
        remarks = [f"tries {_TRIALS[plan.trial]}"] if plan.trial else []
        remarks += ["undone"] if round_.is_undone else []
        remarks += ["the expert failed at a query"] if round_.query_failed else []
        remarks += ["kept"] if at == until.kept_round else []
        counts = [f"{count:,}" for count in (round_.episodes, round_.steps, plan.queries, plan.updates)]
        errors = [number(round_.trained_rmse), number(round_.new_rmse)]
        levels = [_level(round_.screened, is_a_rate), _level(round_.test.estimate if round_.test else None, is_a_rate)]
        rows.append([str(at), *counts, *errors, *levels, ", ".join(remarks) or MISSING])
    header = [
        "Round",
        "episodes",
        "steps",
        "queries",
        "updates",
        "trained error",
        "new error",
        "screened",
        "tested",
        "remarks",
    ]
    measure = "count the episodes that succeeded" if is_a_rate else "give a score and its number of episodes"
    note = (
        f"The columns screened and tested {measure}. Screening only chooses what to try and to test, and proves "
        "nothing. The errors are root mean squares, on episodes that the round trained on and on others."
    )
    if until.last_test != until.history[until.kept_round - 1].test:
        note += f" In a last test, the kept policy {_sentence_of(until.last_test.estimate, is_a_rate)}."
    return [filled_table(header, rows, (0, len(header) - 1)), note]

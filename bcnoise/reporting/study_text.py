"""A study, in words and tables."""

from bcnoise.evaluation.summaries import Arm, Study
from bcnoise.reporting.document import Block, failed_tasks, filled_table, interval, number, scale_note

METHODS = {"bc": "BC", "dart": "DART", "dagger": "DAgger"}


def arm_name(arm: Arm) -> str:
    return f"{METHODS[arm.method]}, σ = {arm.sigma:g}"


def study_finding(result: Study) -> str:
    if not result.arms:
        return "No training run finished."
    smallest = min(arm.episodes for arm in result.arms)
    best = max((arm for arm in result.arms if arm.episodes == smallest), key=lambda a: a.return_.mean)
    text = (
        f"With {smallest:,} demonstrations of {result.env}, the highest return is that of {arm_name(best)}: "
        f"{number(best.return_.mean)}"
    )
    text += f", against the expert's {number(result.expert_return.mean)}." if result.expert_return else "."
    gains = [arm.gain.limits for arm in result.arms if arm.gain and arm.gain.low is not None]
    if gains:
        better, worse = sum(low > 0 for low, _ in gains), sum(high < 0 for _, high in gains)
        text += (
            f" Against plain cloning, {better} of {len(gains)} arms are measurably better, {worse} are worse, "
            f"and the seeds cannot tell for {len(gains) - better - worse}."
        )
    return text


def study_tables(result: Study) -> list[Block]:
    blocks: list[Block] = []
    for size in sorted({arm.episodes for arm in result.arms}):
        rows = [
            [
                arm_name(arm),
                f"{arm.training_episodes:,}",
                f"{arm.labels:,.0f}",
                interval(arm.normalized_score or arm.return_),
                interval(arm.gain),
                number(arm.demonstration_return.mean),
            ]
            for arm in result.arms
            if arm.episodes == size
        ]
        measure = "score" if result.arms[0].normalized_score else "return"
        header = [f"{size:,} episodes", "trained on", "labels", measure, "return less plain BC's", "demo return"]
        blocks.append(filled_table(header, rows))
    note = (
        "Estimates, with 95% Student intervals across training seeds, each on its own. The score is 0 for "
        "random actions and 1 for the expert. The demo return is the expert's, while it demonstrated. The episodes "
        "that were not trained on are for validation."
    )
    return [*blocks, note, *scale_note(result.sigma_scale), *failed_tasks(result.failed)]

"""A run on stored episodes learns from the audit's view of them, split into training and validation."""

from dataclasses import dataclass

from bcnoise import migrations
from bcnoise.config.settings import TrainSettings
from bcnoise.config.yaml_files import CONFIG, read_config
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.records import Finding
from bcnoise.datasets.audit import audit
from bcnoise.datasets.audit.view import View, listed
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.policy import Imitator
from bcnoise.training.splits import Split, split_episodes, stable_split, with_a_short_end

_MOST_TASKS = 256


@dataclass(frozen=True)
class Lessons:
    """The lessons are the pieces of episodes that a run is given, with the findings that shaped them."""

    view: View
    findings: list[Finding]
    split: Split

    def episodes_among(self, pieces: list[int]) -> list[int]:
        """Return the recorded episodes that these pieces come from."""
        return sorted({self.view.pieces[at].position for at in pieces})


def lessons_from(dataset: Dataset, settings: TrainSettings, start: Imitator | None) -> Lessons:
    audited = audit(dataset, settings.episodes, settings.as_recorded)
    view = with_a_short_end(audited.view)
    if settings.as_recorded and audited.findings:
        kinds = listed([finding.kind for finding in audited.findings])
        warn(f"With --as-recorded, these faults of {dataset.name} are not repaired: {kinds}.")
    if view.tasks:
        _check_tasks_can_be_learnt(view)
    if settings.resume and migrations.drew_its_split(read_config(settings.resume / CONFIG)):
        split = split_episodes(view, len(view), settings.seed)
    else:
        split = stable_split(view, Origin.model_validate(start.origin) if start else None)
    if len(view) > 1 and not split.validation:
        warn("Every episode is needed for training, or has been trained on, so the error is not measured.")
    return Lessons(view, audited.findings, split)


def _check_tasks_can_be_learnt(view: View) -> None:
    """A policy is told a task's number, so it cannot know two wordings for the same task."""
    counts = view.task_counts
    episodes = len(view.positions)
    alone = sum(count == 1 for count in counts.values())
    if unnamed := episodes - sum(counts.values()):
        problem = f"{unnamed:,} of its {episodes:,} episodes name none of its {len(counts):,} tasks"
    elif len(counts) > _MOST_TASKS:
        problem = f"it has {len(counts):,} tasks, and the limit is {_MOST_TASKS}"
    elif alone > max(episodes / 2, 3):
        problem = f"{alone:,} of its {episodes:,} episodes each have a task of their own"
    else:
        return
    raise InputError(
        f"A policy cannot be told the tasks of {view.dataset.name}: {problem}. Choose among them with "
        "`bcnoise data select --task`. If they are all one task, give --as-recorded."
    )

"""A summary says what a dataset holds, and what an import took from its source."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from bcnoise.core.episodes import STEP_FIELDS
from bcnoise.core.noise import Noise
from bcnoise.core.records import ExpertRecord, Finding, NoiseLaw, Record, Result
from bcnoise.datasets.audit.agreement import OddEpisode
from bcnoise.datasets.audit.view import count_tasks
from bcnoise.datasets.store import Dataset
from bcnoise.sim.conditions import Conditions


class Spread(Record):
    """This is the mean and the range of a quantity over the episodes."""

    mean: float
    min: int | float
    max: int | float


class Group(Record):
    """This counts the episodes that share an actor, a purpose and a law of noise."""

    actor: str | None
    purpose: str | None
    noise: NoiseLaw | None
    episodes: int


class SourceKey(Record):
    """This describes one named array that an import's source offers."""

    name: str
    shape: list[int]  # of one step's values
    contents: str  # in words


class DatasetSummary(Result):
    """This says where a dataset's episodes come from, how many there are, and what they hold."""

    env: str | None
    engine: str | None
    expert: ExpertRecord | None
    conditions: Conditions
    complete: bool
    episodes: int
    steps: int
    observation_size: int
    action_size: int
    vectors: dict[str, list[int]] = {}  # the shape of each vector that has a name
    images: dict[str, list[int]] = {}
    observation_columns: list[str] | None = None
    action_names: list[str] | None = None
    action_low: list[float | None] = []  # None where there is no limit
    action_high: list[float | None] = []
    fields: list[str]  # that every episode has
    length: Spread | None
    return_: Annotated[Spread | None, Field(validation_alias="return", serialization_alias="return")]
    terminated: int | None
    groups: list[Group]
    fps: float | None = None
    tasks: dict[str, int] = {}  # the number of episodes of each
    findings: list[Finding] = []


class DatasetInfo(DatasetSummary):
    """This is a summary with the episodes that a person should look at first."""

    least_agreeing: list[OddEpisode]
    report: str | None  # the page with their plots


class WhatWasTaken(Record):
    """This says which of a source's arrays or columns an import used, and for what."""

    fields: dict[str, list[str]]  # for each field of an episode, the arrays or columns that it came from
    keys: list[str] | None  # of a Dict, for each of the observation's columns
    constant: list[int]  # columns of the observation
    episode_ends: str
    unused: list[str]
    available: list[SourceKey] = []


class ImportSummary(DatasetSummary):
    """This is the summary of a dataset that has just been imported."""

    taken: WhatWasTaken


def summarise(dataset: Dataset, findings: Sequence[Finding] = ()) -> DatasetSummary:
    lengths = []
    returns = []
    tasks = []
    terminated = 0
    fields = [*STEP_FIELDS, "final_observation", "terminated", "seed"]
    groups: Counter[tuple[str | None, str | None, Noise | None]] = Counter()
    for episode in dataset:
        lengths.append(len(episode))
        returns.append(episode.total_reward)
        tasks.append(episode.task)
        terminated += bool(episode.terminated)
        fields = [name for name in fields if getattr(episode, name) is not None]
        groups[episode.actor, episode.purpose, episode.noise_law] += 1
    manifest = dataset.manifest
    return DatasetSummary(
        format=manifest.format,
        env=manifest.env,
        engine=manifest.engine,
        expert=manifest.expert,
        conditions=manifest.conditions,
        complete=dataset.complete,
        episodes=len(dataset),
        steps=sum(lengths),
        observation_size=dataset.spaces.observation_size,
        action_size=dataset.spaces.action_size,
        vectors={part.name: list(part.shape) for part in dataset.spaces.parts if part.keys},
        images={part.name: list(part.shape) for part in dataset.spaces.images},
        observation_columns=manifest.observation_columns,
        action_names=manifest.action_names,
        action_low=manifest.spaces["action"]["low"],
        action_high=manifest.spaces["action"]["high"],
        fields=fields,
        length=_spread(lengths),
        return_=_spread(returns),
        terminated=terminated if "terminated" in fields else None,
        groups=[
            Group(actor=actor, purpose=purpose, noise=law, episodes=count)
            for (actor, purpose, law), count in groups.items()
        ],
        fps=manifest.fps,
        tasks=count_tasks(tasks),
        findings=list(findings),
        warnings=manifest.warnings,
        path=str(dataset.folder),
    )


def _spread(values: Sequence[float | None]) -> Spread | None:
    if not values or None in values:
        return None
    array = np.array(values)
    return Spread(mean=array.mean(), min=array.min().item(), max=array.max().item())

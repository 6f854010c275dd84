"""What a dataset holds."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from bcnoise.core.episodes import STEP_FIELDS
from bcnoise.core.noise import Noise
from bcnoise.core.records import ExpertRecord, NoiseLaw, Record, Result
from bcnoise.datasets.store import Dataset
from bcnoise.envs.conditions import Conditions


class Spread(Record):
    mean: float
    min: int | float
    max: int | float


class Group(Record):
    actor: str | None
    purpose: str | None
    noise: NoiseLaw | None
    episodes: int


class DatasetSummary(Result):
    env: str | None
    engine: str | None
    expert: ExpertRecord | None
    conditions: Conditions
    complete: bool
    episodes: int
    steps: int
    observation_size: int
    action_size: int
    fields: list[str]  # that every episode has
    length: Spread | None
    return_: Annotated[Spread | None, Field(validation_alias="return", serialization_alias="return")]
    terminated: int | None
    groups: list[Group]


class WhatWasTaken(Record):
    fields: dict[str, list[str]]  # for each field of an episode, the arrays or columns that it came from
    keys: list[str] | None  # of a Dict, for each of the observation's columns
    constant: list[int]  # columns of the observation
    episode_ends: str
    unused: list[str]


class ImportSummary(DatasetSummary):
    taken: WhatWasTaken


def summarise(dataset: Dataset) -> DatasetSummary:
    lengths, returns, terminated = [], [], 0
    fields = [*STEP_FIELDS, "final_observation", "terminated", "seed"]
    groups: Counter[tuple[str | None, str | None, Noise | None]] = Counter()
    for episode in dataset:
        lengths.append(len(episode))
        returns.append(episode.total_reward)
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
        fields=fields,
        length=_spread(lengths),
        return_=_spread(returns),
        terminated=terminated if "terminated" in fields else None,
        groups=[Group(actor=a, purpose=p, noise=law, episodes=count) for (a, p, law), count in groups.items()],
        warnings=manifest.warnings,
        path=str(dataset.folder),
    )


def _spread(values: Sequence[float | None]) -> Spread | None:
    if not values or None in values:
        return None
    array = np.array(values)
    return Spread(mean=array.mean(), min=array.min().item(), max=array.max().item())

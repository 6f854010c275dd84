"""What a trained policy's file records of how it was made."""

import hashlib
import itertools
from dataclasses import dataclass, replace
from functools import lru_cache

from bcnoise.config_file import stored_settings
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation import copies
from bcnoise.evaluation.samples import action_errors, rmse
from bcnoise.files import Json
from bcnoise.policy import MLP
from bcnoise.workflows.cloning import Clone
from bcnoise.workflows.sources import Sources


@dataclass(frozen=True)
class Census:
    """The first episodes of a dataset, and what knows them again, also after an export."""

    labels: int
    digests: list[str]
    sketches: str
    starts: list[str]  # none if starts repeat anyway, so that a repeat says nothing

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.digests).encode()).hexdigest()[:32]


@lru_cache(maxsize=1)  # every snapshot asks, and the answer takes a pass over the dataset
def census(dataset: Dataset, count: int) -> Census:
    labels, digests, sketches, starts = 0, set(), [], []
    stride = count // copies.MOST_SKETCHES + 1
    for position, episode in enumerate(itertools.islice(dataset, count)):
        labels += len(episode)
        digests |= {episode.identity, episode.content_digest}
        if position % stride == 0:
            starts.append(episode.start_digest)
            if episode.index is None or episode.noise_law:  # one collected without noise has no noisy copy
                sketches.append(copies.sketch(episode))
    return Census(labels, sorted(digests), copies.encode(sketches), starts if len(set(starts)) == len(starts) else [])


def with_origin(cloned: Clone, sources: Sources, dataset: Dataset) -> MLP:
    origin = origin_of(sources, dataset, cloned.noise.to_json())
    errors = action_errors(cloned.imitator, cloned.data.held_out())
    origin["train"]["validation_rmse"] = rmse(errors) if errors else None
    origin["train"]["training_episodes"] = len(cloned.data.training)
    return replace(cloned.imitator, origin=origin | {"updates": sources.settings.steps})


def origin_of(sources: Sources, dataset: Dataset, noise: Json) -> Json:
    """All that `eval` needs to know of a policy file that has left its folder."""
    settings = sources.settings
    count = min(len(dataset), settings.episodes or 0)
    counted, known = census(dataset, count), sources.stored_noise
    return {
        "env": settings.env,
        "expert": sources.expert_record,
        "conditions": sources.conditions.model_dump(),
        "observation_columns": dataset.observation_columns,
        "train": {
            "method": settings.method,
            "noise": noise if sources.stored is None else None if known is None else known.to_json(),
            "episodes": count,
            "training_episodes": None,
            "labels": counted.labels,
            "seed": settings.seed,
            "validation_rmse": None,
        },
        "settings": {key: value for key, value in stored_settings(settings).items() if key != "workers"},
        "trained_on": counted.digests,
        "sketches": counted.sketches,
        "starts": counted.starts,
    }

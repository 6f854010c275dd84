"""What a trained policy's file records of how it was made."""

import itertools
from dataclasses import replace
from functools import lru_cache

from bcnoise.config_file import stored_settings
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.samples import action_errors, rmse
from bcnoise.files import Json
from bcnoise.policy import MLP
from bcnoise.workflows.cloning import Clone
from bcnoise.workflows.sources import Sources


def with_origin(cloned: Clone, sources: Sources, dataset: Dataset) -> MLP:
    origin = origin_of(sources, dataset, cloned.noise.to_json())
    errors = action_errors(cloned.imitator, cloned.data.held_out())
    origin["train"]["validation_rmse"] = rmse(errors) if errors else None
    return replace(cloned.imitator, origin=origin | {"updates": sources.settings.steps})


def origin_of(sources: Sources, dataset: Dataset, noise: Json) -> Json:
    """All that `eval` needs to know of a policy file that has left its folder."""
    settings = sources.settings
    count = min(len(dataset), settings.episodes or 0)
    labels, digests = _census(dataset, count)
    known = sources.stored_noise
    return {
        "env": settings.env,
        "expert": sources.expert_record,
        "train": {
            "method": settings.method,
            "noise": noise if sources.stored is None else None if known is None else known.to_json(),
            "episodes": count,
            "labels": labels,
            "seed": settings.seed,
            "validation_rmse": None,
        },
        "settings": {key: value for key, value in stored_settings(settings).items() if key != "workers"},
        "trained_on": digests,
    }


@lru_cache(maxsize=1)  # every snapshot asks, and the answer takes a pass over the dataset
def _census(dataset: Dataset, count: int) -> tuple[int, list[str]]:
    """The labels in the first `count` episodes, and digests that know them again, also after an export."""
    labels, digests = 0, set()
    for episode in itertools.islice(dataset, count):
        labels += len(episode)
        digests |= {episode.identity, episode.content_digest}
    return labels, sorted(digests)

"""What a dataset holds, as plain data."""

from collections import Counter

import numpy as np

from bcnoise.datasets.episode import STEP_FIELDS
from bcnoise.datasets.store import Dataset
from bcnoise.files import Json
from bcnoise.noise import Noise


def summarise(dataset: Dataset) -> Json:
    lengths, returns, terminated = [], [], []
    fields = dict.fromkeys((*STEP_FIELDS, "final_observation", "terminated", "seed"))
    groups: Counter[tuple[str | None, str | None, Noise | None]] = Counter()
    for episode in dataset:
        lengths.append(len(episode))
        returns.append(episode.total_reward)
        terminated.append(bool(episode.terminated))
        fields = {name: None for name in fields if getattr(episode, name) is not None}
        groups[episode.actor, episode.purpose, episode.noise_law] += 1

    def spread(values: list[float | None] | list[int]) -> Json | None:
        if not values or None in values:
            return None
        array = np.array(values)
        return {"mean": float(array.mean()), "min": array.min().item(), "max": array.max().item()}

    return {
        **dataset.manifest.model_dump(include={"format", "env", "expert", "engine"}),
        "conditions": dataset.manifest.conditions.model_dump(),
        "warnings": dataset.manifest.warnings,
        "complete": dataset.complete,
        "episodes": len(dataset),
        "steps": sum(lengths),
        "observation_size": dataset.spaces.observation_size,
        "action_size": dataset.spaces.action_size,
        "fields": list(fields),
        "length": spread(lengths),
        "return": spread(returns),
        "terminated": sum(terminated) if "terminated" in fields else None,
        "groups": [
            {"actor": actor, "purpose": purpose, "noise": None if law is None else law.to_json(), "episodes": count}
            for (actor, purpose, law), count in groups.items()
        ],
        "path": str(dataset.folder),
    }

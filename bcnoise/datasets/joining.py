"""Several datasets are read as one, in the first one's order of columns."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.core.column_names import in_order_of
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.manifest import Manifest
from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.sim.conditions import all_in_words

_SAME_RATE = 0.1  # by which two frame rates may differ


def open_datasets(folders: Sequence[Path]) -> Dataset:
    datasets = [open_dataset(folder) for folder in folders]
    return datasets[0] if len(datasets) == 1 else Joined(datasets)


class _Member:
    """A member is one of the joined datasets, with what brings its episodes into the first one's form."""

    def __init__(self, dataset: Dataset, first: Dataset) -> None:
        self.dataset = dataset
        _check_alike(dataset, first)
        dataset.arrange_actions_for(first.manifest.action_names)
        own = dataset.observation_columns
        wanted = first.observation_columns
        self._columns = in_order_of(own, wanted) if own and wanted and own != wanted else None
        if self._columns is None and dataset.spaces.keyed and first.spaces.keyed:
            self._columns = dataset.spaces.columns_read_by(first.spaces)
        # A flag that is never set belongs to plain demonstrations, which other datasets' flags must not rule out.
        self._has_interventions = any(one.intervened is not None and one.intervened.any() for one in dataset)

    def episode(self, position: int) -> Episode:
        episode = self.dataset[position].with_columns(self._columns)
        return episode if self._has_interventions else replace(episode, intervened=None)


class Joined(Dataset):
    """Joined datasets have their episodes one after another. Nothing is copied, and nothing can be added."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        first = datasets[0]
        super().__init__(first.folder)
        self._members = [_Member(dataset, first) for dataset in datasets]
        self._edges = [0, *itertools.accumulate(map(len, datasets))]
        lows = [dataset.spaces.low for dataset in datasets]
        highs = [dataset.spaces.high for dataset in datasets]
        dtype = first.spaces.low.dtype
        self.spaces = first.spaces.with_box(np.max(lows, axis=0).astype(dtype), np.min(highs, axis=0).astype(dtype))
        if (self.spaces.low > self.spaces.high).any():
            raise InputError(f"{self.name} cannot be one dataset: no action lies within the limits of all of them.")
        self.manifest = _joined_manifest([dataset.manifest for dataset in datasets], self.spaces, len(self))

    @property
    def folders(self) -> list[Path]:
        return [member.dataset.folder for member in self._members]

    def __len__(self) -> int:
        return self._edges[-1]

    def source_of(self, position: int) -> int:
        return bisect.bisect_right(self._edges, position) - 1

    def _episode(self, position: int) -> Episode:
        number = self.source_of(position)
        return self._members[number].episode(position - self._edges[number]).with_columns(self._order)

    def check_undamaged(self) -> None:
        for member in self._members:
            member.dataset.check_undamaged()


def _check_alike(dataset: Dataset, first: Dataset) -> None:
    def by_name(spaces: Spaces) -> Spaces:
        return replace(spaces, parts=tuple(sorted(spaces.parts)))

    ours = dataset.manifest
    theirs = first.manifest
    difference = by_name(dataset.spaces).mismatch(by_name(first.spaces))
    if not difference and set(dataset.spaces.images) != set(first.spaces.images):
        difference = "other images, or images of another size"
    if ours.fps and theirs.fps and not math.isclose(ours.fps, theirs.fps, rel_tol=_SAME_RATE):
        difference = f"{ours.fps:g} steps a second, not {theirs.fps:g}"
    if ours.env and theirs.env and ours.env != theirs.env:
        difference = f"the environment {ours.env}, not {theirs.env}"
    if difference:
        raise InputError(f"{dataset.folder} cannot be joined to {first.folder}: it has {difference}.")
    if ours.env and theirs.env and (unlike := ours.conditions.values_unlike(theirs.conditions)):
        warn(f"{dataset.folder} was recorded with {all_in_words(unlike)}, and {first.folder} was not.")
    if ours.expert and theirs.expert and ours.expert.fingerprint != theirs.expert.fingerprint:
        warn(f"{dataset.folder} and {first.folder} were labelled by different experts.")


def _joined_manifest(manifests: Sequence[Manifest], spaces: Spaces, episodes: int) -> Manifest:
    """The first dataset's facts hold. There is an expert only if every dataset has one."""
    first = manifests[0]
    used_starts = [one.used_starts for one in manifests if one.used_starts]
    changes = {
        "spaces": spaces.to_json(),
        "episodes": episodes,
        "expert": first.expert if all(one.expert for one in manifests) else None,
        "fps": next((one.fps for one in manifests if one.fps), None),
        "used_starts": max(used_starts, key=lambda used: used.count, default=None),
        "warnings": list(dict.fromkeys(text for one in manifests for text in one.warnings)),
    }
    return first.model_copy(update=changes)

"""Stored episodes count in an evaluation only if no candidate has trained on them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.notices import warn
from bcnoise.datasets import copies
from bcnoise.datasets.copies import census
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.certifiable import TrainedOn, is_among
from bcnoise.evaluation.sampling import replayed_prefix
from bcnoise.experts.candidates import Candidate


def training_dataset(candidate: Candidate) -> Dataset | None:
    """Return a candidate's dataset, if it is still where its run left it."""
    run = candidate.run
    with suppress(InputError):
        dataset = Dataset(run.folder / str(run.read_record().dataset))
        if dataset and dataset[0].content_digest in candidate.origin.trained_on:
            return dataset
    return None


def seen_in_training(candidates: Sequence[Candidate], dataset: Dataset) -> TrainedOn:
    """Gather what the candidates trained on. Missing sketches are made from a dataset, if that is still there."""
    digests: set[str] = set()
    sketches = []
    for candidate in candidates:
        digests |= set(candidate.origin.trained_on)
        if candidate.origin.sketches is not None:
            with reading(Path(candidate.spec.text), "a bcnoise policy"):
                sketches.append(copies.decode(candidate.origin.sketches))
        elif (own := training_dataset(candidate)) is not None:
            count = candidate.origin.train.episodes if candidate.origin.train else len(own)
            sketches.append(copies.decode(census(own, count).sketches))
        elif candidate.origin.trained_on and dataset[0].index is None:
            warn(
                f"The dataset that {candidate.name} trained on is not at hand, so rounded copies of its episodes "
                f"in {dataset.folder} would go unnoticed."
            )
    return TrainedOn(digests, np.concatenate(sketches) if sketches else None)


def not_trained_on(episodes: list[Episode], candidates: Sequence[Candidate], dataset: Dataset) -> list[Episode]:
    """Keep the episodes that no policy has trained on. A run's validation episodes are among them."""
    trained = {digest for one in candidates for digest in set(one.origin.trained_on) - set(one.origin.validated_on)}
    left = [episode for episode in episodes if not is_among(episode, trained)]
    if not left:
        raise InputError(
            f"All of the episodes of {dataset.folder} are ones that a run trained on, so none shows a held-out error. "
            "Give other recordings."
        )
    if len(left) < len(episodes):
        warn(
            f"{len(episodes) - len(left):,} of the {len(episodes):,} episodes of {dataset.folder} were trained on, "
            "and are left out."
        )
    seen = seen_in_training(candidates, dataset)
    unknown = [episode for episode in left if not is_among(episode, seen.digests)]
    count = 0
    if len(unknown) > 1 and seen.sketches is not None:
        count = copies.count_copies(unknown, np.ones(1), seen.sketches)
    if count:
        raise InputError(
            f"{count:,} episodes of {dataset.folder} look like rounded copies of training episodes, "
            "which would flatter the error. Give recordings that were not trained on."
        )
    if outside := [one.name for one in candidates if one.imitator is None]:
        warn(f"It cannot be checked that {', '.join(outside)} was not trained on these episodes.")
    return left


def after_replayed_starts(episodes: list[Episode], candidates: Sequence[Candidate], source: object) -> list[Episode]:
    """Leave out the first episodes, up to the last that replays the sequence of the demonstrations' starts."""
    replayed = replayed_prefix(episodes, [candidate.origin.starts for candidate in candidates])
    cause = "the starts of training episodes in their order, as when an environment seeds itself once"
    if replayed and len(episodes) - replayed < 2:
        raise InputError(f"Cannot certify from {source}: it has {cause}. Record more, or from other starts.")
    if replayed:
        warn(f"The first {replayed:,} of the {len(episodes):,} episodes of {source} hold {cause}. They are left out.")
    return episodes[replayed:]

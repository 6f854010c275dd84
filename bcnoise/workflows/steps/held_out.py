"""Whether the episodes of `eval --data` come from the run's conditions, and are new to it."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bcnoise.config.settings import EvalSettings
from bcnoise.config.validation import flag
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json
from bcnoise.core.notices import warn
from bcnoise.datasets import copies
from bcnoise.datasets.copies import census
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.certifiable import TrainedOn, is_among
from bcnoise.evaluation.sampling import replayed_prefix
from bcnoise.sim.conditions import Conditions, all_in_words, in_words, own_arguments
from bcnoise.sim.environment import family
from bcnoise.workflows.steps.given_policies import GivenPolicy


def conditions_of_episodes(
    dataset: Dataset, episodes: Sequence[Episode], given: EvalSettings, policies: Sequence[GivenPolicy]
) -> Conditions:
    """What a certificate from these episodes is about: the runs' conditions, or others that the user has named."""
    recorded = dataset.manifest.conditions
    for stored in policies:
        run = stored.conditions()
        # Recordings that name no environment are taken to be from the one that is named, or the run's.
        found = recorded if recorded.env else _as_named(run, given).model_copy(update={"engine": None})
        limit = (
            found.max_episode_steps if dataset.manifest.knows_time_limit else _as_named(run, given).max_episode_steps
        )
        found = found.model_copy(update={"max_episode_steps": _time_limit_seen(dataset, episodes, limit)})
        if run.env and not stored.knows_time_limit():
            warn(f"{stored.name} does not record its time limit, so that of {dataset.folder} is not checked.")
            run = run.model_copy(update={"max_episode_steps": found.max_episode_steps})
        _check_named(dataset, found, stored.name, run, given)
    return found


def _as_named(run: Conditions, given: EvalSettings) -> Conditions:
    named = given.model_dump(include={"env", "max_episode_steps", "engine"}, exclude_unset=True)
    return run.model_copy(update=named | {"env_kwargs": run.env_kwargs | given.env_kwargs})


def _time_limit_seen(dataset: Dataset, episodes: Sequence[Episode], declared: int | None) -> int | None:
    """bcnoise's own episodes ran under the declared limit. Imported ones may show another."""
    if episodes[0].index is not None:
        return declared
    longest = max(map(len, episodes))
    at_longest = [episode for episode in episodes if len(episode) == longest and not episode.terminated]
    cut_there = len(at_longest) > 1 and (len(at_longest) == len(episodes) or at_longest[0].terminated is False)
    limit = longest if cut_there or (declared is not None and longest > declared) else declared
    if early := sum(e.terminated is False and len(e) < (limit or 0) for e in episodes):
        warn(
            f"{early:,} episodes of {dataset.folder} stop before {in_words('max_episode_steps', limit)} without "
            "terminating. If the recording cut them short, their returns are not those of whole episodes."
        )
    unsure = sum(e.terminated is None and len(e) < (limit or 0) for e in episodes)
    if unsure:
        warn(
            f"{unsure:,} of the {len(episodes):,} episodes of {dataset.folder} are shorter than "
            f"{in_words('max_episode_steps', limit)}, and do not say whether they terminated. If they were cut short, "
            "the certificate is not about whole episodes. A `terminated` column settles it."
        )
    return limit


def _check_named(dataset: Dataset, found: Conditions, name: str, run: Conditions, given: EvalSettings) -> None:
    asked = _as_named(run, given)
    named, recorded = (own_arguments(found.env or "", kwargs) for kwargs in (given.env_kwargs, found.env_kwargs))
    if "env_kwargs" in given.model_fields_set and named == recorded:  # so the run's others do not count
        asked = asked.model_copy(update={"env_kwargs": given.env_kwargs})
    if run.env is None or (given.env and family(given.env) != family(run.env)):
        asked = _as_named(found, given)  # the run has nothing to say of this environment
    ours = found.values_unlike(asked)
    if "engine" in ours and "engine" not in given.model_fields_set:
        warn(f"{dataset.folder} comes from the engine {ours.pop('engine')}, and {name} from {asked.engine}.")
    if ours:
        theirs = {key: getattr(asked, key) for key in ours}
        owner = "you asked for" if ours.keys() & given.model_fields_set else f"{name} has"
        raise InputError(
            f"Cannot certify from {dataset.folder}: its episodes have {all_in_words(ours)}, and {owner} "
            f"{all_in_words(theirs)}. A guarantee holds only for the conditions of its episodes. Record new ones, "
            f"or name theirs: {_flags_for(ours)}"
        )


def _flags_for(conditions: Json) -> str:
    words = []
    for name, value in conditions.items():
        if value is None:
            return "no flag lifts a time limit, so give the run's when you collect."
        words += [flag(name), *(_arguments(value) if name == "env_kwargs" else [str(value)])]
    return shlex.join(words)


def _arguments(kwargs: Json) -> list[str]:
    plain = kwargs and all(isinstance(value, int | float) for value in kwargs.values())
    return [f"{key}={json.dumps(value)}" for key, value in kwargs.items()] if plain else [json.dumps(kwargs)]


def seen_in_training(policies: Sequence[GivenPolicy], dataset: Dataset) -> TrainedOn:
    """A policy of the first release has no sketches, so they are made from its dataset where that is still there."""
    digests: set[str] = set()
    sketches = []
    for stored in policies:
        digests |= set(stored.origin.trained_on)
        if stored.origin.sketches is not None:
            with reading(Path(stored.spec), "a bcnoise policy"):
                sketches.append(copies.decode(stored.origin.sketches))
        elif (own := stored.training_dataset()) is not None:
            count = stored.origin.train.episodes if stored.origin.train else len(own)
            sketches.append(copies.decode(census(own, count).sketches))
        elif stored.origin.trained_on and dataset[0].index is None:
            warn(
                f"The dataset that {stored.name} trained on is not at hand, so rounded copies of its episodes "
                f"in {dataset.folder} would go unnoticed."
            )
    return TrainedOn(digests, np.concatenate(sketches) if sketches else None)


def not_trained_on(episodes: list[Episode], policies: Sequence[GivenPolicy], dataset: Dataset) -> list[Episode]:
    """Those that no policy has trained on. A run's validation episodes are among them."""
    trained = {digest for one in policies for digest in set(one.origin.trained_on) - set(one.origin.validated_on)}
    left = [episode for episode in episodes if not is_among(episode, trained)]
    if not left:
        raise InputError(
            f"All of the episodes of {dataset.folder} are ones that a run trained on, so none shows a held-out error. "
            "Give other recordings, or train the runs with one --seed, so that they hold out the same episodes."
        )
    if len(left) < len(episodes):
        warn(
            f"{len(episodes) - len(left):,} of the {len(episodes):,} episodes of {dataset.folder} were trained on, "
            "and are left out."
        )
    seen = seen_in_training(policies, dataset)
    unknown = [episode for episode in left if not is_among(episode, seen.digests)]
    if (
        len(unknown) > 1
        and seen.sketches is not None
        and (count := copies.count_copies(unknown, np.ones(1), seen.sketches))
    ):
        raise InputError(
            f"{count:,} episodes of {dataset.folder} look like rounded copies of training episodes, "
            "which would flatter the error. Give recordings that were not trained on."
        )
    if outside := [one.name for one in policies if one.network is None]:
        warn(f"It cannot be checked that {', '.join(outside)} was not trained on these episodes.")
    return left


def with_new_starts(episodes: list[Episode], policies: Sequence[GivenPolicy], source: object) -> list[Episode]:
    """Leave out the first episodes, up to the last that replays the sequence of the demonstrations' starts."""
    replayed = replayed_prefix(episodes, [stored.origin.starts for stored in policies])
    cause = "the starts of training episodes in their order, as when an environment seeds itself once"
    if replayed and len(episodes) - replayed < 2:
        raise InputError(f"Cannot certify from {source}: it has {cause}. Record more, or from other starts.")
    if replayed:
        warn(f"The first {replayed:,} of the {len(episodes):,} episodes of {source} hold {cause}. They are left out.")
    return episodes[replayed:]

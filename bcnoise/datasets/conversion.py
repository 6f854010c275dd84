"""An import turns what a reader found, whatever its format, into a dataset's manifest and episodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.core.column_names import key_of_each_value, name_of_each_value, order_for
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn, warn_of_all, warnings_so_far
from bcnoise.core.progress import progress
from bcnoise.core.spaces import Array, Part, Spaces
from bcnoise.core.success import judged
from bcnoise.datasets.checks import check_draws, warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.importers.recordings import Recordings, with_spaces
from bcnoise.datasets.importers.remarks import steps_per_second
from bcnoise.datasets.manifest import Manifest, new_manifest
from bcnoise.datasets.rounding import Rounding, rounding_in
from bcnoise.datasets.store import Dataset
from bcnoise.datasets.summary import SourceKey, WhatWasTaken
from bcnoise.sim.conditions import Conditions, all_in_words
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.ids import family, find_environment, is_registered

_LEROBOT_SUCCESS = "next.success"  # which LeRobot's own evaluation counts at any step


@dataclass(frozen=True)
class Conversion:
    """This is what an import stores. The episodes may be read from the source as they are asked for, and only once."""

    manifest: Manifest
    episodes: Iterator[Episode]
    noise: Noise | None  # as --sigma declares it
    column_keys: list[str] | None  # the environment's key for each column, if the columns were matched to its keys


def with_time_limit(settings: ImportSettings) -> ImportSettings:
    """Fill in the environment's time limit, by which a reader tells episodes from steps.

    A wrong id is refused here, before a large file is read.
    """
    registered = None
    if settings.env and is_registered(settings.env):
        _, registration = find_environment(settings.env)
        registered = registration.max_episode_steps
    elif settings.env:
        registered = open_environment(settings.env).horizon
    return settings.model_copy(update={"max_episode_steps": settings.max_episode_steps or registered})


def convert(recordings: Recordings, settings: ImportSettings) -> Conversion:
    """Describe the recordings in a manifest, and give their episodes the columns, success and noise that it says."""
    source = settings.source
    recorded_spaces, episodes = with_spaces(source, recordings.episodes, recordings.spaces)
    if settings.image_size and not recorded_spaces.images:
        raise InputError(f"--image-size changes nothing, because no images are taken from {source}. Leave it out.")

    manifest = _manifest(recordings, _with_action_limits(recorded_spaces, settings), settings)
    spaces = Spaces.from_json(manifest.spaces)
    order = _column_order(recordings, recorded_spaces, spaces)
    if names := recordings.observation_columns:
        manifest.observation_columns = [names[at] for at in order] if order else names
    if family(manifest.env or "") == family(recordings.conditions.env or ""):
        manifest.evaluated_in = recordings.evaluated_in
    manifest.action_names = recordings.action_columns
    manifest.fps = recordings.fps
    manifest.colours = recordings.colours
    manifest.success_when = settings.success_when
    if recordings.taken.fields.get("success") == [_LEROBOT_SUCCESS]:
        manifest.suite_rule = "any"

    episodes = (episode.with_columns(order) for episode in episodes)
    episodes = _with_their_success(source, episodes, manifest)
    noise = None
    if settings.sigma is not None:
        settings.check_sigma_scale(spaces.action_size)
        noise = settings.noise_at(settings.sigma)
        episodes = (replace(episode, noise_law=noise) for episode in episodes)

    matched_to_keys = spaces.keyed and order and spaces.parts != recorded_spaces.parts
    column_keys = key_of_each_value(spaces) if matched_to_keys else None
    return Conversion(manifest, _with_progress(episodes, recordings.count), noise, column_keys)


def note_frame_rate(dataset: Dataset, recordings: Recordings) -> None:
    """Take the rate from the first episode's clock, unless the source states one."""
    times = dataset[0].times
    if dataset.manifest.fps is None and times is not None and "times" in recordings.taken.fields:
        dataset.manifest.fps = steps_per_second(recordings.taken.fields["times"][0], times)


def check_import(dataset: Dataset, noise: Noise | None) -> Rounding:
    """Check the stored episodes, and keep the import's warnings in the manifest for whatever is made from them."""
    if noise is not None:
        check_draws(dataset, noise)
    warn_of_actions_outside(dataset, dataset.spaces)
    warn_of_long_episodes(map(len, dataset), dataset.manifest.max_episode_steps)
    dataset.manifest.warnings = warnings_so_far()
    rounding = rounding_in(dataset, range(len(dataset)))
    warn_of_all(rounding.warnings)  # these are not kept, because training finds them itself
    return rounding


def what_was_taken(recordings: Recordings, conversion: Conversion, rounding: Rounding) -> WhatWasTaken:
    """Say which parts of the source became which fields. All of the episodes must have been read by now."""
    taken = recordings.taken
    fields = dict(taken.fields)
    if taken.by_column:
        fields["observations"] = conversion.manifest.observation_columns or []
    return WhatWasTaken(
        fields=fields,
        keys=conversion.column_keys,
        constant=np.flatnonzero(rounding.constant).tolist(),
        episode_ends=taken.episode_ends,
        unused=taken.unused,
        available=[SourceKey(name=key.name, shape=list(key.shape), contents=key.contents) for key in taken.available],
    )


def _manifest(recordings: Recordings, spaces: Spaces, settings: ImportSettings) -> Manifest:
    """The spaces and conditions are the source's own, except for what the user names."""
    recorded = recordings.conditions
    is_another_task = settings.env and family(settings.env) != family(recorded.env or "")
    kept = Conditions() if is_another_task else recorded
    arguments = kept.env_kwargs | settings.env_kwargs
    time_limit = settings.max_episode_steps or kept.max_episode_steps
    if settings.env is None:
        if kept.env and (settings.action_low or settings.action_high):
            warn(f"{settings.source} comes from {kept.env}. Wherever that is opened, its own action limits hold.")
        manifest = new_manifest(spaces)
        manifest.env = kept.env
        manifest.env_kwargs = arguments
        manifest.max_episode_steps = time_limit
        manifest.reward_threshold = recordings.reward_threshold
    else:
        check_confirmed(settings.source, {"env_kwargs": kept.env_kwargs}, settings.model_dump())
        env = open_environment(settings.env, arguments, time_limit)
        manifest = new_manifest(_spaces_in(env, settings.source, spaces), env)
    if theirs := recorded.values_unlike(manifest.conditions):
        ours = {name: getattr(manifest, name) for name in theirs}
        warn(f"{settings.source} records {all_in_words(theirs)}, and is imported with {all_in_words(ours)}.")
    return manifest


def _spaces_in(env: Environment, source: Path, recorded: Spaces) -> Spaces:
    """Return the environment's spaces, with the images that were recorded.

    The recorded keys are not compared with the environment's, because their columns are matched by name later.
    """
    unnamed = replace(recorded, parts=(Part((), (recorded.observation_size,)),))
    unnamed.check_fit(source, env.spaces, env.id)
    if set(recorded.images) == set(env.spaces.images):
        return env.spaces
    return replace(env.spaces, images=recorded.images, form=())


def _with_action_limits(spaces: Spaces, settings: ImportSettings) -> Spaces:
    def limits(flag: str, given: Sequence[float], recorded: Array) -> Array:
        if not given:
            return recorded
        if settings.env:
            raise InputError(f"{flag} is for recordings with no environment. {settings.env} has limits of its own.")
        if len(given) not in (1, spaces.action_size):
            raise InputError(
                f"{flag} has {len(given)} numbers, and there are {spaces.action_size} actions. "
                "Give one number for all, or one for each."
            )
        return np.broadcast_to(given, spaces.action_size).astype(spaces.low.dtype)

    low = limits("--action-low", settings.action_low, spaces.low)
    high = limits("--action-high", settings.action_high, spaces.high)
    in_order = low <= high
    if not in_order.all():
        at = np.argmin(in_order)
        raise InputError(
            f"--action-low must not exceed --action-high, and action {at} has {low[at]:g} and {high[at]:g}."
        )
    return spaces.with_box(low, high)


def _column_order(recordings: Recordings, recorded: Spaces, spaces: Spaces) -> list[int] | None:
    """Return the order in which the keys of `spaces` take the source's columns, or None if they stay as they are."""
    if not recordings.observation_columns:
        return None
    if recordings.taken.by_column:
        return order_for(recordings.observation_columns, spaces)
    if spaces.parts != recorded.parts:
        return order_for(name_of_each_value(recorded.parts), spaces)
    return None


def _with_their_success(source: Path, episodes: Iterable[Episode], manifest: Manifest) -> Iterator[Episode]:
    asked = manifest.success_when
    flagged_only_earlier = 0
    for episode in episodes:
        if asked == "survival" and episode.terminated is None:
            raise InputError(
                f"--success-when survival needs to know which episodes terminated, and {source} does not say."
            )
        if asked in ("last", "any") and episode.success is None:
            raise InputError(
                f"--success-when {asked} needs a success flag, and {source} has none that is true or false."
            )
        found = judged(episode, asked or manifest.suite_rule, manifest.max_episode_steps)
        flagged_only_earlier += bool(found.ever_flagged and not found.success)
        yield found
    if flagged_only_earlier and asked is None:
        warn(
            f"In {flagged_only_earlier:,} episodes of {source} the success flag is set, but not at the last step, so "
            "they count as failures. Give --success-when any to count them, or --success-when last if this is right."
        )


def _with_progress(episodes: Iterable[Episode], count: int | None) -> Iterator[Episode]:
    with progress("Importing", count or 0, "episodes") as advance:
        for episode in episodes:
            yield episode
            advance(1)

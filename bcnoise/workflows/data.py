"""`bcnoise data import`, `export` and `info`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.config.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.core.column_names import key_of_each_value, order_for
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, require
from bcnoise.core.files import check_unused, new_folder, working_in
from bcnoise.core.notices import warn, warn_of_all, warnings_so_far
from bcnoise.core.progress import progress
from bcnoise.core.spaces import Part, Spaces
from bcnoise.core.success import judged
from bcnoise.datasets.audit import warn_of_actions_outside, warn_of_long_episodes
from bcnoise.datasets.importers.minari_format import write_minari
from bcnoise.datasets.importers.reading import read_recordings
from bcnoise.datasets.importers.recordings import Recordings, check_draws, with_spaces
from bcnoise.datasets.manifest import Manifest, new_manifest
from bcnoise.datasets.rounding import rounding_in
from bcnoise.datasets.staging import staged_dataset
from bcnoise.datasets.store import open_dataset
from bcnoise.datasets.summary import DatasetSummary, ImportSummary, SourceKey, WhatWasTaken, summarise
from bcnoise.evaluation.summaries import DatasetExport
from bcnoise.sim.conditions import Conditions, all_in_words
from bcnoise.sim.environment import Environment, family, find_environment, open_environment

_LEROBOT_SUCCESS = "next.success"  # which LeRobot's own evaluation counts at any step


def import_data(settings: ImportSettings) -> ImportSummary:
    # A wrong id is refused before a large file is read, and the time limit tells episodes from steps.
    registered = find_environment(settings.env)[1].max_episode_steps if settings.env else None
    limit = settings.max_episode_steps or registered
    check_unused(settings.out)
    recordings = read_recordings(settings.source, settings.model_copy(update={"max_episode_steps": limit}))
    own, episodes = with_spaces(settings.source, recordings.episodes, recordings.spaces)
    if settings.image_size and not own.images:
        raise InputError(
            f"--image-size changes nothing, because no images are taken from {settings.source}. Leave it out."
        )
    manifest = _manifest(recordings, _with_limits(own, settings), settings)
    spaces = Spaces.from_json(manifest.spaces)
    order = _name_columns(manifest, recordings, own)
    episodes = (episode.with_columns(order) for episode in episodes)
    manifest.success_when = settings.success_when
    if recordings.taken.fields.get("success") == [_LEROBOT_SUCCESS]:
        manifest.suite_rule = "any"
    episodes = _with_their_success(settings.source, episodes, manifest)
    if settings.sigma is not None:
        settings.check_sigma_scale(spaces.action_size)
        noise = settings.noise_at(settings.sigma)
        episodes = (replace(episode, noise_law=noise) for episode in episodes)

    with staged_dataset(settings.out, settings.source.resolve().stem, manifest) as dataset:
        dataset.extend(_with_progress(episodes, recordings.count))
        if settings.sigma is not None:
            check_draws(dataset, noise)
        warn_of_actions_outside(dataset, spaces)
        warn_of_long_episodes(map(len, dataset), manifest.max_episode_steps)
        dataset.manifest.warnings = warnings_so_far()
        rounding = rounding_in(dataset, range(len(dataset)))
        warn_of_all(rounding.warnings)

    source = recordings.taken
    by_column = {"observations": manifest.observation_columns or []} if source.by_column else {}
    taken = WhatWasTaken(
        fields=source.fields | by_column,
        keys=key_of_each_value(spaces) if spaces.keyed and order and spaces.parts != own.parts else None,
        constant=np.flatnonzero(rounding.constant).tolist(),
        episode_ends=source.episode_ends,
        unused=source.unused,
        available=[SourceKey(name=key.name, shape=list(key.shape), contents=key.contents) for key in source.available],
    )
    return ImportSummary(**dict(summarise(dataset)), taken=taken)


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


def _with_limits(spaces: Spaces, settings: ImportSettings) -> Spaces:
    box = {"--action-low": spaces.low, "--action-high": spaces.high}
    for flag, given in zip(box, (settings.action_low, settings.action_high), strict=True):
        if not given:
            continue
        if settings.env:
            raise InputError(f"{flag} is for recordings with no environment. {settings.env} has limits of its own.")
        if len(given) not in (1, spaces.action_size):
            raise InputError(
                f"{flag} has {len(given)} numbers, and there are {spaces.action_size} actions. "
                "Give one number for all, or one for each."
            )
        box[flag] = np.broadcast_to(given, spaces.action_size).astype(spaces.low.dtype)
    low, high = box.values()
    if (empty := np.flatnonzero(~(low <= high))).size:
        at = empty[0]
        raise InputError(
            f"--action-low must not exceed --action-high, and action {at} has {low[at]:g} and {high[at]:g}."
        )
    return spaces.with_box(low, high)


def _name_columns(manifest: Manifest, recordings: Recordings, own: Spaces) -> list[int] | None:
    """Record the source's names. Gives the order in which the environment's keys take its columns, if it has names."""
    taken = recordings.taken
    spaces = Spaces.from_json(manifest.spaces)
    manifest.action_names = taken.fields["labels"] if taken.by_column else recordings.action_names
    names = taken.fields["observations"] if taken.by_column else recordings.observation_names
    if not names:
        return None
    order = None
    if taken.by_column:
        order = order_for(names, spaces)
    elif spaces.parts != own.parts:
        order = order_for([f"{part.name}[{at}]" for part in own.parts for at in range(part.size)], spaces)
    manifest.observation_columns = [names[at] for at in order or range(len(names))]
    return order


def _manifest(recordings: Recordings, spaces: Spaces, settings: ImportSettings) -> Manifest:
    """The spaces and conditions are the source's own, except for what the user names."""
    recorded = recordings.conditions
    kept = Conditions() if settings.env and family(settings.env) != family(recorded.env or "") else recorded
    arguments = kept.env_kwargs | settings.env_kwargs
    limit = settings.max_episode_steps or kept.max_episode_steps
    if settings.env is None:
        about = {"env": kept.env, "env_kwargs": arguments, "max_episode_steps": limit}
        if kept.env and (settings.action_low or settings.action_high):
            warn(f"{settings.source} comes from {kept.env}. Wherever that is opened, its own action limits hold.")
        manifest = new_manifest(spaces).model_copy(update=about | {"reward_threshold": recordings.reward_threshold})
    else:
        check_confirmed(settings.source, {"env_kwargs": kept.env_kwargs}, settings.model_dump())
        env = open_environment(settings.env, arguments, limit)
        manifest = new_manifest(_fitted(settings.source, spaces, env), env)
    if theirs := recorded.values_unlike(manifest.conditions):
        ours = {name: getattr(manifest, name) for name in theirs}
        warn(f"{settings.source} records {all_in_words(theirs)}, and is imported with {all_in_words(ours)}.")
    return manifest


def _fitted(source: Path, own: Spaces, env: Environment) -> Spaces:
    """The environment's spaces, with the images that were recorded. Other keys than its own are matched by name."""
    unnamed = replace(own, parts=(Part((), (own.observation_size,)),))
    unnamed.check_fit(source, env.spaces, env.id)
    if set(own.images) == set(env.spaces.images):
        return env.spaces
    return replace(env.spaces, images=own.images, form=())


def export_data(settings: DatasetExportSettings) -> DatasetExport:
    dataset = open_dataset(settings.dataset)
    if not dataset:
        raise InputError(f"{dataset.folder} holds no episodes.")
    require("minari", "minari")
    folder = new_folder(settings.out, "data", f"minari-{dataset.folder.resolve().name}")
    with working_in(folder):
        write_minari(dataset, folder)
    return DatasetExport(target=settings.format, episodes=len(dataset), path=str(folder))


def describe_data(settings: DatasetInfoSettings) -> DatasetSummary:
    return summarise(open_dataset(settings.dataset))

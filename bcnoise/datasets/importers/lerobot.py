"""A LeRobot dataset keeps its steps as rows of Parquet files, and has a video for each camera."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.images import Pixels
from bcnoise.core.lerobot import named_by_a_simulator
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key, choose_keys, usual_actions, usual_observations, with_all_images
from bcnoise.datasets.importers.lerobot_metadata import INFO, Clip, Metadata
from bcnoise.datasets.importers.parquet_columns import tables_of, values_of, whole_columns
from bcnoise.datasets.importers.pictures import frames_in_video, video_frames
from bcnoise.datasets.importers.recordings import Recordings, as_floats
from bcnoise.datasets.importers.remarks import find_remarks
from bcnoise.datasets.importers.source_files import check_downloaded
from bcnoise.sim.environment import open_environment

_EPISODE = "episode_index"
_STEP = "frame_index"
_TIME = "timestamp"
_FURTHER_FIELDS = {"rewards": "next.reward", "success": "next.success"}


def find_lerobot(folder: Path) -> Path | None:
    return folder if (folder / INFO).exists() else None


def read_lerobot(folder: Path, settings: ImportSettings) -> Recordings:
    """Read the episodes that the dataset lists.

    `next.done` is not read: it is also set at a time limit, and by some datasets on several steps.
    """
    require("pyarrow", "recordings")
    meta = Metadata(folder)
    usual = with_all_images(usual_observations(meta.keys), meta.keys)
    observations, actions = choose_keys(folder, meta.keys, settings, usual, usual_actions(meta.keys))
    chosen = ChosenKeys(_named_as_in_the_environment(observations, settings), actions, settings.image_size)
    names = [key.name for key in meta.keys]
    further = {role: name for role, name in _FURTHER_FIELDS.items() if name in names}
    further |= find_remarks(key.name for key in meta.keys if key.vector and key.size == 1 and key not in chosen.keys)
    if settings.reward_column:
        further["rewards"] = settings.reward_column
    chosen.check_longest(folder, max(meta.lengths.values()), [key for key in meta.keys if key.name in further.values()])
    videos = [key for key in chosen.images if meta.is_video(key)]
    with reading(folder, "a LeRobot dataset"):
        files = _downloaded(folder, [meta.data_file(index) for index in meta.lengths], "data files", "")
        clips = {key: meta.clips(key) for key in videos}
        for key in videos:
            advice = " To import without that camera, name the other keys with --observation-columns."
            _downloaded(folder, [clip.path for clip in clips[key].values()], f"videos of {key.name}", advice)

    bookkeeping = [name for name, is_read in ((_STEP, _STEP in names), (_TIME, videos)) if is_read]
    columns = [*(key.name for key in chosen.keys if key not in videos), *further.values(), *bookkeeping]
    tasks = meta.tasks()

    def episodes() -> Iterator[Episode]:
        with reading(folder, "a LeRobot dataset"):
            for path, index, table in listed_episodes(meta, files, list(dict.fromkeys(columns))):
                own_clips = {key: clips[key][index] for key in videos}
                yield _episode(f"{path}, episode {index}", meta, table, own_clips, chosen, further, tasks)

    fields = {role: [name] for role, name in further.items()}
    ends = f"{_EPISODE} of LeRobot {meta.version}, at {meta.fps:g} steps a second"
    recordings = chosen.recordings(episodes(), len(meta.lengths), meta.keys, ends, fields, [_EPISODE, *bookkeeping])
    return replace(recordings, fps=meta.fps, colours="RGB" if chosen.images else None)


def _named_as_in_the_environment(keys: Sequence[Key], settings: ImportSettings) -> list[Key]:
    """Undo the names that LeRobot gives to a simulator's keys, wherever --env has the simulator's own."""
    if settings.env is None:
        return list(keys)
    own_names = open_environment(settings.env, settings.env_kwargs).spaces.names
    named = []
    for key in keys:
        original = named_by_a_simulator(key.name)
        is_meant = original in own_names and key.name not in own_names
        named.append(replace(key, renamed=tuple(original.split("."))) if is_meant else key)
    return named


def _downloaded(folder: Path, paths: Sequence[Path], what: str, advice: str) -> list[Path]:
    """Return each path once, and refuse a partial download before any long work."""
    paths = list(dict.fromkeys(paths))
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"{folder} lacks {len(missing):,} of its {len(paths):,} {what}, such as "
            f"{missing[0].relative_to(folder)}. Download the whole dataset.{advice}"
        )
    for path in paths:
        check_downloaded(path)
    return paths


def listed_episodes(
    meta: Metadata, files: Sequence[Path], columns: Sequence[str]
) -> Iterator[tuple[Path, int, Mapping[str, Any]]]:
    """Yield each episode's file, number and rows, checked against the dataset's list."""
    awaited = dict(meta.lengths)
    unlisted = []
    # Some of LeRobot's converters list an episode under the file before its own.
    unnamed = (path for path in meta.all_data_files() if awaited and path not in files)
    for path in itertools.chain(files, unnamed):
        indices, lengths = _episodes_in(path)
        for index, length, table in zip(indices, lengths, tables_of([path], columns, lengths), strict=True):
            if index not in meta.lengths:
                unlisted.append(index)
                continue
            if index not in awaited:
                raise InputError(f"{path} returns to episode {index}, of which there were rows before.")
            if awaited.pop(index) != length:
                raise InputError(
                    f"{path} has {length:,} rows of episode {index}, and the dataset's list of episodes gives it "
                    f"{meta.lengths[index]:,}."
                )
            yield path, index, table
    if awaited:
        raise InputError(f"{meta.folder} lists episode {min(awaited)}, and its data files have no rows of it.")
    if unlisted:
        warn(f"{meta.folder} has rows of episodes that it does not list, such as {unlisted[0]}. They are left out.")


def _episodes_in(path: Path) -> tuple[list[int], list[int]]:
    """Return the numbers and lengths of a file's episodes."""
    rows, columns = whole_columns(path, [_EPISODE])
    if not rows:
        return [], []
    indices = columns[_EPISODE].ravel()
    starts = np.flatnonzero(np.append(True, indices[1:] != indices[:-1]))
    return indices[starts].tolist(), np.diff(starts, append=rows).tolist()


def _episode(
    where: str,
    meta: Metadata,
    table: Mapping[str, Any],
    clips: Mapping[Key, Clip],
    chosen: ChosenKeys,
    further: Mapping[str, str],
    tasks: Mapping[int, str],
) -> Episode:
    def column(name: str) -> Any:
        return values_of(f"{where}: {name}", table[name])

    def read(key: Key) -> Any:
        if key not in clips:
            return column(key.name)
        times = as_floats(where, _TIME, column(_TIME)).ravel().astype(float)
        return _frames(meta.folder, key, clips[key], times, meta.fps)

    strides = np.diff(column(_STEP).ravel().astype(float)) if _STEP in table else np.ones(1)
    if (strides <= 0).any():
        raise InputError(f"{where}: {_STEP} goes back in time in row {np.argmax(strides <= 0) + 1}.")
    if (strides > 1).any():
        warn(f"In some episodes of {meta.folder}, {_STEP} leaves out steps. Across a short gap, rows are consecutive.")
    others = {role: column(name) for role, name in further.items()}
    if _STEP in table:
        others.setdefault("times", column(_STEP))
    if "task" in others:
        numbers = dict.fromkeys(others["task"].ravel().tolist())
        others["task"] = [tasks.get(number) or f"task {number}" for number in numbers]
    return chosen.episode(where, read, others)


def _frames(folder: Path, key: Key, clip: Clip, times: Array, fps: float) -> Iterator[Pixels]:
    if clip.start + times[-1] > clip.next_start - 0.5 / fps:
        raise InputError(
            f"{clip.path}: an episode of {len(times):,} steps starts at {clip.start:.3f} s, and the next at "
            f"{clip.next_start:.3f} s, so its last steps would get another episode's frames."
        )
    count = frames_in_video(clip.path) if clip.end is None else round((clip.end - clip.start) * fps)
    if count > len(times):
        warn(
            f"In some episodes of {folder}, {key.name} has more frames than there are steps. Each step gets the frame "
            "at its timestamp. Check that the videos belong to these episodes."
        )
    return video_frames(clip.path, clip.start + times, fps)

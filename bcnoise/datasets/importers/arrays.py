"""NPZ and HDF5 files hold flat arrays in the style of D4RL, which this module reads."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_DATA_BYTES, check_size, check_unpacked_size
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.chosen_keys import ChosenKeys, side_by_side
from bcnoise.datasets.importers.episode_ends import Ends, ends_from_marks, marked_last_steps, terminations, with_jumps
from bcnoise.datasets.importers.episode_groups import episode_groups, read_groups
from bcnoise.datasets.importers.grids import as_rows, is_by_episode
from bcnoise.datasets.importers.keys import FIELDS, Key, choose_keys, listing, usual_actions, usual_observations
from bcnoise.datasets.importers.pictures import EncodedFrames
from bcnoise.datasets.importers.recordings import (
    OUTCOMES,
    Recordings,
    as_floats,
    cut_episodes,
    usable_outcome,
)
from bcnoise.datasets.importers.remarks import REMARKS, find_remarks
from bcnoise.datasets.importers.sizes import Declared, bytes_as_floats, declared_bytes
from bcnoise.datasets.importers.source_files import arrays_in, check_hdf5, open_hdf5

# With a value for each step.
_MARKS = {
    "terminals": ("terminals", "terminations", "terminated", "terminal", "is_terminal"),
    "dones": ("dones", "done"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "lasts": ("episode_terminals", "is_last"),
    "starts": ("episode_starts", "is_first"),
    "episode": ("episode", "episodes", "episode_ids", "episode_id", "episode_index"),
}
# With a value for each episode.
_EXTENTS = {
    "indices": ("indices", "episode_ends"),
    "lengths": ("lengths", "episode_lengths", "traj_lengths", "ep_lens"),
}
_MASKS = ("mask", "masks", "attention_mask", "valid")  # of the steps that are not padding
_NAMES = FIELDS | _MARKS | _EXTENTS


def read_npz(path: Path, settings: ImportSettings) -> Recordings:
    with reading(path, "NumPy arrays"):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, MAX_DATA_BYTES)
            headers = {name.removesuffix(".npy"): _header(archive, name) for name in archive.namelist()}
        # NumPy allocates what a header declares before it reads the data.
        check_size(path, sum(map(declared_bytes, headers.values())), MAX_DATA_BYTES)
        with np.load(path, allow_pickle=False) as file:
            return _from_arrays(path, headers, lambda name: file[name], settings)


def _header(archive: zipfile.ZipFile, name: str) -> Declared:
    with archive.open(name) as member:
        version = np.lib.format.read_magic(member)
        read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return Declared(shape, dtype)


def read_hdf5(path: Path, settings: ImportSettings) -> Recordings:
    """Read flat arrays, or a group for each episode if the file has those."""
    with open_hdf5(path) as file:
        if "episode_0" in file and path.name == "main_data.hdf5":
            raise InputError(f"{path} is part of a Minari dataset: give the dataset's folder.")
        check_hdf5(path, file)
        if groups := episode_groups(file, settings):
            return read_groups(path, file, groups, settings)
        arrays = {name: EncodedFrames.in_place_of(array) for name, array in arrays_in(file).items()}
        if name := find_remarks(file.attrs).get("task"):
            arrays.setdefault(name, np.asarray(file.attrs[name]))
        # In HDF5, an object is text or a list of any length, and no pickle.
        dtypes = {name: np.dtype("S8") if array.dtype.hasobject else array.dtype for name, array in arrays.items()}
        headers = {name: Declared(array.shape or (), dtypes[name]) for name, array in arrays.items()}
        check_size(path, sum(map(declared_bytes, headers.values())), MAX_DATA_BYTES)
        return _from_arrays(path, headers, lambda name: arrays[name][()], settings)


def _usual_names(names: Sequence[str]) -> dict[str, str]:
    """Return, for each role, the array that has the first of its usual names. Letter case is ignored."""
    by_lower_case = {name.lower(): name for name in names}
    usual = {}
    for role, aliases in _NAMES.items():
        if present := [alias for alias in aliases if alias in by_lower_case]:
            usual[role] = by_lower_case[present[0]]
    return usual


def _key(name: str, header: Declared) -> Key:
    if header.dtype.hasobject:
        return Key(name, fault="holds objects, and loading a pickle would run code from it")
    key = Key.of_array(name, *header)
    group, _, inner = name.partition("/")
    if inner and group in FIELDS["observations"]:
        return replace(key, renamed=tuple(inner.split("/")))
    return key


def _from_arrays(
    path: Path, headers: Mapping[str, Declared], read: Callable[[str], Any], settings: ImportSettings
) -> Recordings:
    """Find the arrays' roles and the episodes' ends. `read` is called only once the sizes have been checked."""
    keys = [_key(name, header) for name, header in headers.items()]
    usual = _usual_names(list(headers))
    observations, actions = choose_keys(path, keys, settings, usual_observations(keys), usual_actions(keys))
    unkeyed = [key.name for key in observations] == [usual.get("observations")]
    names = usual | {"observations": observations[0].name, "labels": actions[0].name}
    taken = [key.name for key in (*observations, *actions)]
    names |= find_remarks(name for name, header in headers.items() if name not in taken and not header.dtype.hasobject)
    if settings.reward_column:
        if settings.reward_column not in headers:
            raise InputError(f"{path} has no array {settings.reward_column}. {listing(keys)}")
        names["rewards"] = settings.reward_column
    _check_widened(path, headers, names, usual, [*observations, *actions])
    arrays = {role: np.asarray(read(name)) for role, name in names.items()}
    _drop_what_means_something_else(arrays, names)
    if not unkeyed and {"observations", "final_observation"} <= usual.keys():  # together they may show the ends
        arrays["usual"] = np.asarray(read(usual["observations"]))

    if is_by_episode(arrays):
        if len(observations) > 1 or len(actions) > 1:
            raise InputError(f"{path} has arrays of episodes × steps. Of those, choose one for each flag.")
        if mask := next((name for name in headers if name.lower() in _MASKS), None):
            names["mask"] = mask
            arrays["mask"] = np.asarray(read(mask))
        arrays, ends = as_rows(path, arrays, settings.max_episode_steps)
        observations = [replace(observations[0], shape=arrays["observations"].shape[1:], image=False)]
        actions = [replace(actions[0], shape=arrays["labels"].shape[1:])]
    else:
        _check_rows(path, arrays)
        ends = _ends_from_extents(path, arrays, names)
    ends, terminals = _with_marks(path, ends, arrays, names)
    if _looks_for_jumps(names):
        now = as_floats(path, names["observations"], arrays.get("usual", arrays["observations"]))
        following = as_floats(path, names["final_observation"], arrays["final_observation"])
        ends = with_jumps(path, ends, now, following, names["final_observation"])

    chosen = ChosenKeys(observations, actions, settings.image_size, unkeyed)
    if chosen.images or not unkeyed:
        arrays.pop("final_observation", None)
    already_read = {names[role]: arrays[role] for role in ("observations", "labels")}
    values = already_read | {key.name: read(key.name) for key in chosen.keys if key.name not in already_read}
    further = [role for role in FIELDS if role in arrays and role not in ("observations", "labels")]
    tables = {role: as_floats(path, names.get(role, role), arrays[role]) for role in further}
    remarks = {role: arrays[role].ravel() for role in REMARKS if role in arrays}
    episodes = _episodes(path, chosen, values, tables | remarks, ends, terminals)
    fields = {role: [names[role]] for role in (*further, *remarks) if role in names}
    if terminals is not None:
        fields["terminated"] = [names.get("terminals") or names["dones"]]
    return chosen.recordings(episodes, len(episodes), keys, ends.in_words, fields, names.values())


def _check_widened(
    path: Path, headers: Mapping[str, Declared], names: Mapping[str, str], usual: Mapping[str, str], keys: Sequence[Key]
) -> None:
    """Refuse a file that is past the limit once the arrays that are used are floats. Frames stay as they are."""
    by_role = {role: headers[name] for role, name in names.items() if headers[name].shape}
    frames = set() if is_by_episode(by_role) else {key.name for key in keys if key.image}
    widened = {*names.values(), *(key.name for key in keys)} - frames
    if "final_observation" in names:
        if _looks_for_jumps(names):
            widened.add(usual.get("observations", names["observations"]))
        elif frames:
            widened.discard(names["final_observation"])
    sizes = [bytes_as_floats(one) if name in widened else declared_bytes(one) for name, one in headers.items()]
    check_size(f"{path}, read as floats,", sum(sizes), MAX_DATA_BYTES)


def _looks_for_jumps(names: Mapping[str, str]) -> bool:
    """Next observations show where episodes end, unless the file says so itself."""
    return "final_observation" in names and not {"episode", *_EXTENTS} & names.keys()


def _drop_what_means_something_else(arrays: dict[str, Array], names: dict[str, str]) -> None:
    for role in [role for role in (*_MARKS, *_EXTENTS) if role in arrays and arrays[role].ndim == 0]:
        del names[role], arrays[role]  # a setting, such as timeout=200
    for role in (role for role in OUTCOMES if role in arrays):
        if arrays[role].size != _steps_in(arrays) or usable_outcome(role, arrays[role]) is None:
            del names[role], arrays[role]
    if "task" in arrays and arrays["task"].size == 1:
        axes = 2 if is_by_episode(arrays) else 1
        arrays["task"] = np.broadcast_to(arrays["task"].ravel()[0], arrays["labels"].shape[:axes])
    for role in [role for role in REMARKS if role in arrays and arrays[role].size != _steps_in(arrays)]:
        del names[role], arrays[role]


def _with_marks(path: Path, ends: Ends, arrays: dict[str, Array], names: dict[str, str]) -> tuple[Ends, Array | None]:
    """Return the ends together with those that flags mark, and where episodes terminate."""
    marks = {role: as_floats(path, names[role], arrays[role]).ravel() for role in _MARKS if role in arrays}
    if "indices" in arrays and len(marks.get("terminals", ())) == ends.last_steps.sum():
        # The imitation library's older form has one `terminal` for each episode.
        per_episode = marks["terminals"]
        marks["terminals"] = np.zeros(len(ends.last_steps))
        marks["terminals"][ends.last_steps] = per_episode
    if len(marks.get("starts", ends.last_steps)) < len(ends.last_steps):
        marks["starts"] = _flags_at_rows(path, names["starts"], marks["starts"], ends)
    marked = ends_from_marks(path, marks, names, ends.last_steps)
    return Ends(marked.last_steps, ends.found_by + marked.found_by), terminations(marks)


def _flags_at_rows(path: Path, name: str, rows: Array, known: Ends) -> Array:
    """Turn the number of each episode's first row into a flag for each step."""
    steps = len(known.last_steps)
    if rows[0] != 0 or (np.diff(rows) <= 0).any() or rows[-1] >= steps or (rows % 1).any():
        raise InputError(
            f"{path}: there are {len(rows)} values of {name} for {steps} actions. Give a flag for each step, or the "
            "rising numbers of the episodes' first rows, counted from 0."
        )
    flags = np.zeros(steps)
    flags[rows.astype(int)] = 1
    if known.found_by and (marked_last_steps("starts", flags) != known.last_steps).any():
        raise InputError(f"{path}: {name} and {known.in_words} divide the steps into different episodes.")
    return flags


def _episodes(
    path: Path,
    chosen: ChosenKeys,
    values: Mapping[str, Array],
    further: Mapping[str, Array],
    ends: Ends,
    terminals: Array | None,
) -> list[Episode]:
    """Frames are cut as the vectors are, of which there is a row for each step, or one more for each episode."""
    labels = side_by_side(str(path), chosen.actions, lambda key: values[key.name])
    if chosen.vectors:
        vectors = side_by_side(str(path), chosen.vectors, lambda key: values[key.name])
    else:
        vectors = np.zeros((len(values[chosen.images[0].name]), 1))  # stands in for the frames while they are cut
    for key in chosen.images:
        if len(values[key.name]) != len(vectors):
            raise InputError(f"{path}: {key.name} has {len(values[key.name])} frames for {len(vectors)} observations.")
    episodes = cut_episodes(path, {"observations": vectors, "labels": labels, **further}, ends.last_steps, terminals)

    def with_images(episode: Episode, start: int) -> Episode:
        if not chosen.vectors:
            episode = replace(episode, observations=np.zeros((len(episode), 0), np.float32), final_observation=None)
        return chosen.with_images(str(path), episode, lambda key: values[key.name][start : start + len(episode)])

    extra_rows = int(len(vectors) == len(labels) + len(episodes))
    starts = np.cumsum([0, *(len(episode) + extra_rows for episode in episodes[:-1])])
    return [with_images(episode, start) for episode, start in zip(episodes, starts, strict=True)]


def _steps_in(arrays: dict[str, Array]) -> int:
    axes = 2 if is_by_episode(arrays) else 1
    return math.prod(arrays["labels"].shape[:axes])


def _check_rows(path: Path, arrays: dict[str, Array]) -> None:
    observations = arrays["observations"]
    labels = arrays["labels"]
    if labels.ndim > 2:
        raise InputError(
            f"{path}: actions has the shape {labels.shape}, and the rewards or flags are not of episodes × steps. "
            "Give them all that shape, or all a row for each step."
        )
    like_a_grid = labels.ndim == 2 and observations.ndim == 3 and observations.shape[1] - labels.shape[1] in (0, 1)
    if like_a_grid and labels.shape[1] > 1 and arrays.keys() == {"observations", "labels"}:
        raise InputError(
            f"{path} may hold {len(labels):,} episodes of {labels.shape[1]:,} steps, or {len(labels):,} steps of "
            f"{labels.shape[1]:,} actions each. For episodes, give actions a third axis. For steps, add timeouts with "
            "a value for each."
        )


def _ends_from_extents(path: Path, arrays: dict[str, Array], names: dict[str, str]) -> Ends:
    """Find the ends from arrays that have a value for each episode: its length, or the row at which it stops."""
    steps = len(as_floats(path, names["labels"], arrays["labels"]))
    ends = np.zeros(steps, bool)
    found_by = []
    for role in (role for role in _EXTENTS if role in arrays):
        stops = np.asarray(np.cumsum(arrays[role]) if role == "lengths" else arrays[role], int).ravel()
        if len(stops) == steps and set(stops.tolist()) <= {0, 1}:  # a flag for each step after all
            stops = np.flatnonzero(stops) + 1
        elif role == "lengths" and len(stops) == steps and stops[-1] != steps:  # each step has its episode's length
            del names[role]
            continue
        elif names[role].lower() == "episode_ends" and stops[-1] == steps - 1:  # last rows, not the rows after them
            stops = stops + 1
        if ((stops < 1) | (stops > steps)).any():
            raise InputError(f"{path}: {names[role]} does not divide {steps} steps into episodes.")
        ends[stops - 1] = True
        ends[-1] = True
        found_by.append(names[role])
    return Ends(ends, found_by)

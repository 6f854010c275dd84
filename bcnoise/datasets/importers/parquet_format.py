"""A Parquet file has a row for each step. Its columns mean what a CSV file's do, and may hold lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.chosen_keys import ChosenKeys, side_by_side
from bcnoise.datasets.importers.episode_ends import (
    END_OF_FILE,
    Ends,
    ends_from_marks,
    restarts,
    terminations,
    with_jumps,
)
from bcnoise.datasets.importers.keys import (
    OBSERVATIONS,
    Key,
    choose_keys,
    usual_actions,
    usual_observations,
    with_all_images,
)
from bcnoise.datasets.importers.parquet_columns import keys_of, tables_of, values_of, whole_columns
from bcnoise.datasets.importers.recordings import OUTCOMES, Recordings, as_floats
from bcnoise.datasets.importers.remarks import find_remarks
from bcnoise.datasets.importers.table_columns import FLAGS, check_columns, find_columns

_LEROBOT_NAMES = {"frame_index": "step", "next.reward": "reward", "next.success": "success"}
_FURTHER_FIELDS = ("executed", "noise", "rewards", *OUTCOMES)
_MARKS = ("episode", "step", *FLAGS)

Roles = Mapping[str, list[Key]]


def read_parquet(path: Path, settings: ImportSettings) -> Recordings:
    return read_parquet_parts(path, [path], settings)


def read_parquet_parts(source: Path, files: Sequence[Path], settings: ImportSettings) -> Recordings:
    """Read the files as one table, in which an episode may go on from one file to the next."""
    keys = keys_of(files[0])
    observations, actions, roles = _columns(source, keys, settings)
    by_column = all(key.vector and not key.shape for key in (*observations, *actions))
    unnamed = len(observations) == 1 and observations[0].name.lower() in OBSERVATIONS
    chosen = ChosenKeys(observations, actions, settings.image_size, unkeyed=by_column or unnamed)
    ends = _joined([_ends_of(file, roles) for file in files])
    lengths = np.diff(np.flatnonzero(ends.last_steps), prepend=-1).tolist()
    further = {role: roles[role] for role in _FURTHER_FIELDS if role in roles}
    flags = {role: roles[role] for role in FLAGS if role in roles}
    further_keys = [key for own in (further | flags).values() for key in own]
    chosen.check_longest(source, max(lengths), further_keys)
    used = [*chosen.keys, *(key for own in roles.values() for key in own)]
    remarks = find_remarks(key.name for key in keys if key not in used and not key.image and key.size == 1)

    def episodes() -> Iterator[Episode]:
        tables = tables_of(files, [*(key.name for key in (*chosen.keys, *further_keys)), *remarks.values()], lengths)
        with reading(source, "Parquet"):
            for number, table in enumerate(tables):
                yield _episode(f"{source}, episode {number}", table, chosen, further, flags, remarks)

    fields = {role: [key.name for key in own] for role, own in further.items()}
    fields |= {role: [name] for role, name in remarks.items()}
    if "terminals" in roles:
        fields["terminated"] = [roles["terminals"][0].name]
    marks = [key.name for role in _MARKS for key in roles.get(role, ())]
    recordings = chosen.recordings(episodes(), len(lengths), keys, ends.in_words, fields, marks)
    return replace(recordings, taken=replace(recordings.taken, by_column=by_column))


def _columns(source: Path, keys: list[Key], settings: ImportSettings) -> tuple[list[Key], list[Key], Roles]:
    """Return the observations, the actions, and the keys of every role."""
    names = [key.name for key in keys]
    found = find_columns(names, settings)
    header = [_LEROBOT_NAMES.get(name, name) for name in names]
    columns = find_columns(header, settings) | found
    roles = {role: [keys[at] for at in positions] for role, positions in columns.items()}
    usual = roles.get("observations") or usual_observations(keys)
    usual = with_all_images(usual, keys) if usual else []
    observations, actions = choose_keys(source, keys, settings, usual, roles.get("labels") or usual_actions(keys))
    try:
        check_columns(names, found, settings)
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from error
    for role in (*OUTCOMES, "final_observation"):  # nobody asked for these, so they must not stop the import
        if not all(key.vector for key in roles.get(role, ())):
            del roles[role]
    for role in ("executed", "noise", "rewards", "step", *FLAGS):
        for key in roles.get(role, ()):
            if not key.vector:
                raise InputError(f"{source}: {key.name} should hold numbers, and {key.fault or 'holds images'}.")
    return observations, actions, roles


def _episode(
    where: str, table: Mapping[str, Any], chosen: ChosenKeys, further: Roles, flags: Roles, remarks: Mapping[str, str]
) -> Episode:
    def read(key: Key) -> Any:
        return values_of(f"{where}: {key.name}", table[key.name])

    others = {
        role: read(keys[0]) if role in OUTCOMES else side_by_side(where, keys, read) for role, keys in further.items()
    }
    others |= {role: _remark(role, table[name]) for role, name in remarks.items()}
    terminals = terminations({role: side_by_side(where, keys, read)[:, 0] for role, keys in flags.items()})
    return chosen.episode(where, read, others, None if terminals is None else bool(terminals.any()))


def _remark(role: str, column: Any) -> Array:
    """Read a column of single values, which may be text or moments in time, and may have gaps."""
    if role == "task":
        return np.array(["" if name is None else name for name in column.unique().to_pylist()], object)
    if role == "intervened":
        return np.array([flag or 0 for flag in column.to_pylist()])
    values = np.asarray(column)
    return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if values.dtype.kind == "M" else values


@dataclass(frozen=True)
class _FileEnds:
    """This says where a file's episodes end, and holds what shows whether its last goes on in the next file."""

    ends: Ends
    flagged: bool  # whether a flag ends its last row
    episodes: tuple[Any, Any] | None  # the names in its first and last rows
    steps: tuple[float, float] | None  # likewise

    def goes_on_in(self, following: "_FileEnds") -> bool:
        if self.flagged or (self.episodes and following.episodes and self.episodes[1] != following.episodes[0]):
            return False
        if self.steps and following.steps:
            return following.steps[0] == self.steps[1] + 1
        # Files that each begin with the same name number their episodes separately.
        return bool(self.episodes and following.episodes and self.episodes[0] != following.episodes[0])


def _joined(files: Sequence[_FileEnds | None]) -> Ends:
    filled = [file for file in files if file is not None]
    for file, following in zip(filled, [*filled[1:], None], strict=True):
        file.ends.last_steps[-1] = following is None or not file.goes_on_in(following)
    between_files = [END_OF_FILE] if len(files) > 1 else []
    found_by = dict.fromkeys(name for file in filled for name in file.ends.found_by)
    return Ends(np.concatenate([file.ends.last_steps for file in filled]), [*between_files, *found_by])


def _ends_of(path: Path, roles: Roles) -> _FileEnds | None:
    """Find where a file's episodes end. A file without rows gives None."""
    names = {role: roles[role][0].name for role in _MARKS if role in roles}
    rows, columns = whole_columns(path, list(names.values()))
    if not rows:
        return None
    marks = {role: as_floats(path, names[role], columns[names[role]]).ravel() for role in FLAGS if role in names}
    flagged = any(values[-1] for role, values in marks.items() if role != "starts")
    episodes = columns[names["episode"]].ravel() if "episode" in names else None
    if episodes is not None:
        marks["episode"] = _numbered(path, names["episode"], episodes)
    ends = ends_from_marks(path, marks, names, np.zeros(rows, bool))
    steps = None
    if "step" in names:
        steps = as_floats(path, names["step"], columns[names["step"]]).ravel()
        ends = _with_restarts(path, ends, steps, names["step"], has_episode_names=episodes is not None)
    if episodes is None and {"observations", "final_observation"} <= roles.keys():
        ends = _with_jumps(path, ends, roles["observations"], roles["final_observation"])
    return _FileEnds(
        ends,
        flagged,
        None if episodes is None else (episodes[0], episodes[-1]),
        None if steps is None else (float(steps[0]), float(steps[-1])),
    )


def _numbered(path: Path, name: str, episodes: Array) -> Array:
    """Give each row a number, which changes where its episode's name does."""
    if episodes.dtype.kind == "f" and np.isnan(episodes).any():
        raise InputError(f"{path}: {name} has no value in row {np.argmax(np.isnan(episodes))}.")
    starts = np.append(True, episodes[1:] != episodes[:-1])
    seen = set()
    for row in np.flatnonzero(starts):
        if episodes[row] in seen:
            raise InputError(
                f"{path}: row {row} returns to episode {episodes[row]}. Sort the rows by episode, and then by time."
            )
        seen.add(episodes[row])
    return np.cumsum(starts)


def _with_restarts(path: Path, ends: Ends, steps: Array, name: str, has_episode_names: bool) -> Ends:
    goes_back, disordered = restarts(steps, ends.last_steps, has_episode_names)
    if disordered is not None:
        raise InputError(f"{path}: {name} goes back in time in row {disordered}. Sort each episode's rows by it.")
    if not goes_back.any():
        return ends
    return Ends(ends.last_steps | goes_back, [*ends.found_by, name])


def _with_jumps(path: Path, ends: Ends, observations: list[Key], following: list[Key]) -> Ends:
    if not all(key.vector for key in observations):
        return ends
    _, columns = whole_columns(path, [key.name for key in (*observations, *following)])
    now = side_by_side(str(path), observations, lambda key: columns[key.name])
    then = side_by_side(str(path), following, lambda key: columns[key.name])
    return with_jumps(path, ends, now, then, ", ".join(key.name for key in following))

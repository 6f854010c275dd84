"""One table names every source format, and chooses the reader for a file or folder.

A new format is a file with a function that returns `Recordings`, and an entry in `FORMATS`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bcnoise.config.settings import ImportSettings
from bcnoise.core.column_names import in_order_of
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Part
from bcnoise.datasets.importers.arrays import read_hdf5, read_npz
from bcnoise.datasets.importers.csv_format import read_csv
from bcnoise.datasets.importers.episode_ends import END_OF_FILE, NO_ENDS
from bcnoise.datasets.importers.imitation_format import find_imitation, read_imitation
from bcnoise.datasets.importers.lerobot import find_lerobot, read_lerobot
from bcnoise.datasets.importers.lerobot_metadata import INFO
from bcnoise.datasets.importers.minari_format import METADATA, find_minari, read_minari
from bcnoise.datasets.importers.parquet_format import read_parquet, read_parquet_parts
from bcnoise.datasets.importers.recordings import Recordings, Taken
from bcnoise.datasets.importers.zarr_format import ENDS, find_zarr, read_zarr
from bcnoise.datasets.manifest import MANIFEST


@dataclass(frozen=True)
class SourceFormat:
    """A source format comes as files with certain suffixes, as folders with a certain layout, or as both."""

    read: Callable[[Path, ImportSettings], Recordings]
    is_table: bool = False  # whether the user may name its columns of episodes and of noise

    file_label: str = ""  # what a message calls its files
    suffixes: tuple[str, ...] = ()
    # Reads a folder's files as one, if an episode may go on from one to the next. Otherwise each is read alone.
    read_parts: Callable[[Path, Sequence[Path], ImportSettings], Recordings] | None = None

    folder_label: str = ""  # what a message calls its folders
    find: Callable[[Path], Path | None] | None = None  # gives the path to read, if a folder has this layout
    marker: str = ""  # a path two levels into such a folder, by which one is noticed further down


# A folder that fits several layouts is read by the first of them.
FORMATS = (
    SourceFormat(read_csv, is_table=True, file_label=".csv", suffixes=(".csv", ".tsv", ".txt")),
    SourceFormat(read_npz, file_label=".npz", suffixes=(".npz",)),
    SourceFormat(read_hdf5, file_label=".hdf5", suffixes=(".h5", ".hdf5")),
    SourceFormat(
        read_parquet, is_table=True, file_label=".parquet", suffixes=(".parquet", ".pq"), read_parts=read_parquet_parts
    ),
    SourceFormat(read_lerobot, folder_label="LeRobot", find=find_lerobot, marker=INFO),
    SourceFormat(
        read_zarr, file_label="zarr .zip", suffixes=(".zip",), folder_label="zarr", find=find_zarr, marker=ENDS
    ),
    SourceFormat(read_imitation, folder_label="imitation", find=find_imitation),
    SourceFormat(read_minari, folder_label="Minari", find=find_minari, marker=METADATA),
)
_ONLY_WHEN_NAMED = (".txt", ".zip")  # in a folder of recordings, such files are passed over


def read_recordings(source: Path, settings: ImportSettings) -> Recordings:
    """Read a file, a folder with the layout of some format, or a folder of files."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give {_formats_in_words()}.")
    if not source.is_dir():
        return _read_file(source, settings)
    if (source / MANIFEST).exists():
        raise InputError(f"{source} is a bcnoise dataset already: use it with --data.")
    for kind in FORMATS:
        if kind.find and (path := kind.find(source)):
            return _read_as(kind, path, settings)
    return _read_folder(source, settings)


def _read_file(path: Path, settings: ImportSettings) -> Recordings:
    suffix = path.suffix.lower()
    for kind in FORMATS:
        if suffix in kind.suffixes:
            return _read_as(kind, path, settings)
    reason = "loading a pickle would run code from it" if suffix in (".pkl", ".pickle") else "its kind is unknown"
    raise InputError(f"Cannot import {path}: {reason}. Give {_formats_in_words()}.")


def _read_as(kind: SourceFormat, path: Path, settings: ImportSettings) -> Recordings:
    """Refuse the flags that a format would ignore: all but tables find episodes and noise by their own rules."""
    if kind.is_table:
        return kind.read(path, settings)
    for flag, given in (("--episode-column", settings.episode_column), ("--noise-columns", settings.noise_columns)):
        if given:
            raise InputError(f"{flag} is for CSV and Parquet files, and cannot be applied to {path}. Leave it out.")
    recordings = kind.read(path, settings)
    if settings.reward_column and recordings.taken.fields.get("rewards") != [settings.reward_column]:
        raise InputError(
            f"--reward-column cannot be applied to {path}, whose format has its own place for rewards. Leave it out."
        )
    return recordings


def _read_folder(folder: Path, settings: ImportSettings) -> Recordings:
    """Read the files in the folder that stand alone, or else the parts of one table at any depth."""
    entries = sorted(folder.iterdir())
    in_parts = [kind for kind in FORMATS if kind.read_parts]
    standing_alone = [kind for kind in FORMATS if not kind.read_parts]
    if files := _files_of(standing_alone, entries, folder):
        recordings = _joined(files, settings)
        recordings.taken.unused.extend(path.name for path in _files_of(in_parts, entries, folder))
        return recordings
    inner = _dataset_inside(folder)
    if inner is None:
        for kind in FORMATS:
            if kind.read_parts and (parts := _files_of([kind], folder.rglob("*"), folder)):
                return kind.read_parts(folder, sorted(parts, key=_by_numbers), settings)
    example = f", such as {inner}" if inner else ""
    raise InputError(f"{folder} holds no recordings. Give {_formats_in_words()}{example}.")


def _files_of(kinds: Sequence[SourceFormat], paths: Iterable[Path], folder: Path) -> list[Path]:
    """Keep the paths that are files of these formats, and are not hidden in `folder`."""
    suffixes = {suffix for kind in kinds for suffix in kind.suffixes}.difference(_ONLY_WHEN_NAMED)
    found = [path for path in paths if path.suffix.lower() in suffixes and not path.is_dir()]
    return [path for path in found if not any(name.startswith(".") for name in path.relative_to(folder).parts)]


def _dataset_inside(folder: Path) -> Path | None:
    """Find a dataset's folder further down, which the user may have meant."""
    markers = [kind.marker for kind in _folder_formats() if kind.marker]
    found = (path for marker in markers for path in folder.glob(f"**/{marker}"))
    return next((path.parent.parent for path in found), None)


def _folder_formats() -> list[SourceFormat]:
    return sorted((kind for kind in FORMATS if kind.find), key=lambda kind: kind.folder_label)


def _formats_in_words() -> str:
    folders = _one_of([kind.folder_label for kind in _folder_formats()])
    files = _one_of([kind.file_label for kind in FORMATS if kind.suffixes])
    return f"a {folders} folder, a {files} file, or a folder of such files"


def _one_of(labels: Sequence[str]) -> str:
    return f"{', '.join(labels[:-1])} or {labels[-1]}"


def _by_numbers(path: Path) -> str:
    """An episode may go on in the next file, so part-2 must come before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def _joined(files: Sequence[Path], settings: ImportSettings) -> Recordings:
    """Join the files' episodes, reading one file at a time. The first file's order of named columns holds for all."""
    first = _read_file(files[0], settings)
    taken = replace(first.taken, unused=[])
    ends = [END_OF_FILE]

    def episodes() -> Iterator[Episode]:
        for path in files:
            file = first if path == files[0] else _read_file(path, settings)
            if _named_parts(file) != _named_parts(first) or file.action_names != first.action_names:
                raise InputError(f"{path} and {files[0]} have different keys, or keys of different shapes.")
            yield from _in_order(file, first.taken)
            if file.taken.episode_ends not in (NO_ENDS, *ends):
                ends.append(file.taken.episode_ends)
            taken.episode_ends = ", ".join(ends)
            taken.unused += [name for name in file.taken.unused if name not in taken.unused]

    return replace(first, episodes=episodes(), taken=taken, count=None)


def _named_parts(file: Recordings) -> list[Part]:
    if file.spaces is None:
        return []
    return [part for part in (*file.spaces.parts, *file.spaces.images) if part.keys]


def _in_order(file: Recordings, first: Taken) -> Iterable[Episode]:
    """Return a file's episodes with their columns in the order that the first file has."""
    episodes = file.episodes
    for field in ("observations", "labels", "executed", "noise"):
        own = file.taken.fields.get(field, [])
        wanted = first.fields.get(field, [])
        if not (file.taken.by_column and first.by_column and 1 < len(own) == len(wanted)):
            continue
        order = in_order_of(own, wanted)
        if field == "observations":
            episodes = [episode.with_columns(order) for episode in episodes]
        else:
            episodes = [replace(episode, **{field: getattr(episode, field)[:, order]}) for episode in episodes]
    return episodes

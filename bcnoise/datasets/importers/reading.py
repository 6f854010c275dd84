"""Choose the reader for a file or folder, and join the files of a folder."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bcnoise.config.settings import ImportSettings
from bcnoise.core.column_names import in_order_of
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Part
from bcnoise.datasets.importers.arrays import read_hdf5, read_npz
from bcnoise.datasets.importers.csv_format import read_csv
from bcnoise.datasets.importers.episode_ends import NO_ENDS
from bcnoise.datasets.importers.imitation_format import read_imitation
from bcnoise.datasets.importers.lerobot import read_lerobot
from bcnoise.datasets.importers.lerobot_metadata import INFO
from bcnoise.datasets.importers.minari_format import read_minari
from bcnoise.datasets.importers.parquet_format import read_parquet
from bcnoise.datasets.importers.recordings import Recordings, Taken
from bcnoise.datasets.importers.zarr_format import is_zarr, read_zarr
from bcnoise.datasets.manifest import MANIFEST

_TEXT = (".csv", ".tsv", ".txt")
_ARRAYS = {".npz": read_npz, ".h5": read_hdf5, ".hdf5": read_hdf5}
_PARQUET = (".parquet", ".pq")
_FORMATS = (
    "a LeRobot, Minari, imitation or zarr folder, a .csv, .npz, .hdf5, .parquet or zarr .zip file, "
    "or a folder of such files"
)
_MARKERS = (INFO, "data/metadata.json", "meta/episode_ends")  # of a dataset's folder, two levels below it


def read_recordings(source: Path, settings: ImportSettings) -> Recordings:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give {_FORMATS}.")
    if not source.is_dir():
        return _read_file(source, settings)
    if (source / MANIFEST).exists():
        raise InputError(f"{source} is a bcnoise dataset already: use it with --data.")
    if (source / INFO).exists():
        return _read_keys(read_lerobot, source, settings)
    if is_zarr(source):
        return _read_keys(read_zarr, source, settings)
    if (source / "state.json").exists():
        return _read_keys(read_imitation, source, settings)
    if (source / "data" / "metadata.json").exists():
        return _read_keys(read_minari, source / "data", settings)
    if (source / "metadata.json").exists() and any((source / name).exists() for name in ("main_data.hdf5", "0")):
        return _read_keys(read_minari, source, settings)
    return _read_folder(source, settings)


def _read_keys(read: Callable[[Path, ImportSettings], Recordings], path: Path, settings: ImportSettings) -> Recordings:
    """Unlike a table's, these formats' episodes and noise are found by the format's own rules."""
    for flag, given in (("--episode-column", settings.episode_column), ("--noise-columns", settings.noise_columns)):
        if given:
            raise InputError(f"{flag} is for CSV and Parquet files, and cannot be applied to {path}. Leave it out.")
    recordings = read(path, settings)
    if settings.reward_column and recordings.taken.fields.get("rewards") != [settings.reward_column]:
        raise InputError(
            f"--reward-column cannot be applied to {path}, whose format has its own place for rewards. Leave it out."
        )
    return recordings


def _read_folder(folder: Path, settings: ImportSettings) -> Recordings:
    files = _with_suffix(folder, sorted(folder.iterdir()), (".csv", ".tsv", *_ARRAYS))
    tables = _with_suffix(folder, sorted(folder.iterdir()), _PARQUET)
    if files:
        recordings = _joined(files, settings)
        recordings.taken.unused.extend(path.name for path in tables)
        return recordings
    inner = next((path for marker in _MARKERS for path in folder.glob(f"**/{marker}")), None)
    if inner is None and (tables := _with_suffix(folder, folder.rglob("*"), _PARQUET)):
        return read_parquet(folder, sorted(tables, key=_by_numbers), settings)
    example = f", such as {inner.parent.parent}" if inner else ""
    raise InputError(f"{folder} holds no recordings. Give {_FORMATS}{example}.")


def _with_suffix(folder: Path, paths: Iterable[Path], suffixes: Sequence[str]) -> list[Path]:
    """The files among them that are not hidden."""
    found = [path for path in paths if path.suffix.lower() in suffixes and not path.is_dir()]
    return [path for path in found if not any(name.startswith(".") for name in path.relative_to(folder).parts)]


def _by_numbers(path: Path) -> str:
    """An episode may go on in the next file, so part-2 must come before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def _joined(files: Sequence[Path], settings: ImportSettings) -> Recordings:
    """One file is read at a time. The first file's order of named columns holds for all."""
    first = _read_file(files[0], settings)
    taken = replace(first.taken, unused=[])
    ends = {"the end of each file": None}

    def episodes() -> Iterator[Episode]:
        for path in files:
            file = first if path == files[0] else _read_file(path, settings)
            if _named_parts(file) != _named_parts(first) or file.action_names != first.action_names:
                raise InputError(f"{path} and {files[0]} have different keys, or keys of different shapes.")
            yield from _in_order(file, first.taken)
            if file.taken.episode_ends != NO_ENDS:
                ends[file.taken.episode_ends] = None
            taken.episode_ends = ", ".join(ends)
            taken.unused += [name for name in file.taken.unused if name not in taken.unused]

    return replace(first, episodes=episodes(), taken=taken, count=None)


def _named_parts(file: Recordings) -> list[Part]:
    return [part for part in (*file.spaces.parts, *file.spaces.images) if part.keys] if file.spaces else []


def _in_order(file: Recordings, first: Taken) -> Iterable[Episode]:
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


def _read_file(path: Path, settings: ImportSettings) -> Recordings:
    suffix = path.suffix.lower()
    if suffix in _TEXT:
        return read_csv(path, settings)
    if suffix in _ARRAYS:
        return _read_keys(_ARRAYS[suffix], path, settings)
    if suffix in _PARQUET:
        return read_parquet(path, [path], settings)
    if suffix == ".zip":
        return _read_keys(read_zarr, path, settings)
    reason = "loading a pickle would run code from it" if suffix in (".pkl", ".pickle") else "its kind is unknown"
    raise InputError(f"Cannot import {path}: {reason}. Give {_FORMATS}.")

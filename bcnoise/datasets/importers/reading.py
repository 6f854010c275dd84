"""Choose the reader for a file or folder, and join the files of a folder."""

from dataclasses import replace
from pathlib import Path

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.datasets.column_names import in_order_of
from bcnoise.datasets.importers.arrays import read_hdf5, read_imitation, read_npz
from bcnoise.datasets.importers.csv_format import read_csv
from bcnoise.datasets.importers.episode_ends import NO_ENDS
from bcnoise.datasets.importers.minari_format import read_minari
from bcnoise.datasets.importers.recordings import Recordings, Taken
from bcnoise.datasets.store import MANIFEST

_TEXT = (".csv", ".tsv", ".txt")
_ARRAYS = {".npz": read_npz, ".h5": read_hdf5, ".hdf5": read_hdf5}
_FORMATS = "a Minari or imitation folder, a .csv, .npz or .hdf5 file, or a folder of such files"


def read_recordings(source: Path, settings: ImportSettings) -> Recordings:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give {_FORMATS}.")
    if not source.is_dir():
        return _read_file(source, settings)
    if (source / MANIFEST).exists():
        raise InputError(f"{source} is a bcnoise dataset already: use it with --data.")
    if (source / "state.json").exists():
        return read_imitation(source)
    if (source / "data" / "metadata.json").exists():
        return read_minari(source / "data")
    if (source / "metadata.json").exists() and any((source / name).exists() for name in ("main_data.hdf5", "0")):
        return read_minari(source)
    files = [
        path
        for path in sorted(source.iterdir())
        if path.suffix.lower() in (".csv", ".tsv", *_ARRAYS) and not path.name.startswith(".")
    ]
    if not files:
        inner = next(source.glob("**/data/metadata.json"), None)
        example = f", such as {inner.parent.parent}" if inner else ""
        raise InputError(f"{source} holds no recordings. Give {_FORMATS}{example}.")
    return _joined([_read_file(file, settings) for file in files])


def _joined(files: list[Recordings]) -> Recordings:
    """The first file's order of named columns holds for all."""
    first = files[0].taken
    episodes = [episode for file in files for episode in _in_order(file, first)]
    ends = dict.fromkeys(file.taken.episode_ends for file in files if file.taken.episode_ends != NO_ENDS)
    unused = dict.fromkeys(name for file in files for name in file.taken.unused)
    return Recordings(
        episodes, replace(first, episode_ends=", ".join(["the end of each file", *ends]), unused=list(unused))
    )


def _in_order(file: Recordings, first: Taken) -> list[Episode]:
    episodes = file.episodes
    for field in ("observations", "labels", "executed", "noise"):
        own, wanted = file.taken.fields.get(field, []), first.fields.get(field, [])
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
        return _ARRAYS[suffix](path, settings)
    reason = "loading a pickle would run code from it" if suffix in (".pkl", ".pickle") else "its kind is unknown"
    raise InputError(f"Cannot import {path}: {reason}. Give {_FORMATS}.")

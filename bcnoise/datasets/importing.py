"""Choose the reader for a file or folder."""

from pathlib import Path

from bcnoise.datasets.arrays import read_hdf5, read_imitation, read_npz
from bcnoise.datasets.csv_format import read_csv
from bcnoise.datasets.minari_format import read_minari
from bcnoise.datasets.recordings import Recordings
from bcnoise.datasets.store import MANIFEST
from bcnoise.errors import InputError
from bcnoise.settings import ImportSettings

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
    return Recordings([episode for file in files for episode in _read_file(file, settings).episodes])


def _read_file(path: Path, settings: ImportSettings) -> Recordings:
    suffix = path.suffix.lower()
    if suffix in _TEXT:
        return read_csv(path, settings)
    if suffix in _ARRAYS:
        return _ARRAYS[suffix](path)
    reason = "loading a pickle would run code from it" if suffix in (".pkl", ".pickle") else "its kind is unknown"
    raise InputError(f"Cannot import {path}: {reason}. Give {_FORMATS}.")

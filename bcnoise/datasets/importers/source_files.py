"""The importers open sheets, JSON and HDF5 files here, with the checks that a file from anyone needs."""

import csv
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, check_file_size, check_size
from bcnoise.datasets.importers.sizes import declared_bytes

_GIT_POINTER = b"version https://git-lfs"
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 100  # lines

Row = tuple[int, list[str]]  # line number and cells


def check_downloaded(path: Path) -> None:
    """Refuse the small pointer that Git leaves in place of a large file that it has not fetched."""
    with path.open("rb") as file:
        if file.read(len(_GIT_POINTER)) == _GIT_POINTER:
            raise InputError(f"{path} is only Git's pointer to the real file. Download that with `git lfs pull`.")


def load_json(path: Path) -> Any:
    """Parse another program's JSON file, unless it is past the limit."""
    check_file_size(path, MAX_JSON_BYTES)
    return json.loads(path.read_bytes())


@contextmanager
def reading_sheet(path: Path, encoding: str, limit: int) -> Iterator[TextIO]:
    """Open a sheet as text. A ValueError that is raised inside says what is wrong with it, and gets its name."""
    with reading(path, "CSV"), path.open(encoding=encoding, newline="") as file:
        check_file_size(path, limit)
        try:
            yield file
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or name "
                "its encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from error
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from error


def header_candidates(file: TextIO) -> Iterator[tuple[Iterator[Row], list[str]]]:
    """Yield each of a sheet's first rows under each separator, with the rows that follow it."""
    for separator in _SEPARATORS:
        rows = _rows(file, separator)
        for _, cells in itertools.islice(rows, _HEADER_WITHIN):
            yield rows, cells


def _rows(file: TextIO, separator: str) -> Iterator[Row]:
    file.seek(0)
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells))


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "recordings")
    with reading(path, "HDF5 arrays"):
        check_downloaded(path)
        with h5py.File(path, "r") as file:
            yield file


def check_hdf5(path: Path, file: Any) -> None:
    """Refuse an HDF5 file that declares an array past the limit, or points into other files on the reader's disk."""
    h5py = require("h5py", "recordings")
    largest = 0

    def visit(name: str, link: Any) -> str | None:
        nonlocal largest
        if isinstance(link, h5py.ExternalLink):
            return name
        if isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            largest = max(largest, declared_bytes(item))
            return name if item.external or item.is_virtual else None
        return None

    if outside := file.visititems_links(visit):
        raise InputError(f"{path}: {outside} refers to another file. Save the arrays in the file itself.")
    check_size(f"An array of {path}", largest, MAX_DATA_BYTES)


def arrays_in(group: Any) -> dict[str, Any]:
    """Return each array under an HDF5 group, by its path from there. None of them is read yet."""
    h5py = require("h5py", "recordings")
    names = list[str]()
    group.visit_links(names.append)
    return {name: item for name in names if isinstance(item := group.get(name), h5py.Dataset)}

"""Open an HDF5 file that may come from anyone, and list its arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, check_size
from bcnoise.datasets.importers.recordings import check_downloaded
from bcnoise.datasets.importers.sizes import declared_bytes


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "recordings")
    with reading(path, "HDF5 arrays"):
        check_downloaded(path)
        with h5py.File(path, "r") as file:
            yield file


def check_hdf5(path: Path, file: Any) -> None:
    """An HDF5 file can declare any size, and can point into other files on the reader's disk."""
    h5py = require("h5py", "recordings")
    sizes = [0]

    def visit(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.ExternalLink):
            return name
        if isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            sizes[0] = max(sizes[0], declared_bytes(item))
            return name if item.external or item.is_virtual else None
        return None

    if outside := file.visititems_links(visit):
        raise InputError(f"{path}: {outside} refers to another file. Save the arrays in the file itself.")
    check_size(f"An array of {path}", sizes[0], MAX_DATA_BYTES)


def arrays_in(group: Any) -> dict[str, Any]:
    """Each array under a group, by its path from there. None of them is read yet."""
    h5py = require("h5py", "recordings")
    names = list[str]()
    group.visit_links(names.append)
    return {name: item for name in names if isinstance(item := group.get(name), h5py.Dataset)}

"""A dataset is written out of sight, so that it appears whole or leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bcnoise.core.files import check_unused, new_folder, working_in
from bcnoise.core.stages import staged
from bcnoise.datasets.manifest import MANIFEST, Manifest
from bcnoise.datasets.store import Dataset


@contextmanager
def staged_dataset(out: Path | None, name: str, manifest: Manifest) -> Iterator[Dataset]:
    """Give a dataset to add episodes to. Afterwards it is finished, and in `out` or in a new folder under data/."""
    home = out or Path("data")
    made = [folder for folder in (home, *home.parents) if not folder.exists()]
    folder = new_folder(out, "data", name)
    try:
        with working_in(folder):
            check_unused(folder)  # another command may have finished there before the lock was taken
            with staged(folder, "dataset", last=MANIFEST) as stage:
                dataset = Dataset.create(stage, manifest)
                yield dataset
                dataset.finish()
            dataset.folder = folder
    except BaseException:
        for empty in made if out else [folder, *made]:
            with suppress(OSError):
                empty.rmdir()
        raise

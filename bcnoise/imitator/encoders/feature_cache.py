"""A frozen backbone's maps are computed once and kept on disk, where later runs find them by the frames' digests."""

import io
import math
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bcnoise.core.errors import RunError
from bcnoise.core.files import MIB, check_writable, write_file
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.images import Frames, Pixels, as_last, as_seen, pictures_in, separate_pictures
from bcnoise.core.progress import progress
from bcnoise.core.spaces import Array, Part
from bcnoise.imitator.encoders.backbone import Backbone

FOLDER = Path("data", "features")
_FRAMES_IN_A_FILE = 128


def check_folder_for_features() -> None:
    check_writable(FOLDER, "The encoder's features go there: run the command in another directory.")


@dataclass(frozen=True)
class FeatureCache:
    """A feature cache has a file for each piece of an episode that one camera saw."""

    backbone: Backbone

    def fill(self, films: Sequence[tuple[Frames, Part]], threads: int) -> None:
        """Compute whatever is missing."""
        pieces = {self._path(piece, part): (piece, part) for frames, part in films for piece in _pieces(frames)}
        missing = [piece for path, piece in pieces.items() if not path.exists()]
        self._check_room(missing)
        pool = ThreadPoolExecutor(threads)
        try:
            with progress("Computing features", sum(len(frames) for frames, _ in missing), "frames") as advance:
                for count in pool.map(lambda piece: len(self._computed(*piece)), missing):
                    advance(count)
        finally:
            pool.shutdown(cancel_futures=True)

    def _check_room(self, missing: Sequence[tuple[Frames, Part]]) -> None:
        pictures = sum(len(frames) * pictures_in(as_last(part.shape)[2]) for frames, part in missing)
        needed = 2 * pictures * math.prod(self.backbone.shape)
        FOLDER.mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(FOLDER).free):
            raise RunError(
                f"The encoder's features need {needed / MIB:,.0f} MiB in {FOLDER}, and {free / MIB:,.0f} MiB are "
                "free. Free some space, or use fewer episodes."
            )

    def at(self, frames: Frames, part: Part, steps: Array) -> Iterator[Array]:
        """Yield the maps of these rising steps in batches, of shape (steps, pictures, cells, cells, channels)."""
        for number, piece in enumerate(_pieces(frames)):
            wanted = steps[steps // _FRAMES_IN_A_FILE == number] % _FRAMES_IN_A_FILE
            if len(wanted):
                yield self._stored(piece, part)[wanted]

    def _path(self, frames: Frames, part: Part) -> Path:
        name = digest_of(frames.digests.tobytes(), repr((frames.frame_shape, part.shape)).encode())
        return FOLDER / self.backbone.fingerprint / f"{name}.npz"

    def _stored(self, frames: Frames, part: Part) -> Array:
        """A file that is gone, or that fails the zip format's own checksum, is made anew."""
        try:
            with np.load(self._path(frames, part), allow_pickle=False) as file:
                return np.asarray(file["maps"])
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return self._computed(frames, part)

    def _computed(self, frames: Frames, part: Part) -> Array:
        maps = np.stack([self._of(as_seen(frame, part.shape)) for frame in frames])
        content = io.BytesIO()
        np.savez(content, maps=maps)
        path = self._path(frames, part)
        path.parent.mkdir(parents=True, exist_ok=True)
        own = path.with_name(f".{uuid.uuid4().hex}")  # another run may be writing the same file
        write_file(own, content.getvalue())
        own.replace(path)
        return maps

    def _of(self, frame: Pixels) -> Array:
        return self.backbone(separate_pictures(frame[None], 1)[0]).astype(np.float16)


def _pieces(frames: Frames) -> Iterator[Frames]:
    return (frames.part(slice(start, start + _FRAMES_IN_A_FILE)) for start in range(0, len(frames), _FRAMES_IN_A_FILE))

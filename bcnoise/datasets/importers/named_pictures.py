"""A CSV file may name a picture in each row, by its path from the file's own folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, check_file_size
from bcnoise.core.images import Pixels
from bcnoise.core.spaces import Part, Spaces
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.pictures import decoded
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.source_files import Row

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp")


class NamedPictures:
    """Each path goes through the sheet's reader as a number, and so is cut into episodes with the rest of its row."""

    def __init__(self, sheet: Path, header: Sequence[str], observed: Sequence[int]) -> None:
        self._sheet = sheet
        self._header = header
        self._observed = list(observed)
        self._paths: dict[int, list[Path]] = {}  # by the column's position in the sheet

    def numbered(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Yield the rows with a number in place of each path. The first row with a path says which columns hold one."""
        for line, cells in rows:
            named = [at for at in self._observed if at < len(cells) and cells[at].strip().lower().endswith(_SUFFIXES)]
            if named or self._paths:
                self._paths = self._paths or {at: [] for at in named}
                self._number(line, cells, named)
            yield line, cells

    def _number(self, line: int, cells: list[str], named: Sequence[int]) -> None:
        for at, paths in self._paths.items():
            if at in named:
                paths.append(self._located(cells[at].strip(), f"line {line}, column {self._header[at]}"))
                cells[at] = str(len(paths))
            elif at < len(cells) and cells[at].strip() != self._header[at]:
                raise ValueError(f"line {line}, column {self._header[at]} names no picture, as the rows above do")

    def _located(self, text: str, where: str) -> Path:
        written = PureWindowsPath(text)  # which takes both kinds of slash, and drives
        if written.anchor or ".." in written.parts:
            raise ValueError(f"{where} names {text}. Give each picture by its path inside the file's own folder")
        path = self._sheet.parent.joinpath(*written.parts)
        if not path.is_file():
            raise ValueError(f"{where} names the picture {text}, and there is no file {path}")
        return path

    def added_to(self, recordings: Recordings, image_size: int | None) -> Recordings:
        """Replace the numbers in the episodes' observations by the pictures that they stand for."""
        if not self._paths:
            return recordings
        episodes = list(recordings.episodes)
        columns = {self._header[at]: at for at in self._paths}
        if any(len(paths) != sum(map(len, episodes)) for paths in self._paths.values()):
            raise InputError(f"{self._sheet} names pictures in only some rows of {', '.join(columns)}.")
        keys = [Key(name, _picture(self._paths[at][0]).shape, "uint8", image=True) for name, at in columns.items()]
        cameras = ChosenKeys(keys, [], image_size)
        kept = [place for place, at in enumerate(self._observed) if at not in self._paths]

        def with_pictures(episode: Episode) -> Episode:
            def frames(key: Key) -> Iterator[Pixels]:
                at = columns[key.name]
                numbers = episode.observations[:, self._observed.index(at)].astype(int)
                return (_picture(self._paths[at][number - 1]) for number in numbers)

            vectors = replace(
                episode, observations=np.ascontiguousarray(episode.observations[:, kept]), final_observation=None
            )
            return cameras.with_images(str(self._sheet), vectors, frames)

        labels = episodes[0].labels
        spaces = replace(
            Spaces.unbounded(0, labels.shape[1], labels.dtype),
            parts=(Part((), (len(kept),)),) if kept else (),
            images=cameras.spaces.images,
        )
        fields = recordings.taken.fields
        names = {"observations": [fields["observations"][place] for place in kept], "images": list(columns)}
        taken = replace(recordings.taken, fields=names | {role: x for role, x in fields.items() if role not in names})
        return replace(
            recordings, episodes=map(with_pictures, episodes), taken=taken, spaces=spaces, count=len(episodes)
        )


def _picture(path: Path) -> Pixels:
    with reading(path, "a picture"):
        check_file_size(path, MAX_MODEL_BYTES)
        return decoded(path.read_bytes())

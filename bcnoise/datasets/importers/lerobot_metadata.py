"""The folder `meta` of a LeRobot dataset lists its keys and its episodes, and says where their files are."""

import itertools
import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, PositiveFloat

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, Json, check_file_size, check_size
from bcnoise.core.images import as_last, is_image
from bcnoise.core.notices import warn
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.parquet_columns import open_parquet
from bcnoise.datasets.importers.source_files import load_json

INFO = "meta/info.json"
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(\d{0,2}d))?\}")
_BYTES_IN_A_DICT = 100  # for a number and its key
_NUMBER_TYPES = re.compile(r"bool|u?int(?:8|16|32|64)|float(?:16|32|64)")


class _Feature(BaseModel):
    dtype: str
    shape: tuple[int, ...] = ()
    names: Any = None
    info: Json | None = None
    video_info: Json | None = None

    @property
    def is_depth_map(self) -> bool:
        about = (self.video_info or {}) | (self.info or {})
        return bool(about.get("is_depth_map") or about.get("video.is_depth_map"))


class _Info(BaseModel):
    codebase_version: str
    fps: PositiveFloat
    features: dict[str, _Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = 1000
    total_episodes: int | None = None


@dataclass(frozen=True)
class Clip:
    """A clip is an episode's part of a video, in seconds. Without an end, the video is the episode's own."""

    path: Path
    start: float = 0
    end: float | None = None  # after its last frame, or with some writers at it
    next_start: float = math.inf  # of another episode in the same video


class Metadata:
    """This reads the description and the list of episodes, in any of the versions that are known."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(folder / INFO, "a LeRobot dataset's description"):
            record = load_json(folder / INFO)
            if (version := record.get("codebase_version")) not in _VERSIONS:
                raise InputError(
                    f"{folder} has LeRobot's format {version}, and bcnoise reads {', '.join(_VERSIONS)}. "
                    "Convert it with LeRobot."
                )
            self._info = _Info.model_validate(record)
        self.version = self._info.codebase_version
        self.fps = self._info.fps
        self._shares_files = self.version == "v3.0"  # before that, each episode had files of its own
        self.keys = [_key(name, feature) for name, feature in self._info.features.items()]
        records = self._listed_in_parquet() if self._shares_files else self._listed_in_json()
        with reading(folder / "meta", "a list of episodes"):
            self._episodes = {int(record["episode_index"]): record for record in records}
            self.lengths = {index: int(record["length"]) for index, record in sorted(self._episodes.items())}
        if not records:
            raise InputError(f"{folder / 'meta'} lists no episodes. Was the recording or the download interrupted?")
        if len(self._episodes) < len(records):
            raise InputError(f"{folder / 'meta'} lists an episode twice.")
        if self._info.total_episodes not in (None, len(records)):
            warn(f"{folder / INFO} counts {self._info.total_episodes:,} episodes, and {len(records):,} are listed.")

    def tasks(self) -> dict[int, str]:
        """Return the names of the tasks, by the numbers that the steps have."""
        path = self.folder / ("meta/tasks.parquet" if self._shares_files else "meta/tasks.jsonl")
        if not path.exists():
            return {}
        with reading(path, "a list of tasks"):
            check_file_size(path, MAX_JSON_BYTES)
            if self._shares_files:
                with open_parquet(path) as file:
                    records = file.read().to_pylist()
            else:
                records = _json_lines(path)
            # pandas saves the names as the table's index.
            return {int(one["task_index"]): str(one.get("task", one.get("__index_level_0__", ""))) for one in records}

    def is_video(self, key: Key) -> bool:
        return self._info.features[key.name].dtype == "video"

    def data_file(self, episode: int) -> Path:
        return self._path(self._info.data_path, self._numbers(episode, "data"))

    def all_data_files(self) -> list[Path]:
        """Return the files that several episodes share, whether or not the list of episodes names them."""
        return sorted(self.folder.glob("data/*/[!.]*.parquet")) if self._shares_files else []

    def clips(self, key: Key) -> dict[int, Clip]:
        """Return one camera's clips, by episode."""
        prefix = f"videos/{key.name}"
        clips = {}
        for episode, record in self._episodes.items():
            path = self._path(self._info.video_path or "", self._numbers(episode, prefix) | {"video_key": key.name})
            times = [record[f"{prefix}/{name}_timestamp"] for name in ("from", "to")] if self._shares_files else []
            clips[episode] = Clip(path, *map(float, times))
        in_order = sorted(clips, key=lambda episode: (clips[episode].path, clips[episode].start))
        for episode, following in itertools.pairwise(in_order):
            if clips[episode].path == clips[following].path:
                clips[episode] = replace(clips[episode], next_start=clips[following].start)
        return clips

    def _numbers(self, episode: int, prefix: str) -> Json:
        if self._shares_files:
            return {name: int(self._episodes[episode][f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        return {"episode_index": episode, "episode_chunk": episode // self._info.chunks_size}

    def _path(self, template: str, values: Json) -> Path:
        """Fill in a path that must stay in the dataset. Links are followed: Hugging Face's cache consists of them."""
        filled = _PLACEHOLDER.sub(lambda found: format(values[found[1]], found[2] or ""), template)
        anywhere = PureWindowsPath(filled)  # which takes both kinds of slash, and drives
        if anywhere.anchor or ".." in anywhere.parts:
            raise InputError(f"{self.folder / INFO} names the file {filled}, which is outside the dataset.")
        return self.folder / filled

    def _listed_in_json(self) -> list[Json]:
        path = self.folder / "meta/episodes.jsonl"
        with reading(path, "a list of episodes"):
            check_file_size(path, MAX_JSON_BYTES)
            return _json_lines(path)

    def _listed_in_parquet(self) -> list[Json]:
        """Only the columns of single numbers are read. The others hold tasks and statistics."""
        types = require("pyarrow", "recordings").types
        records = []
        size = 0
        for path in sorted(self.folder.glob("meta/episodes/*/[!.]*.parquet")):
            with open_parquet(path) as file:
                names = [one.name for one in file.schema_arrow if types.is_primitive(one.type)]
                size += _BYTES_IN_A_DICT * file.metadata.num_rows * len(names)
                check_size(f"The list of episodes in {path.parent.parent}", size, MAX_DATA_BYTES)
                records += file.read(names).to_pylist()
        return records


def _json_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _key(name: str, feature: _Feature) -> Key:
    if feature.dtype in ("video", "image"):
        # Some datasets describe their frames with the channels first. Decoded frames have them last.
        in_colour = is_image(feature.shape, "uint8") and as_last(feature.shape)[2] == 3
        if feature.is_depth_map or not in_colour:
            return Key(name, feature.shape, fault="is a depth map or has no three colours")
        return Key(name, as_last(feature.shape), "uint8", image=True)
    if not _NUMBER_TYPES.fullmatch(feature.dtype):
        return Key(name, feature.shape, fault="does not hold numbers")
    key = Key.of_array(name, (1, *feature.shape), feature.dtype)
    names = _flat_names(feature.names)
    return replace(key, value_names=tuple(names)) if len(names) == key.size else key


def _flat_names(names: Any) -> list[str]:
    """Flatten names that come as a list, nested lists, lists by group as in {"motors": [...]}, or positions by name."""
    if isinstance(names, dict):
        if all(isinstance(position, int) for position in names.values()):
            return sorted(names, key=lambda name: names[name])
        names = list(names.values())
    if isinstance(names, list):
        return [name for inner in names for name in _flat_names(inner)]
    return [names] if isinstance(names, str) else []

"""The observation statistics in SB3's `vecnormalize.pkl` are read without running anything that the file names."""

import base64
import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import reading
from bcnoise.core.files import MIB, check_file_size
from bcnoise.core.spaces import Array
from bcnoise.imitator.scaling import Scaling

_MAX_BYTES = 64 * MIB

Observations = Array | dict[str, Array]

# What such a file refers to, by top-level package. Even these are never imported: see _Inert.
_ADMITTED = {
    "stable_baselines3": {"VecNormalize", "RunningMeanStd"},
    "gym": {"Box", "Dict", "RandomNumberGenerator", "RandomNumberGenerator._generator_ctor"},
    "gymnasium": {"Box", "Dict"},
    "collections": {"OrderedDict"},
    "numpy": {
        *("dtype", "ndarray", "scalar", "_reconstruct", "_frombuffer"),
        *("__randomstate_ctor", "__generator_ctor", "__bit_generator_ctor"),
        *("PCG64", "MT19937", "SeedSequence", "__pyx_unpickle_SeedSequence"),
    },
}
_KINDS = {kind: kind for kind in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")}


class _Inert:
    """An inert object stands in for every admitted class and function, and keeps what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.entries: dict[Any, Any] = {}

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Keep an item. An OrderedDict is filled this way."""
        self.entries[key] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        if name not in _ADMITTED.get(module.partition(".")[0], ()):
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not data and was not run")
        return type(name, (_Inert,), {})


def _numbers(value: Any) -> Array:
    """Decode a pickled float, NumPy scalar or NumPy vector."""
    if isinstance(value, int | float):
        return np.array([value], float)
    match type(value).__name__:
        case "_frombuffer":
            content, dtype = value.arguments[:2]
        case "scalar":
            dtype, content = value.arguments
        case _:
            _, _, dtype, _, content = value.state
    kind = _KINDS[dtype.arguments[0]]
    byte_order = ">" if dtype.state[1] == ">" else "<"
    return np.frombuffer(content, byte_order + kind).astype(float)


def _entries(value: Any) -> dict[str, Any] | None:
    """Return the items of a pickled dict or OrderedDict, or None for anything else."""
    if type(value).__name__ == "OrderedDict":
        return dict(value.entries)
    return value if isinstance(value, dict) else None


def _observations(value: Any) -> Observations:
    entries = _entries(value)
    return _numbers(value) if entries is None else {key: _numbers(inner) for key, inner in entries.items()}


@dataclass(frozen=True)
class Statistics:
    """Statistics say how VecNormalize scaled and clipped an agent's observations."""

    scaling: Scaling | None = None  # of a Box
    limit: float | None = None  # clips the scaled observation
    last_raw: Observations | None = None  # the observations last seen before it was saved
    by_key: Mapping[str, Scaling] = field(default_factory=dict)  # of a Dict, whose other keys stay as they are

    @property
    def scalings(self) -> list[Scaling]:
        """Return every scaling. There is none if only rewards were normalised."""
        return [self.scaling] if self.scaling else list(self.by_key.values())

    def normalise(self, raw: Any) -> Any:
        """Return one observation or several as VecNormalize would pass them on."""
        if self.by_key:
            return {key: self._scaled(values, self.by_key.get(key)) for key, values in raw.items()}
        return self._scaled(raw, self.scaling)

    def _scaled(self, raw: Any, scaling: Scaling | None) -> Any:
        if scaling is None:
            return raw
        limit = self.limit or np.inf
        scaled = scaling.apply(raw.reshape(-1, len(scaling.scale)))
        return np.clip(scaled, -limit, limit).reshape(raw.shape)

    def mismatch(self, sizes: Mapping[str, int] | int) -> str | None:
        """Say why they are not those of an agent with this many observations, or with this many under each key."""
        if isinstance(sizes, int):
            if self.by_key:
                return "has statistics of a Dict, and the agent takes a Box"
            if self.scaling and len(self.scaling.scale) != sizes:
                return f"has {len(self.scaling.scale)} observations, and the agent takes {sizes}"
            return None
        if self.scaling:
            return "has statistics of a Box, and the agent takes a Dict"
        for key, scaling in self.by_key.items():
            if sizes.get(key) != len(scaling.scale):
                return f"has {len(scaling.scale)} observations under {key}, and the agent takes {sizes.get(key, 0)}"
        return None

    def side_by_side(self, sizes: Mapping[str, int]) -> tuple[Scaling, Array]:
        """Return the scaling of these keys as one row, and the limit of each of its columns."""
        scalings = [self.by_key.get(key) or Scaling.identity(size) for key, size in sizes.items()]
        limits = [(self.limit or np.inf) if key in self.by_key else np.inf for key in sizes]
        centre = np.concatenate([scaling.centre for scaling in scalings])
        scale = np.concatenate([scaling.scale for scaling in scalings])
        return Scaling(centre, scale), np.repeat(limits, list(sizes.values()))


def read_statistics(path: Path) -> Statistics:
    with reading(path, "VecNormalize statistics"), path.open("rb") as file:
        check_file_size(path, _MAX_BYTES)
        saved = _Unpickler(file).load().state
        if not saved["norm_obs"]:
            return Statistics()

        def scaling_of(moments: _Inert) -> Scaling:
            scale = np.sqrt(_numbers(moments.state["var"]) + _numbers(saved["epsilon"]))
            return Scaling(_numbers(moments.state["mean"]), scale)

        clip = float(_numbers(saved["clip_obs"])[0])
        limit = clip if np.isfinite(clip) else None
        last = None if saved.get("old_obs") is None else _observations(saved["old_obs"])
        by_key = _entries(saved["obs_rms"])
        if by_key is None:
            return Statistics(scaling_of(saved["obs_rms"]), limit, last)
        return Statistics(None, limit, last, {key: scaling_of(moments) for key, moments in by_key.items()})


def saved_observations(entry: Any) -> Observations | None:
    """Return the numbers of a pickled array or a dict of them in an agent's `data`, or None for anything else."""
    try:
        return _observations(_Unpickler(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load())
    except Exception:  # they serve only as evidence, and an unpickler can raise nearly anything
        return None

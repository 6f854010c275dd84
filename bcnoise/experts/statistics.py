"""The observation statistics in SB3's `vecnormalize.pkl` are read without running anything that the file names."""

import base64
import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MIB, check_file_size
from bcnoise.core.spaces import Array
from bcnoise.imitator.scaling import Scaling

_MAX_BYTES = 64 * MIB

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


class _Inert:
    """An inert object stands in for every admitted class and function, and keeps what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Ignore an item. An OrderedDict of spaces is filled this way, and its items are not needed."""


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
    kind = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    byte_order = ">" if dtype.state[1] == ">" else "<"
    return np.frombuffer(content, byte_order + kind).astype(float)


@dataclass(frozen=True)
class Statistics:
    """Statistics say how VecNormalize scaled and clipped an agent's observations."""

    scaling: Scaling | None = None  # None if only rewards were normalised
    limit: float | None = None  # clips the scaled observation
    last_raw: Array | None = None  # the observations last seen before it was saved

    def normalise(self, raw: Any) -> Any:
        """Return one observation or several as VecNormalize would pass them on."""
        if self.scaling is None:
            return raw
        limit = self.limit or np.inf
        scaled = self.scaling.apply(raw.reshape(-1, len(self.scaling.scale)))
        return np.clip(scaled, -limit, limit).reshape(raw.shape)


def read_statistics(path: Path) -> Statistics:
    with reading(path, "VecNormalize statistics"), path.open("rb") as file:
        check_file_size(path, _MAX_BYTES)
        saved = _Unpickler(file).load().state
        if not saved["norm_obs"]:
            return Statistics()
        if isinstance(saved["obs_rms"], dict):
            raise InputError(f"{path} has statistics of Dict observations, which are not supported.")
        moments = saved["obs_rms"].state
        scale = np.sqrt(_numbers(moments["var"]) + _numbers(saved["epsilon"]))
        limit = float(_numbers(saved["clip_obs"])[0])
        last = saved.get("old_obs")
        return Statistics(
            Scaling(_numbers(moments["mean"]), scale),
            limit if np.isfinite(limit) else None,
            None if last is None else _numbers(last),
        )


def saved_observations(entry: Any) -> Array | None:
    """Return the numbers of a pickled array in an agent's `data`, or None if the entry is anything else."""
    try:
        return _numbers(_Unpickler(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load())
    except Exception:  # they serve only as evidence, and an unpickler can raise nearly anything
        return None

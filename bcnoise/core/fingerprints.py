"""A Python object that has no file, such as a lambda or a notebook's class, is known by a digest of what it is made of.

A digest of its pickle would not do. That misses the weights of a TorchScript module and the code in the user's own
modules, and it differs from one process to the next. Stored runs hold these digests, so their form must stay.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

_DEPTH = 8


def digest_of(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]


def fingerprint_of(value: Any) -> str:
    """Return a digest of an object's code, and of the numbers, texts and arrays that it refers to."""
    return digest_of(*_pieces(value, _DEPTH, {}))


def _pieces(value: Any, depth: int, seen: dict[int, Any]) -> Iterator[bytes]:
    import numpy as np  # which --help does without

    torch = sys.modules.get("torch")
    if value is None or isinstance(value, int | float | complex | str | bytes | Path):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        yield value.tobytes()
    elif torch and isinstance(value, torch.Tensor):
        yield value.detach().cpu().double().numpy().tobytes()
    else:
        named = inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value)
        yield str(getattr(value, "__name__", "") if named else type(value).__name__).encode()
        if depth and id(value) not in seen:
            seen[id(value)] = value  # held, so that its id is not used again
            for part in _parts(value):
                yield from _pieces(part, depth - 1, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, *value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *_referred_to(value)]
    if inspect.isclass(value):
        members = {} if _in_a_library(value) else vars(value)
        return [member for name, member in members.items() if inspect.isfunction(member) or name[:2] != "__"]
    if callable(getattr(type(value), "state_dict", None)):
        return [type(value), *value.state_dict().values()]
    # Modules, loggers, locks and open files are not what a policy is made of.
    of_python = str(type(value).__module__).partition(".")[0] in sys.stdlib_module_names
    if of_python and not isinstance(value, SimpleNamespace):
        return []
    return [type(value), *_by_name(getattr(value, "__dict__", {}))]


def _in_a_library(value: Any) -> bool:
    name = str(value.__module__)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in sys.stdlib_module_names or "-packages" in file


def _referred_to(function: Any) -> list[Any]:
    """Return a function's free variables, and those of its globals that belong to the user's own program."""
    names = set() if _in_a_library(function) else _names_in(function.__code__)
    found = {name: value for name, value in function.__globals__.items() if name in names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    found.pop("__class__", None)
    return _by_name(found)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _by_name(values: dict[str, Any]) -> list[Any]:
    return [values[name] for name in sorted(values)]

"""A fingerprint of a Python object that has no file: a lambda, a closure, a notebook's class or its instance."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

_DEPTH = 8
_CHANGING_A_CONTAINER = {"append", "extend", "add", "update", "pop", "clear", "setdefault"}


def fingerprint_of(value: Any) -> str:
    """Covers its code and the numbers, texts and arrays that it refers to, but not what it changes as it runs."""
    digest = hashlib.sha256()
    for piece in _pieces(value, _DEPTH, {}):
        digest.update(piece)
    return digest.hexdigest()[:16]


def _pieces(value: Any, depth: int, seen: dict[int, Any]) -> Iterator[bytes]:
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
    return [] if of_python and not isinstance(value, SimpleNamespace) else [type(value), *settled_attributes(value)]


def _in_a_library(value: Any) -> bool:
    name = str(value.__module__)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in sys.stdlib_module_names or "-packages" in file


def _referred_to(function: Any) -> list[Any]:
    """Its free variables, and the globals that belong to the user's program and not to a library's."""
    names = {step.argval for step in _steps(function) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    found = {name: value for name, value in function.__globals__.items() if name in names}
    if _in_a_library(function):
        found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__" and "empty" not in repr(cell):
            found[name] = cell.cell_contents
    return _unchanged_by([function], found)


def settled_attributes(instance: Any) -> list[Any]:
    members = [item for kind in type(instance).__mro__ for item in vars(kind).items()]
    methods = [member for name, member in members if inspect.isfunction(member) and "init" not in name]
    return _unchanged_by(methods, getattr(instance, "__dict__", {}))


def _unchanged_by(functions: list[Any], values: dict[str, Any]) -> list[Any]:
    """Without what the functions assign to or add to, such as a count or a log."""
    steps = [step for function in functions for step in _steps(function)]
    changed = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
    for loaded, following, third in zip(steps, steps[1:], steps[2:], strict=False):
        # As in `log.append(x)`, `counts[key] = x` and `counts[key] += x`.
        changes = str(following.argval) in _CHANGING_A_CONTAINER or third.opname in ("STORE_SUBSCR", "COPY")
        named = loaded.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
        if changes and named and isinstance(values.get(loaded.argval), list | dict | np.ndarray):
            changed.add(loaded.argval)
    return [value for name, value in sorted(values.items()) if name not in changed]


def _steps(function: Any) -> list[dis.Instruction]:
    return [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)

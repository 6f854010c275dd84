"""The user's own code is imported by name, or given to the Python API as an object.

Settings hold only text. An object stands in them as a label such as `<lambda 3fa9c1d2e07b5a41>`, which finds it
while its command runs, and in a stored run marks a part that cannot be rebuilt.
"""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from bcnoise.core.errors import InputError, describe
from bcnoise.core.fingerprints import fingerprint_of


@dataclass
class _Held:
    by_label: dict[str, Any] = field(default_factory=dict)
    examined: list[tuple[Any, str]] = field(default_factory=list)  # with the fingerprint that each came with


_given: ContextVar[_Held | None] = ContextVar("objects", default=None)
_first_fingerprints: dict[str, str] = {}  # by the fingerprint that an object had when a command ended


def import_user_module(name: str) -> ModuleType:
    """Import a module that may sit in the current directory."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"Cannot import {name} ({describe(error)}). Name a module, without .py, that is installed or "
            "in the current directory."
        ) from error


def import_named(spec: str, role: str) -> Any:
    """Import and return the object that `module:name` names."""
    module, _, name = spec.partition(":")
    try:
        return reduce(getattr, name.split("."), import_user_module(module))
    except AttributeError as error:
        raise InputError(f"The {role} {spec} does not exist: {error}.") from error


def object_named(spec: str, role: str) -> Any:
    """Give what a label or a `module:name` stands for."""
    return labelled_object(spec, role) if is_label(spec) else import_named(spec, role)


def importable_name(value: Any) -> str | None:
    """Return `module:name`, if another process would find this very function or class under it."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module == "__main__":
        return None
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is value and getattr(sys.modules[module], "__file__", None) else None


def is_label(spec: object) -> bool:
    return isinstance(spec, str) and bool(re.fullmatch(r"<\w+ \w+>", spec))


def short_name(spec: str) -> str:
    """Return the bare name in a label or a `module:name`."""
    return spec[1:].partition(" ")[0] if is_label(spec) else spec.rpartition(":")[2].rpartition(".")[2]


@contextmanager
def holding_objects() -> Iterator[None]:
    """Hold the objects of one command. What an object changes in itself meanwhile does not make it another one."""
    held = _Held()
    token = _given.set(held)
    try:
        yield
    finally:
        _given.reset(token)
        for value, fingerprint in held.examined:
            _first_fingerprints[fingerprint_of(value)] = fingerprint


def label_for(value: Any, fingerprint: str | None = None) -> str:
    """Hold an object and return its label. Different objects get different labels, even with one fingerprint.

    Call it inside `holding_objects`.
    """
    held = _given.get()
    assert held is not None
    if fingerprint is None:
        fingerprint = fingerprint_of(value)
        fingerprint = _first_fingerprints.get(fingerprint, fingerprint)
        held.examined.append((value, fingerprint))
    name = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__)) or "object"
    label = f"<{name} {fingerprint}>"
    while held.by_label.setdefault(label, value) is not value:
        label = f"{label[:-1]}_>"
    return label


def name_of_code(value: Any) -> Any:
    """Give a function's or class's own name if it has one, since a stored run can then rebuild it, or else a label."""
    if not callable(value):
        return value
    return importable_name(value) or label_for(value)


def also_label(label: str, other: str) -> None:
    """Let the object with this label be found under the `other` one too."""
    held = _given.get()
    assert held is not None
    held.by_label[other] = held.by_label[label]


def labelled_object(label: str, keyword: str) -> Any:
    """Return the object that a label stands for. `keyword` is the API's name for it, such as "env"."""
    held = (_given.get() or _Held()).by_label
    if label not in held:
        how = "" if keyword == "policy" else f", as {keyword}=..."
        raise InputError(
            f"The {keyword} {label} was a Python object, which a stored run cannot rebuild. Give it again in "
            f"Python{how}, or put it in a module and name that."
        )
    return held[label]

"""A model or a head of the user's own is imported only when the user names it, and is blamed for its errors."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bcnoise.config.trust import names_path
from bcnoise.config.validation import chosen_from
from bcnoise.core.errors import InputError, RunError, UnconfirmedCodeError, describe
from bcnoise.core.objects import is_label, labelled_object, object_named, short_name
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Head


@dataclass(frozen=True)
class Confirmed:
    """The confirmed classes and arguments are those that the user has named, which a policy file may therefore use."""

    models: Sequence[str] = ()
    heads: Sequence[str] = ()
    model_kwargs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def by(cls, settings: object) -> Self:
        """Take the confirmed names from the settings of any command."""

        def listed(name: str) -> Sequence[str]:
            named = getattr(settings, name, None) or ()
            return [named] if isinstance(named, str) else named

        return cls(listed("model"), listed("head"), getattr(settings, "model_kwargs", {}))

    def allow(self, path: Path, header: Mapping[str, Any]) -> dict[str, Any]:
        """Return the header of a policy file with the user's own names in it, or refuse it for naming others."""
        allowed = dict(header)
        missing = []
        for role, named in (("model", self.models), ("head", self.heads)):
            stored = header.get(role)
            if stored is None or (role == "head" and stored in HEADS):
                continue
            # A class may have moved to another module, so one of the same name will do.
            namesakes = [name for name in named if short_name(name) == short_name(str(stored))]
            if namesakes:
                allowed[role] = stored if stored in namesakes else namesakes[0]
            elif is_label(stored):
                labelled_object(stored, role)  # says that it cannot be rebuilt
            else:
                missing += [f"--{role}", *named, str(stored)]
        arguments = header.get("model_kwargs", {})
        paths = {key: value for key, value in arguments.items() if names_path(key, value)}
        if paths.keys() - self.model_kwargs.keys():
            missing += ["--model-kwargs", json.dumps(paths | dict(self.model_kwargs))]
        if missing:
            raise UnconfirmedCodeError(path, missing)
        if paths:  # what a path leads to may have moved
            allowed["model_kwargs"] = arguments | {key: self.model_kwargs[key] for key in paths}
        return allowed


def head_named(name: str) -> Head:
    """Return a built-in head, or make the user's from `module:Class`."""
    if not (is_label(name) or ":" in name):
        return chosen_from(HEADS, "head", name, "or module:Class")
    kind = object_named(name, "head")
    if not (inspect.isclass(kind) and issubclass(kind, Head)):
        raise InputError(f"The head {name} should be a subclass of bcnoise.Head.")
    with blaming(f"The head {name}", "as it was made"):
        head = kind()
    head.name = name
    return head


def blaming_head(head: Head, when: str) -> AbstractContextManager[None]:
    """Name the head in an error that arises inside, unless it is built in."""
    return nullcontext() if head.name in HEADS else blaming(f"The head {head.name}", when)


@contextmanager
def blaming(culprit: str, when: str) -> Iterator[None]:
    """Report an error in the user's code as bad input that names it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError | RunError | OSError) or "memory" in describe(error).lower():
            raise
        raise InputError(f"{culprit} failed {when} ({describe(error)}).") from error

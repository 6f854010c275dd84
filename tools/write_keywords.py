"""Write bcnoise/config/keywords.py from the settings, so that type checkers know the Python API's keywords.

Run `make keywords` after adding an option. A test fails while that file is out of date.
"""

import types
import typing
from pathlib import Path
from typing import Any

from bcnoise.config import settings
from bcnoise.config.validation import POSITIONAL

FILE = Path(settings.__file__).with_name("keywords.py")
_COMMANDS = ("Train", "Eval", "Collect", "Sweep", "Study", "Export", "Trials")
_HEADER = '''"""Type checkers find the Python API's keywords here. `make keywords` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypedDict


class _Agent(Protocol):
    def predict(self, observation: Any, /) -> Any: ...


class _Scripted(Protocol):
    def get_action(self, observation: Any, /) -> Any: ...


class _Instance(Protocol):
    def step(self, action: Any, /) -> Any: ...


Location = str | PathLike[str]
Code = str | Callable[..., Any]
Env = Code | _Instance
AnyPolicy = Location | Callable[..., Any] | _Agent | _Scripted
Column = str | int


class Settings(TypedDict, total=False):
    config: Location | None
'''
# These take Python objects, or other forms than their settings end up with. In a list, it is the type of an item.
_WIDER = {
    "env": "Env",
    "expert": "AnyPolicy",
    "model": "Code",
    "head": "Code",
    "data": "Location | Sequence[Any]",
    "init": "Location | Mapping[str, Any]",
    "statistics": "Location",
    "observe": "Column",
    "relative_to": "Column",
    "guard": "float | str",
    "gradient_clip": "float | str",
}
_ALSO = {"vary": " | Mapping[str, Sequence[Any]]"}
_ONLY_IN_PYTHON = {"TrainSettings": ["callbacks: Sequence[Any] | None"]}


def _type_of(name: str, annotation: Any) -> str:
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return _type_of(name, arguments[0])
    if origin is tuple and name != "data":
        item = _type_of(name, arguments[0])
        return f"{item} | Sequence[{item}]" if arguments[1] is ... else f"Sequence[{item}]"
    if origin is dict:
        return "Mapping[str, Any] | str"
    if name in _WIDER:
        return _WIDER[name]
    return "str" if origin is typing.Literal else "Location" if annotation is Path else str(annotation.__name__)


def _class_for(model: type[settings.Settings]) -> str:
    """None leaves any keyword open."""
    own = [name for name in vars(model).get("__annotations__", ()) if name in model.model_fields.keys() - POSITIONAL]
    lines = [
        f"{name}: {_type_of(name, model.model_fields[name].annotation)}{_ALSO.get(name, '')} | None" for name in own
    ]
    lines += _ONLY_IN_PYTHON.get(model.__name__, [])
    bases = ", ".join(base.__name__ for base in model.__bases__)
    return f"\n\nclass {model.__name__}({bases}, total=False):\n" + "".join(f"    {line}\n" for line in lines)


def keywords_source() -> str:
    commands = [getattr(settings, f"{command}Settings") for command in _COMMANDS]
    needed = [
        model
        for model in vars(settings).values()
        if isinstance(model, type) and issubclass(model, settings.Settings) and model is not settings.Settings
        if any(issubclass(command, model) for command in commands)
    ]
    return _HEADER + "".join(map(_class_for, needed))


if __name__ == "__main__":
    FILE.write_text(keywords_source(), encoding="utf-8")

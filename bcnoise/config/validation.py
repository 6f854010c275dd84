"""Values are turned into checked settings, or refused with a message that names the flag."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from bcnoise.config.settings import Settings
from bcnoise.core.errors import InputError

S = TypeVar("S", bound=Settings)
T = TypeVar("T")

POSITIONAL = ("runs", "run", "source", "dataset", "datasets", "files", "folder")


def flag(name: str) -> str:
    """Return a setting's name as the command line spells it."""
    return name if name in POSITIONAL else "--" + name.replace("_", "-")


def validate(model: type[S], values: Mapping[str, Any]) -> S:
    """Return checked settings, or refuse the first wrong value by its flag."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError(reason[0].upper() + reason[1:] + ".") from None
        name = flag(str(problem["loc"][0]))
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            raise InputError(f"{name} is required. See --help.") from None
        raise InputError(f"{name} cannot be {str(problem['input'])[:80]}: {reason}.") from None


def chosen_from(table: Mapping[str, T], setting: str, name: str, *others: str) -> T:
    """Give the entry that a setting names, for the settings whose choices are a table in another part."""
    if name not in table:
        choices = ", ".join([*map(repr, table), *others])
        raise InputError(f"{flag(setting)} cannot be {name[:80]}: it should be one of {choices}.")
    return table[name]

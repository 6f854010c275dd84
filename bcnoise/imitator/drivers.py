"""A robot's driver gives one dict, with a number for each joint and a frame for each camera, under their own names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bcnoise.core.column_names import key_of_each_value
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import STATE, Array, Part, Spaces

_POSITION = ".pos"  # which LeRobot's drivers add to a joint's name
_MOST_NAMED = 30


def by_keys(given: Mapping[str, Any], spaces: Spaces, names: Sequence[str]) -> Any:
    """Return the observation under the policy's own keys. `names` are those of the columns that it reads."""
    found = dict(given)
    for part in spaces.images:
        camera = part.name.rpartition(".")[2]
        if part.name not in given and camera in given:
            found[part.name] = given[camera]
    if spaces.whole and not spaces.keyed and all(_has_an_array(given, part) for part in spaces.whole):
        return found
    start = 0
    for part in spaces.parts:
        if not _has_an_array(given, part):
            found[part.name or STATE] = _gathered(_by_name(given, part, spaces), names[start : start + part.size], part)
        start += part.size
    return found if spaces.keyed or spaces.images else found[STATE]


def _by_name(given: Mapping[str, Any], part: Part, spaces: Spaces) -> Mapping[str, Any]:
    """A key may itself hold a dict by joint name. Only the key that a column was recorded under counts."""
    keys = key_of_each_value(spaces.recorded)
    own = [part.name] if part.keys or not spaces.whole else [keys[at] for at in spaces.columns]
    dicts = [given[key] for key in dict.fromkeys(key or STATE for key in own) if isinstance(given.get(key), Mapping)]
    return {name: value for one in dicts for name, value in one.items()} or given


def _has_an_array(given: Mapping[str, Any], part: Part) -> bool:
    entry = given.get(part.name or STATE)
    if entry is None and part.keys:
        entry = given
        for key in part.keys:
            entry = entry.get(key) if isinstance(entry, Mapping) else None
    return entry is not None and not isinstance(entry, Mapping)


def _gathered(given: Mapping[str, Any], names: Sequence[str], part: Part) -> Array:
    values = {}
    for name in names:
        spellings = (name, name + _POSITION, name.removesuffix(_POSITION))
        if found := [spelling for spelling in spellings if spelling in given]:
            values[name] = given[found[0]]
    if missing := [name for name in names if name not in values]:
        raise InputError(
            f"The observation lacks {_listed(missing)}. It has {_listed(list(given)) or 'nothing'}. Give the policy "
            f"a number under each of its names, or all of them in order under the key {part.name or STATE}."
        )
    try:
        columns = np.stack([np.asarray(values[name], float) for name in names], axis=-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"The observation should have one number under each of {_listed(names)} ({error}).") from None
    return columns.reshape(*columns.shape[:-1], *part.shape)


def _listed(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:_MOST_NAMED])) + (", ..." if len(names) > _MOST_NAMED else "")

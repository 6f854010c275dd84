"""Columns are chosen by name, and put in the order in which an environment or a policy expects them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Part, Spaces

_PREFIX = re.compile(r"^(?:obs|observation|state)s?(?![a-z])_?")


def matching(names: Sequence[str], pattern: str) -> list[int]:
    """Return the positions of a name, or of a pattern's matches. Letter case is ignored.

    Matches keep the file's order, unless they differ only by a number: then j2 comes before j10 in any file.
    """
    names = [name.strip().lower() for name in names]
    pattern = pattern.strip().lower()
    if pattern in names:
        return [names.index(pattern)]
    matches = [at for at, name in enumerate(names) if fnmatchcase(name, pattern)]
    without_numbers = {re.sub(r"\d+", "0", names[at]) for at in matches}
    if len(without_numbers) > 1:
        return matches
    return sorted(matches, key=lambda at: [int(digits) for digits in re.findall(r"\d+", names[at])])


def order_for(columns: Sequence[str], spaces: Spaces, wanted: Sequence[str] | None = None) -> list[int]:
    """Return positions in `columns`, in the order of a Dict's keys, or else of the names in `wanted`."""
    if spaces.keyed:
        return _by_keys(columns, spaces)
    return in_order_of(columns, wanted or columns)


def in_order_of(columns: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the position of each wanted name. If the names differ, the columns stay in order or are refused."""
    ours = [_plain(name) for name in columns]
    theirs = [_plain(name) for name in wanted]
    if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
        return [ours.index(name) for name in theirs]
    if ours != theirs and len(ours) == len(theirs) and not (_only_numbered(columns) or _only_numbered(wanted)):
        for column, own, other in zip(columns, ours, theirs, strict=True):
            if own != other and own in theirs:
                raise InputError(
                    f"The columns {', '.join(columns)} cannot be taken for {', '.join(wanted)}: {column} is in another "
                    "place, and the names do not all match. Give the columns the same names."
                )
        warn(f"The columns {', '.join(columns)} are taken for {', '.join(wanted)}, in that order.")
    return list(range(len(columns)))


def key_of_each_value(spaces: Spaces) -> list[str]:
    """Name the key that each number of a flat observation belongs to."""
    return [part.name for part in spaces.parts for _ in range(part.size)]


def name_of_each_value(parts: Sequence[Part]) -> list[str]:
    """Name each number by its key and its position there, as in `joints[2]`."""
    return [f"{part.name}[{at}]" for part in parts for at in range(part.size)]


def names_of_observations(spaces: Spaces, recorded: Sequence[str] | None) -> list[str]:
    """Name each number of a flat observation as its recording does, or else by its key or its position."""
    if recorded and len(recorded) == spaces.observation_size:
        return list(recorded)
    if spaces.keyed:
        return name_of_each_value(spaces.parts)
    return [f"observation {at}" for at in range(spaces.observation_size)]


def _by_keys(columns: Sequence[str], spaces: Spaces) -> list[int]:
    slots = key_of_each_value(spaces)
    keys = list(dict.fromkeys(slots))
    owners = [_key_of(column, keys) for column in columns]
    order = [at for key in keys for at, owner in enumerate(owners) if owner == key]
    if [owners[at] for at in order] == slots:
        return order
    if len(keys) > 1 and not _only_numbered(columns):
        pairs = ", ".join(f"{column} as {key}" for column, key in zip(columns, slots, strict=True))
        for key in keys:
            named = [at for at, owner in enumerate(owners) if owner == key]
            if len(named) == slots.count(key) and any(slots[at] != key for at in named):
                raise InputError(
                    f"Only some columns are named as the environment's keys, and taking them in order would misplace "
                    f"{key}: {pairs}. Rename them, or import them in the keys' order with --observation-columns."
                )
        warn(
            f"The columns are not named as the environment's keys, so they are taken in order: {pairs}. "
            "If that is wrong, rename them, or import them in the keys' order with --observation-columns."
        )
    return list(range(len(columns)))


def _key_of(column: str, keys: Sequence[str]) -> str | None:
    """Find the longest key that the name consists of, or starts with, as in `joints_2` and `obs.goal[0]`."""
    for name in (_plain(column), _PREFIX.sub("", _plain(column))):
        if fitting := [key for key in keys if re.match(re.escape(_plain(key)) + r"(_|\d*$)", name)]:
            return max(fitting, key=len)
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _only_numbered(columns: Sequence[str]) -> bool:
    return all(re.fullmatch(r"\d*", _PREFIX.sub("", _plain(column))) for column in columns)

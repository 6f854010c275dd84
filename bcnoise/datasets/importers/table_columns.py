"""The header of a CSV or Parquet file says which of its columns hold what."""

import itertools
import re
from collections.abc import Sequence

from bcnoise.config.settings import ImportSettings
from bcnoise.core.column_names import matching

_VECTOR = r"(?:{})s?[ _.\[-]*(\d*)\]?"
_PATTERNS = {
    "observations": _VECTOR.format("obs|observation|state"),
    "labels": _VECTOR.format("action|act|label"),
    "executed": _VECTOR.format("executed|executed[ _]action"),
    "noise": _VECTOR.format("noise"),
    "final_observation": _VECTOR.format("next[ _]?(?:obs|observation|state)"),
    "rewards": r"rewards?()",
    "success": r"(?:is[ _])?success()",
    "cost": r"costs?()",
    "episode": r"episode(?:[ _]?(?:id|index|number))?()",
    "step": r"(?:time[ _]?)?step()",
    "terminals": r"(?:terminated|terminals?|terminations?|is_terminal)()",
    "dones": r"dones?()",
    "lasts": r"(?:episode_terminals?|is_last)()",
    "starts": r"(?:episode_starts?|is_first)()",
    "timeouts": r"(?:truncated|timeouts?|truncations?)()",
}
TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
FLAGS = ("terminals", "dones", "timeouts", "lasts", "starts")
_SINGLE = ("rewards", "success", "cost", "episode", "step", *FLAGS)

Columns = dict[str, list[int]]


def find_columns(header: Sequence[str], settings: ImportSettings) -> Columns:
    """Return the columns' positions by role. Numbered ones go by their numbers, and named ones in the flag's order."""
    names = [name.strip().lower() for name in header]
    named = {
        role: [at for pattern in patterns for at in matching(names, pattern)]
        for role, patterns in requested_columns(settings).items()
    }
    taken = {at for positions in named.values() for at in positions}
    usual = {
        role: [at for _, at in sorted(_numbered(names, pattern)) if at not in taken]
        for role, pattern in _PATTERNS.items()
    }
    usual |= {role: usual[role][:1] for role in ("success", "cost")}  # one is enough
    return {role: positions for role, positions in (usual | named).items() if positions}


def check_columns(header: Sequence[str], columns: Columns, settings: ImportSettings) -> None:
    """Raise ValueError where the header could be read in more than one way."""
    names = [name.strip().lower() for name in header]
    requested = requested_columns(settings)
    for pattern in itertools.chain(*requested.values()):
        if not matching(names, pattern):
            raise ValueError(f"no column matches {pattern!r}; the columns are {', '.join(header)}")
    used = [names[at] for positions in columns.values() for at in positions]
    if repeated := [name for name in used if used.count(name) > 1 or names.count(name) > 1]:
        raise ValueError(f"the column {repeated[0]} appears, or is asked for, more than once")
    for role, positions in columns.items():
        listed = ", ".join(header[at].strip() for at in positions)
        if role in _SINGLE and len(positions) > 1:
            raise ValueError(f"the columns {listed} have the same meaning; keep one")
        if role not in requested and role != "final_observation":
            numbers = sorted(number for number, at in _numbered(names, _PATTERNS[role]) if at in positions)
            if numbers[0] > 1 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
                raise ValueError(
                    f"the columns {listed} are not numbered one after another; if that is meant, name them "
                    "with --observation-columns or --action-columns"
                )


def requested_columns(settings: ImportSettings) -> dict[str, Sequence[str]]:
    """Return the names or patterns that the user's flags give, by role."""
    flags = {
        "observations": settings.observation_columns,
        "labels": settings.action_columns,
        "noise": settings.noise_columns,
        "rewards": [settings.reward_column] if settings.reward_column else [],
        "episode": [settings.episode_column] if settings.episode_column else [],
    }
    return {role: patterns for role, patterns in flags.items() if patterns}


def _numbered(names: Sequence[str], pattern: str) -> list[tuple[int, int]]:
    """Return the number in the name, and the position, of each column that fits the pattern."""
    return [(int(found[1] or 0), at) for at, name in enumerate(names) if (found := re.fullmatch(pattern, name))]

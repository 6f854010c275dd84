"""What a result says, apart from where it is shown: the terminal and the page draw the same blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from bcnoise.core.numbers import MISSING, plural


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)  # the others hold numbers, and are set flush right


Block = str | Table


def filled_table(header: Sequence[str], rows: Sequence[Sequence[str]], text: Sequence[int] = (0,)) -> Table:
    """A table without the rows and columns that have nothing to show."""
    rows = [row for row in rows if any(cell != MISSING for cell in row[1:])]
    kept = [at for at in range(len(header)) if at == 0 or any(row[at] != MISSING for row in rows)]
    return Table(
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in rows],
        [kept.index(at) for at in text if at in kept],
    )


def abridged(table: Table, most: int) -> list[Block]:
    """For the terminal."""
    if len(table.rows) <= most:
        return [table] if table.rows else []
    return [replace(table, rows=table.rows[:most]), f"The report has {plural(len(table.rows) - most, 'more row')}."]


def failed_tasks(names: Sequence[str]) -> list[Block]:
    return [f"These tasks failed and are left out: {', '.join(names)}."] if names else []


def incomplete(failed: Sequence[str]) -> list[str]:
    return (
        [f"This is incomplete, since {plural(len(failed), 'task')} failed. --resume runs them again."] if failed else []
    )


def scale_note(factors: Sequence[float]) -> list[Block]:
    listed = ", ".join(f"{factor:g}" for factor in factors)
    return [f"In the action's dimensions, each σ is multiplied by {listed}."] if factors else []


def pairing(paired: Iterable[bool | None]) -> str:
    return "unpaired" if False in paired else "paired"


def setting(value: object) -> str:
    if value in (None, {}, []):
        return MISSING
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)

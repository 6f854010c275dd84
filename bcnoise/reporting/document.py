"""Blocks hold what a result says, apart from where it is shown: the terminal and the page draw the same ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bcnoise.core.files import Json
from bcnoise.core.numbers import MISSING, plural
from bcnoise.core.records import RecipeRecord, Record
from bcnoise.evaluation.quantities import Quantity


@dataclass(frozen=True)
class Table:
    """A table holds its cells as text, so every output shows the same rounding."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)  # the others hold numbers, and are set flush right


Block = str | Table


class Column(NamedTuple):
    """A column keeps a heading together with its cells."""

    heading: str
    cells: Sequence[str]


def column_of(quantity: Quantity, records: Iterable[Record], heading: str = "") -> Column:
    """Make a column of one quantity, with a cell for each record."""
    return Column(heading or quantity.heading, [quantity.marked_text(record) for record in records])


def table_of(columns: Sequence[Column], text: Sequence[int] = (0,)) -> Table:
    """Set columns side by side, as a `filled_table`."""
    rows = list(zip(*(column.cells for column in columns), strict=True))
    return filled_table([column.heading for column in columns], rows, text)


def filled_table(header: Sequence[str], rows: Sequence[Sequence[str]], text: Sequence[int] = (0,)) -> Table:
    """Make a table without the rows and columns that have nothing to show."""
    rows = [row for row in rows if any(cell != MISSING for cell in row[1:])]
    kept = [at for at in range(len(header)) if at == 0 or any(row[at] != MISSING for row in rows)]
    return Table(
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in rows],
        [kept.index(at) for at in text if at in kept],
    )


def unless_empty(table: Table, *notes: str) -> list[Block]:
    """Return a table with its notes, or nothing if it has no rows."""
    return [table, *notes] if table.rows else []


def abridged(table: Table, most: int) -> list[Block]:
    """Cut a table down to the rows that the terminal has room for, and say how many are left out."""
    if len(table.rows) <= most:
        return unless_empty(table)
    return [replace(table, rows=table.rows[:most]), more_rows(len(table.rows) - most)]


def more_rows(count: int) -> str:
    return f"The report has {plural(count, 'more row')}."


def paragraph(*sentences: str | None) -> str:
    """Join those of the sentences that are not empty."""
    return " ".join(filter(None, sentences))


def failed_tasks(names: Sequence[str]) -> list[Block]:
    return [f"These tasks failed and are left out: {', '.join(names)}."] if names else []


def incomplete(failed: Sequence[str]) -> list[str]:
    """Warn, for a finding, that some tasks failed."""
    if not failed:
        return []
    return [f"This is incomplete, since {plural(len(failed), 'task')} failed. --resume runs them again."]


def scale_note(factors: Sequence[float]) -> list[Block]:
    """Say how σ is scaled in each dimension of the action, if it is."""
    listed = ", ".join(f"{factor:g}" for factor in factors)
    return [f"In the action's dimensions, each σ is multiplied by {listed}."] if factors else []


def recipe_note(recipe: RecipeRecord | None) -> str:
    return f"The recipe is {recipe.name}." if recipe else ""


def recipe_settings(recipe: RecipeRecord | None) -> dict[str, Json]:
    """Return a recipe's values under their heading, as a page lists settings."""
    return {f"Values of the recipe {recipe.name}": dict(recipe.values)} if recipe else {}


def pairing(paired: Iterable[bool | None]) -> str:
    """Say whether intervals are paired, which they are unless one is known not to be."""
    return "unpaired" if False in paired else "paired"


def setting(value: object) -> str:
    """Write a setting's value as a command line would give it."""
    if value in (None, {}, []):
        return MISSING
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)

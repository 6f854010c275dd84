"""Print each command's result for a person at a terminal."""

import io
import os
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bcnoise.core.records import Result
from bcnoise.reporting.descriptions import describe
from bcnoise.reporting.document import Table


def show(result: Result, saved: bool = True) -> None:
    """Print a result and, if it was `saved`, where its files are."""
    console = Console(markup=False, emoji=False, highlight=False)
    # Standard error has shown the warnings, so they are repeated only where this text goes somewhere else.
    _print(console, result, with_warnings=not console.is_terminal and not os.path.sameopenfile(1, 2))
    if saved:
        path = Path(result.path)
        worth_opening = [file.name for file in (path / "report.html", *sorted(path.glob("*.mp4"))) if file.exists()]
        text = f"Saved in {path}" + (f" (open {', '.join(worth_opening)})" if worth_opening else "")
        console.print(Text("\n") + _printable(text), soft_wrap=True)


def as_text(result: Result) -> str:
    """Return what `show` would print of a result, with its warnings."""
    text = io.StringIO()
    console = Console(file=text, markup=False, emoji=False, highlight=False, force_jupyter=False)
    _print(console, result, with_warnings=True)
    return text.getvalue().strip("\n")


def _print(console: Console, result: Result, with_warnings: bool) -> None:
    prose_width = min(console.width, 100)
    if not console.is_terminal:
        console.width = 1000  # a table in a file is never folded
    warnings = [f"Warning: {text}" for text in result.warnings] if with_warnings else []
    for at, block in enumerate([*warnings, *describe(result)]):
        if at or console.is_terminal:
            console.print()
        if isinstance(block, Table):
            _print_table(console, block)
        else:
            console.print(_printable(block), width=prose_width)


def _print_table(console: Console, table: Table) -> None:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for at, title in enumerate(table.header):
        text = at in table.text_columns
        drawn.add_column(_printable(title), justify="left" if text else "right", overflow="fold", no_wrap=not text)
    for row in table.rows:
        drawn.add_row(*(_printable(cell) for cell in row))
    console.print(drawn)


def _printable(text: str) -> Text:
    """Escape control characters, because names come from files and must not steer the terminal."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))

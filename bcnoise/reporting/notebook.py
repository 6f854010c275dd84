"""Show a result in a notebook."""

from collections.abc import Sequence

from bcnoise.core.records import Result
from bcnoise.reporting.descriptions import describe
from bcnoise.reporting.document import Table
from bcnoise.reporting.symbols import typeset_html


def as_html(result: Result) -> str:
    """Return a result's warnings, description and folder as HTML."""
    blocks = [*(f"Warning: {text}" for text in result.warnings), *describe(result), f"See {result.path}"]
    return "\n".join(_table(block) if isinstance(block, Table) else f"<p>{typeset_html(block)}</p>" for block in blocks)


def _table(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ["left" if at in table.text_columns else "right" for at in range(len(cells))]
        tagged = (
            f'<{tag} style="text-align: {side}">{typeset_html(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    return f"<table><thead>{row('th', table.header)}</thead><tbody>{body}</tbody></table>"

"""Write tables as CSV, and as Markdown and LaTeX to paste into a paper or a review. Names in them stay text."""

import csv
import io
import re
from collections.abc import Sequence
from html.entities import codepoint2name
from pathlib import Path

from bcnoise.core.files import Json, write_file
from bcnoise.reporting.document import Table, setting
from bcnoise.reporting.symbols import typeset

# These widths are in characters, for the small font of a 10-point article, whose lines are 37 em long.
_EM = 0.53  # of a character
_LINE = 72
_GAP = 4
_WIDEST = 33
_SHORT_HEADING = 10
_LONG_WORD = 20
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # after the \\ of the row above, they would be arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "…": r"\ldots{}", "−": "$-$", "×": r"$\times$"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "σ": r"$\sigma$", "ε": r"$\varepsilon$", "α": r"$\alpha$", "γ": r"$\gamma$"}
    | {"µ": r"$\mu$"}
)


def as_markdown(table: Table) -> str:
    """Write a table in ASCII, since a browser that is served the file is not told of any other encoding."""

    def escape(text: str) -> str:
        escaped = re.sub(r"[\\`*_<>|&~$]|(?<=\])[(\[]", r"\\\g<0>", _on_one_line(text))
        return "".join(character if character.isascii() else _entity(character) for character in escaped)

    def line(cells: Sequence[str]) -> str:
        typeset_cells = [typeset(cell, escape, "{}<sub>{}</sub>", "{}<sup>{}</sup>") for cell in cells]
        return f"| {' | '.join(typeset_cells)} |\n"

    sides = [":--" if at in table.text_columns else "--:" for at in range(len(table.header))]
    return "".join(map(line, [table.header, sides, *table.rows]))


def _entity(character: str) -> str:
    return f"&{codepoint2name.get(ord(character), f'#{ord(character)}')};"


def as_latex(table: Table) -> str:
    """Write a table that fits an article's page. A wide one goes on below, with its first column again."""
    widths = [_width(column) for column in zip(table.header, *table.rows, strict=True)]
    groups: list[list[int]] = [[0]]
    for at in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[one] + _GAP for one in (*groups[-1], at)) > _LINE:
            groups.append([0])
        groups[-1].append(at)
    pieces = [_tabular(table, columns, widths) for columns in groups]
    return "% Needs \\usepackage{array,booktabs}\n{\\small\n" + "\n\\medskip\n".join(pieces) + "\\par}\n"


def _width(column: Sequence[str]) -> int:
    """Count the characters that a column needs. Its heading may break at spaces, and so may a very long cell."""
    heading, *cells = column
    return min(max(map(len, (*cells, *heading.split(), heading[:_SHORT_HEADING]))), _WIDEST)


def _tabular(table: Table, columns: Sequence[int], widths: Sequence[int]) -> str:
    def escape(text: str) -> str:
        pieces = re.findall(rf"\S{{1,{_LONG_WORD}}}| ", _on_one_line(text))
        breakable = [piece.translate(_LATEX) + (len(piece) == _LONG_WORD) * r"\allowbreak{}" for piece in pieces]
        return "".join(breakable)

    def line(cells: Sequence[str]) -> str:
        scripts = r"${}$\textsubscript{{{}}}", r"{}\textsuperscript{{{}}}"
        return " & ".join(typeset(cells[at], escape, *scripts) for at in columns) + r" \\"

    def side(at: int) -> str:
        ragged = "right" if at in table.text_columns else "left"
        return rf">{{\ragged{ragged}\arraybackslash}}b{{{_EM * (widths[at] + 1):.1f}em}}"

    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    opening = rf"\noindent\begin{{tabular}}{{@{{}}{''.join(map(side, columns))}@{{}}}}"
    return "\n".join([opening, *body, "\\end{tabular}\n"])


def _on_one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def write_text(path: Path, text: str) -> None:
    """Write a file, with escapes for the characters of a name that UTF-8 cannot hold."""
    write_file(path, text.encode(errors="backslashreplace"))


def write_csv(folder: Path, records: Sequence[Json], name: str = "results.csv") -> None:
    """Write a row for each record. Nested keys are joined by dots, so a quantity's column is named by its key."""
    rows = [_flattened(record) for record in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    # A part that is None in some rows gets no column of its own beside those of its fields.
    columns = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    for row in rows:
        writer.writerow(_inert(row.get(column)) for column in columns)
    write_text(folder / name, text.getvalue())


def _flattened(record: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = setting(value) if isinstance(value, list) else value
    return flat


def _inert(cell: object) -> object:
    """Quote text that starts like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell

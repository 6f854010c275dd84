"""Write tables as CSV, and as Markdown and LaTeX to paste into a paper or a review. Names in them stay text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from bcnoise.core.files import Json, write_file
from bcnoise.reporting.document import Table, setting
from bcnoise.reporting.symbols import typeset

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # after the \\ of the row above, they would be arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "…": r"\ldots{}", "−": "$-$", "×": r"$\times$"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "σ": r"$\sigma$", "ε": r"$\varepsilon$", "α": r"$\alpha$", "γ": r"$\gamma$"}
    | {"µ": r"$\mu$"}
)


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_<>|&~$]|(?<=\])[(\[]", r"\\\g<0>", _on_one_line(text))

    def line(cells: Sequence[str]) -> str:
        typeset_cells = [typeset(cell, escape, "{}<sub>{}</sub>", "{}<sup>{}</sup>") for cell in cells]
        return f"| {' | '.join(typeset_cells)} |\n"

    sides = [":--" if at in table.text_columns else "--:" for at in range(len(table.header))]
    return "".join(map(line, [table.header, sides, *table.rows]))


def as_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return _on_one_line(text).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        scripts = r"${}$\textsubscript{{{}}}", r"{}\textsuperscript{{{}}}"
        return " & ".join(typeset(cell, escape, *scripts) for cell in cells) + r" \\"

    sides = "".join("l" if at in table.text_columns else "r" for at in range(len(table.header)))
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{sides}}}", *body, "\\end{tabular}\n"])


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

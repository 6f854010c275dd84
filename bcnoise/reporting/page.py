"""The self-contained page, with the PDF copies of its figures, and the CSV table beside it."""

import base64
import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from bcnoise.config.yaml_files import cannot_rebuild, python_objects
from bcnoise.core.files import Json, library_versions, write_file
from bcnoise.reporting.charts import Chart
from bcnoise.reporting.document import Block, Table, setting

Sections = Mapping[str, Sequence[Block | Chart]]


def write_page(
    folder: Path,
    title: str,
    warnings: Sequence[str],
    finding: str,
    sections: Sections,
    settings: Mapping[str, Json],
    command: str,
) -> None:
    """Call it inside `house_style`. `settings` are lists by heading. Whatever has nothing in it is left out."""
    (folder / "figures").mkdir(exist_ok=True)
    objects = python_objects(next(iter(settings.values()), {}))
    pictures = {}
    for chart in (block for blocks in sections.values() for block in blocks if isinstance(block, Chart)):
        pictures[chart.name] = base64.b64encode(chart.encode("svg")).decode()
        write_file(folder / "figures" / f"{chart.name}.pdf", chart.encode("pdf"))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bcnoise.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["table"] = lambda block: isinstance(block, Table)
    page = templates.get_template("report.html").render(
        title=title,
        warnings=warnings,
        finding=finding,
        sections={heading: blocks for heading, blocks in sections.items() if blocks},
        pictures=pictures,
        command=command,
        remark=cannot_rebuild(objects) if objects else None,
        lists={
            heading: {name: setting(value) for name, value in sorted(values.items())}
            for heading, values in {**settings, "Library versions": library_versions()}.items()
        },
    )
    write_file(folder / "report.html", page.encode(errors="backslashreplace"))


def write_csv(folder: Path, records: Sequence[Json], name: str = "results.csv") -> None:
    """A row for each record, with nested keys joined by dots."""
    rows = [_flattened(record) for record in records]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    columns = [c for c in columns if not any(other.startswith(f"{c}.") for other in columns)]
    text = io.StringIO()
    table: list[Sequence[object]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(text).writerows(map(_inert, row) for row in table)
    write_file(folder / name, text.getvalue().encode(errors="backslashreplace"))


def _flattened(record: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = setting(value) if isinstance(value, list) else value
    return flat


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell

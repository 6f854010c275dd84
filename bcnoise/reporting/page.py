"""Write the page, with the copies of its figures and tables beside it."""

import base64
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from bcnoise.config.runs import METRICS
from bcnoise.config.yaml_files import cannot_rebuild, python_objects
from bcnoise.core.files import Json
from bcnoise.core.versions import library_versions
from bcnoise.evaluation.quantities import Quantity
from bcnoise.reporting.charts import Chart, encode
from bcnoise.reporting.document import Block, Table, setting
from bcnoise.reporting.next_commands import Next
from bcnoise.reporting.pdf_files import write_pdfs
from bcnoise.reporting.symbols import Glossary, typeset_html
from bcnoise.reporting.table_files import as_latex, as_markdown, write_text


@dataclass(frozen=True)
class Video:
    """A video is a file that the page plays."""

    file: str  # beside the page
    caption: str


Sections = Mapping[str, Sequence[Block | Chart | Video]]


@dataclass(frozen=True)
class Answers:
    """The first screen of a page answers its reader's questions, and the details follow."""

    by_question: Mapping[str, Sequence[str]]
    next: Next | None = None
    details: Sequence[str] = ()

    @classmethod
    def of(cls, finding: Sequence[str], next_: Next | None = None) -> Self:
        """Give a finding that answers no particular question."""
        return cls({"": finding}, next_)


@dataclass(frozen=True)
class _Item:
    """An item is a block as the template draws it."""

    kind: str
    block: Block | Chart | Video
    meanings: list[str]  # of the symbols that first appear in it
    file: str  # of a table, without its suffix


def write_page(
    folder: Path,
    title: str,
    warnings: Sequence[str],
    answers: Answers,
    sections: Sections,
    settings: Mapping[str, Json],
    command: str,
    quantities: Sequence[Quantity] = (),
) -> None:
    """Write report.html, with its figures and tables as files. Whatever has nothing in it is left out.

    Call it inside `house_style`, after writing the CSV files that it is to link to. `settings` are lists by
    heading, of which the first is the command's own. The glossary explains `quantities` where the page names them.
    """
    glossary = Glossary(quantities)
    meanings = glossary.new_in(" ".join(itertools.chain(*answers.by_question.values(), answers.details)))
    items = {heading: list(_items(heading, blocks, glossary)) for heading, blocks in sections.items() if blocks}
    figures: dict[str, Figure] = {}
    for item in itertools.chain(*items.values()):
        if isinstance(item.block, Chart):
            figures |= item.block.figures
        if isinstance(item.block, Table):
            (folder / item.file).parent.mkdir(exist_ok=True)
            write_text(folder / f"{item.file}.md", as_markdown(item.block))
            write_text(folder / f"{item.file}.tex", as_latex(item.block))
    pictures = {name: base64.b64encode(encode(figure, "svg")).decode() for name, figure in figures.items()}
    write_pdfs(folder / "figures", figures)
    objects = python_objects(next(iter(settings.values()), {}))
    page = _template().render(
        title=title,
        warnings=warnings,
        answers=answers,
        meanings=meanings,
        sections=items,
        pictures=pictures,
        files=[*sorted(path.name for path in folder.glob("*.csv")), METRICS],
        command=command,
        remark=cannot_rebuild(objects) if objects else None,
        lists={
            heading: {name: setting(value) for name, value in sorted(values.items())}
            for heading, values in {**settings, "Library versions": library_versions()}.items()
        },
    )
    write_text(folder / "report.html", page)


def _items(heading: str, blocks: Sequence[Block | Chart | Video], glossary: Glossary) -> Iterator[_Item]:
    tables = itertools.count(1)
    for block in blocks:
        if isinstance(block, Table):
            text = "\n".join(itertools.chain(block.header, *block.rows))
            yield _Item("table", block, glossary.new_in(text), f"tables/{_slug(heading)}-{next(tables)}")
        elif isinstance(block, str):
            yield _Item("text", block, glossary.new_in(block), "")
        else:
            drawn = _words_in(block) if isinstance(block, Chart) else ""
            yield _Item(type(block).__name__.lower(), block, glossary.new_in(f"{block.caption}\n{drawn}"), "")


def _words_in(chart: Chart) -> str:
    labels = ([axes.get_xlabel(), axes.get_ylabel(), *axes.get_legend_handles_labels()[1]] for axes in chart.panels)
    return "\n".join(itertools.chain(*labels))


def _slug(heading: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", heading.lower()))


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bcnoise.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"slug": _slug, "typeset": lambda text: Markup(typeset_html(text))}
    return templates.get_template("report.html")

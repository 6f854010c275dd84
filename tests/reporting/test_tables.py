"""Tables as Markdown and as LaTeX."""

import re

from markdown_it import MarkdownIt

from bcnoise.reporting.document import Table
from bcnoise.reporting.symbols import Glossary
from bcnoise.reporting.table_files import as_latex, as_markdown


def test_a_symbol_is_explained_once_with_those_that_its_meaning_needs():
    glossary = Glossary()
    assert [text[0] for text in glossary.new_in("KL")] == ["K", "σ"]
    assert glossary.new_in("KL at σ = 1") == []


NAME = r"[a](b) <i>|*_&amp; \input{x} 5% $"
TABLE = Table(["Policy", "gap J_E − J_I"], [[NAME, "−1 [−2, 0]"]])


def test_a_markdown_table_keeps_names_as_text():
    page = MarkdownIt().enable("table").render(as_markdown(TABLE))
    assert r">[a](b) &lt;i&gt;|*_&amp;amp; \input{x} 5% $</td>" in page
    assert as_markdown(TABLE).isascii() and ">−1 [−2, 0]</td>" in page and "J<sub>E</sub>" in page


def test_a_latex_table_keeps_names_as_text():
    _, _, _, _, header, _, row, *_ = as_latex(TABLE).splitlines()
    assert header == r"Policy & gap $J$\textsubscript{E} $-$ $J$\textsubscript{I} \\"
    name = r"{[}a](b) \textless{}i\textgreater{}\textbar{}{*}\_\&amp; \textbackslash{}input\{x\} 5\% \$"
    assert row == name + r" & $-$1 {[}$-$2, 0] \\"


def test_a_wide_latex_table_goes_on_below_and_fits_an_articles_page():
    """A line of the class article has 345 points, an em of its small font 9.25, and a gap between columns 12."""
    header = ["10 demonstrations", *(f"gain over cloning without noise {n}" for n in range(7))]
    text = as_latex(Table(header, [["BC, σ = 0.1, hidden 256×256", *(f"−{n},234 [−1,626, 2,611]" for n in range(7))]]))
    pieces = re.findall(r"\\begin{tabular}(.*?)\\end", text, re.DOTALL)
    for piece in pieces:
        ems = [float(width) for width in re.findall(r"b{([\d.]+)em}", piece)]
        assert 9.25 * sum(ems) + 12 * (len(ems) - 1) <= 345 and "hidden 256" in piece
    assert re.findall(r"(\d),234", text) == list("0123456")

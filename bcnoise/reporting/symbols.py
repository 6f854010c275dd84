"""Explain and typeset the symbols and terms that reports use."""

import html
import re
from collections.abc import Callable, Sequence

from bcnoise.evaluation.quantities import QUANTITIES, Quantity
from bcnoise.training.methods import METHODS

# These terms are not quantities, which have their meanings in their own table.
_BASIC_TERMS = {
    r"\breturn": "A return is the sum of an episode's rewards.",
    "σ": "σ is the standard deviation of the noise that is added to each action, in the actions' own units.",
}
_TERMS_OF_BOUNDS = {
    "Theorem 7": "Theorem 7 of the paper bounds the discounted gap without noise.",
    "vacuous": "A bound is vacuous if it reaches the whole range of the return that it is about, and so says nothing.",
    "[Cc]ertificate": "The certificate is a guarantee for the imitator with noise, from the expert's episodes alone.",
}
_INDEXED = re.compile(r"\b(?:([JQ])_(E|I|max)|(ε)\^(α|\d+(?:\.\d+)?(?:e-\d+)?))(?!\w)")


class Glossary:
    """A glossary follows one page from its top, and gives each meaning once, where its term first appears.

    A symbol means the same on every page. A heading such as "success" does not, so only the page's own `quantities`
    are known by their names, and only where a name is a line of its own, as a table's cell or an axis's label is.
    """

    def __init__(self, quantities: Sequence[Quantity] = ()) -> None:
        symbols = {row.term: row.meaning for row in QUANTITIES if row.term}
        methods = {rf"\b{re.escape(one.label)}\b": one.meaning for one in METHODS.values() if one.meaning}
        names = {_any_name_of(row): row.meaning for row in quantities if not row.term}
        self._left = _BASIC_TERMS | symbols | _TERMS_OF_BOUNDS | methods | names

    def new_in(self, text: str) -> list[str]:
        """Return the meanings that this text needs and the page has not given, with those that they need in turn."""
        found = [self._left.pop(pattern) for pattern in list(self._left) if re.search(pattern, text)]
        return found + self.new_in(" ".join(found)) if found else []


def _any_name_of(row: Quantity) -> str:
    names = (row.name, row.label, row.heading, row.heading_with_kind)
    return f"(?m)^({'|'.join(map(re.escape, names))})$"


def typeset(text: str, escape: Callable[[str], str], subscript: str, superscript: str) -> str:
    """Set the indices of symbols, and escape all other text.

    `subscript` and `superscript` are templates for a letter and its index.
    """
    pieces = []
    end = 0
    for match in _INDEXED.finditer(text):
        template = subscript if match[1] else superscript
        parts = match.group(1, 2) if match[1] else match.group(3, 4)
        pieces += [escape(text[end : match.start()]), template.format(*map(escape, parts))]
        end = match.end()
    return "".join([*pieces, escape(text[end:])])


def typeset_html(text: str) -> str:
    return typeset(text, html.escape, "<i>{}</i><sub>{}</sub>", "{}<sup>{}</sup>")

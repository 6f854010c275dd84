"""The symbols of the reports: what each means, and how it is typeset."""

import html
import re
from collections.abc import Callable

# A page gives each meaning once, where its pattern first appears.
_MEANINGS = {
    r"\breturn": "A return is the sum of an episode's rewards.",
    "σ": "σ is the standard deviation of the noise that is added to each action, in the actions' own units.",
    r"\bJ_[EI]\b": "J_E is the expert's mean return, J_I is the imitator's, and their difference is the gap.",
    r"γ|[Dd]iscounted": "In a discounted return, each reward counts γ times as much as the one before it.",
    r"\b[Ss]core\b": "A score is a return on a scale where random actions get 0, and the expert without noise 1.",
    r"\bMSE\b": "The root MSE, or root mean squared error, is the typical distance from the expert's action.",
    "ε": "ε is the typical distance between the imitator's action and the expert's, with early steps counting most.",
    "α": "α is an exponent between 0 and 1. Without noise, theory promises only that the gap shrinks as fast as ε^α.",
    "Theorem 7": "Theorem 7 of the paper bounds the discounted gap without noise.",
    "Theorem 8": "Theorem 8 of the paper bounds the discounted gap, when expert and imitator both run with the noise.",
    "vacuous": "A bound is vacuous if it reaches the whole range of the return that it is about, and so says nothing.",
    "exact TV": "Exact TV is a tighter bound, from the total variation: how little the two noisy actions overlap.",
    r"\bKL\b": "KL, the Kullback-Leibler divergence, sums an episode's squared errors in units of σ, and halves that.",
    "Q_max": "Q_max is the largest size of the discounted return from any step on.",
    "[Cc]ertificate": "The certificate is a guarantee for the imitator with noise, from the expert's episodes alone.",
    r"\bBC\b": "BC is behavioural cloning: the imitator copies the expert. Plain cloning is BC without noise.",
    "DART": "DART adapts the noise to the imitator's error from its second round on. At σ = 0 it also chooses "
    "the noise of its first.",
    "DAgger": "In DAgger the imitator acts from the second round on, and the expert says what it should have done.",
}
_INDEXED = re.compile(r"\b(?:([JQ])_(E|I|max)|(ε)\^(α|\d+(?:\.\d+)?(?:e-\d+)?))(?!\w)")


class Glossary:
    """Follows one page from its top."""

    def __init__(self) -> None:
        self._left = dict(_MEANINGS)

    def new_in(self, text: str) -> list[str]:
        found = [self._left.pop(pattern) for pattern in list(self._left) if re.search(pattern, text)]
        return found + self.new_in(" ".join(found)) if found else []


def typeset(text: str, escape: Callable[[str], str], subscript: str, superscript: str) -> str:
    """`subscript` and `superscript` are templates for a letter and its index. All other text is escaped."""
    pieces = []
    end = 0
    for match in _INDEXED.finditer(text):
        template, parts = (subscript, match.group(1, 2)) if match[1] else (superscript, match.group(3, 4))
        pieces += [escape(text[end : match.start()]), template.format(*map(escape, parts))]
        end = match.end()
    return "".join([*pieces, escape(text[end:])])


def typeset_html(text: str) -> str:
    return typeset(text, html.escape, "<i>{}</i><sub>{}</sub>", "{}<sup>{}</sup>")

"""Reports take their words for each method of training from here. One that is not listed goes by its own name."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class MethodWords:
    """These are the words that reports have for one method."""

    label: str
    meaning: str = ""  # for the glossary
    about_its_noise: str = ""  # for the caption of what noise costs the expert


METHODS = {
    "bc": MethodWords(
        "BC", "BC is behavioural cloning: the imitator copies the expert. Plain cloning is BC without noise."
    ),
    "dart": MethodWords(
        "DART",
        "DART adapts the noise to the imitator's error from its second round on. At σ = 0 it also chooses the noise "
        "of its first.",
        about_its_noise="DART adds noise even at σ = 0.",
    ),
    "dagger": MethodWords(
        "DAgger", "In DAgger the imitator acts from the second round on, and the expert says what it should have done."
    ),
}


def words_for(method: str) -> MethodWords:
    """Look up a method's words, and fall back on its own name as the label."""
    return METHODS.get(method) or MethodWords(method)


def series_numbers(methods: Iterable[str]) -> dict[str, int]:
    """Number these methods for a figure, in their order there. A listed one has the same number in every study."""
    present = list(methods)
    every = dict.fromkeys([*METHODS, *present])
    return {method: number for number, method in enumerate(every) if method in present}

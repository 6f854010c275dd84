"""A policy's size and its time for an action, in words and tables."""

from collections.abc import Sequence

from bcnoise.core.numbers import MISSING, number
from bcnoise.evaluation.results import Footprint
from bcnoise.reporting.document import Block, filled_table


def footprint_text(found: Footprint | None) -> list[Block]:
    if found is None:
        return []
    sentences = []
    if found.parameters is not None:
        sentences.append(f"The policy has {found.parameters:,} parameters in {found.bytes:,} bytes.")
    if found.microseconds is not None:
        expert = (
            ""
            if found.expert_microseconds is None
            else f", against the expert's {number(found.expert_microseconds)} µs"
        )
        how = "in C" if found.compiled else "from Python"
        sentences.append(f"On this machine an action takes {number(found.microseconds)} µs {how}{expert}.")
    return [" ".join(sentences)] if sentences else []


def footprint_table(labels: Sequence[str], footprints: Sequence[Footprint | None]) -> list[Block]:
    known = [(label, one) for label, one in zip(labels, footprints, strict=True) if one]
    rows = [
        [label, *(MISSING if n is None else f"{n:,}" for n in (one.parameters, one.bytes)), number(one.microseconds)]
        for label, one in known
    ]
    rows += [["The expert", MISSING, MISSING, number(one.expert_microseconds)] for _, one in known[:1]]
    table = filled_table(["Size and speed", "parameters", "bytes", "µs for an action here"], rows)
    return [table] if table.rows else []

"""Each input of an ONNX graph is an observation, a state that is fed back from an output, or a constant."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.graphs import Graph
from bcnoise.core.spaces import Array, Part, Spaces
from bcnoise.experts.wiring import (
    ACTION_NAMES,
    DESCRIPTIONS,
    Reading,
    parts_named,
    reading_for,
    reading_only,
    sizes_of,
)

_OBSERVATION = re.compile(r"obs(ervations?)?(_\d+)?", re.IGNORECASE)
_VALUE = re.compile(r"values?(_\w+)?", re.IGNORECASE)
_DIRECTIONS = {"in", "input", "prev", "previous", "old", "initial", "out", "output", "next", "new", "final"}
_NAMING_ADVICE = "Name each state's input and output alike, as in h_in and h_out."


def constant_inputs(graph: Graph) -> dict[str, Array]:
    """Return the inputs that never change: those that are empty, and ML-Agents' mask, which allows every action."""
    ports = graph.inputs.items()
    return {name: np.ones(port.shape, port.dtype) for name, port in ports if name == "action_masks" or not port.size}


def fed_back(graph: Graph, answers: Mapping[str, Array], spaces: Spaces, action: str | None) -> dict[str, str]:
    """Return the output that each input of state is fed from. They are paired by name, and then by shape.

    `answers` has a value of each output, and `action` is --expert-output.
    """
    varying = [name for name in graph.inputs if name not in constant_inputs(graph)]
    if len(varying) < 2:
        return {}
    inputs = [name for name in varying if not _OBSERVATION.fullmatch(name)]
    outputs = [name for name in answers if name != action and _may_be_state(name)]
    keys = [part.name for part in spaces.flat_images().parts]
    pairs = {}
    for name in inputs:
        alike = [output for output in outputs if _stem(output) == _stem(name) != []]
        if len(alike) == 1 and answers[alike[0]].size == graph.inputs[name].size and name not in keys:
            pairs[name] = alike[0]
            outputs.remove(alike[0])

    left = [name for name in varying if name not in pairs]
    unnamed = [name for name in left if name in inputs and name not in keys] if len(left) > 1 else []
    for name in unnamed:
        shape = graph.inputs[name].shape
        rivals = [other for other in unnamed if graph.inputs[other].shape == shape]
        alike = [output for output in outputs if answers[output].shape == shape]
        if alike and len(rivals) + len(alike) > 2:
            raise InputError(
                f"{graph.name} seems to be recurrent, and it is not clear which of the outputs {', '.join(alike)} is "
                f"fed back to which of the inputs {', '.join(rivals)}. {_NAMING_ADVICE}"
            )
        if alike:
            pairs[name] = alike[0]
    if len(pairs) == len(varying):
        raise InputError(
            f"{graph.name} has an output to match each of its inputs, so it is not clear which of "
            f"{', '.join(varying)} is the observation. Name that input obs."
        )
    return pairs


def _may_be_state(output: str) -> bool:
    return output.lower() not in (*ACTION_NAMES, *DESCRIPTIONS) and not _VALUE.fullmatch(output)


def _stem(name: str) -> list[str]:
    """Return the words of a name, without those that only tell an input from its output."""
    name = re.sub(r"[.:]\d+$", "", name)  # which exporters add to a name that is taken
    name = re.sub(r"^([hc])_?[0n]$", r"\1", name)  # as torch's documentation names them
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return [word.lower() for word in words if word.lower() not in _DIRECTIONS]


def observed_by(
    graph: Graph, inputs: Sequence[str], spaces: Spaces, keys: Sequence[str]
) -> tuple[Reading, dict[str, slice]]:
    """Return what the graph reads, and the columns of that which go to each of these `inputs`."""
    sizes = [graph.inputs[name].size for name in inputs]
    if not inputs:
        raise InputError(f"{graph.name} has no input for an observation.")
    if len(inputs) == 1:
        return reading_for(sizes, spaces, keys, graph.name), {inputs[0]: slice(None)}

    everything = spaces.flat_images().parts
    by_name = _by_name(inputs, sizes, everything)
    found = by_name or _by_width(inputs, sizes, everything)
    asked = parts_named(keys, spaces)
    if len(asked) == 1 and asked[0].size == sum(sizes):  # one array holds the inputs side by side
        reading = Reading(reading_only(asked, spaces, graph.name), found_unasked=False)
        return reading, dict(zip(inputs, _side_by_side(sizes), strict=True))
    only_confirms = not asked or set(asked) == set(by_name)
    parts = found if only_confirms else asked
    if [part.size for part in parts] != sizes:
        taken = ", ".join(f"{name} {graph.inputs[name].shape}" for name in inputs)
        raise InputError(
            f"{graph.name} takes {taken}, and an observation has {sum(part.size for part in everything)} numbers. "
            f"{sizes_of(spaces)} Name a key for each input, in their order, with --expert-reads. If an input is a "
            f"recurrent state, it needs an output of its shape. {_NAMING_ADVICE}"
        )
    in_order = [part for part in everything if part in parts] if parts == found else parts
    columns = dict(zip(in_order, _side_by_side([part.size for part in in_order]), strict=True))
    reading = Reading(reading_only(in_order, spaces, graph.name), found_unasked=parts == found)
    return reading, {name: columns[part] for name, part in zip(inputs, parts, strict=True)}


def _by_name(inputs: Sequence[str], sizes: Sequence[int], parts: Sequence[Part]) -> tuple[Part, ...]:
    """Return the key that each input is named after, or nothing if one of them has none."""
    wanted = zip(inputs, sizes, strict=True)
    found = tuple(part for name, size in wanted for part in parts if (part.name, part.size) == (name, size))
    return found if len(found) == len(inputs) else ()


def _by_width(inputs: Sequence[str], sizes: Sequence[int], parts: Sequence[Part]) -> tuple[Part, ...]:
    """Return the only key that fits each input, or nothing. Their names must say that they are observations."""
    fitting = [[part for part in parts if part.size == size] for size in sizes]
    is_clear = len(set(sizes)) == len(sizes) and all(len(own) == 1 for own in fitting)
    return tuple(own[0] for own in fitting) if is_clear and all(map(_OBSERVATION.fullmatch, inputs)) else ()


def _side_by_side(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]

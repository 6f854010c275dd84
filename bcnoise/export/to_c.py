"""A policy on vectors is exported as a header and a source file in C99."""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from numpy.polynomial import Polynomial

from bcnoise.core.column_names import key_of_each_value
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.experts.c_policy import MARKER, Description
from bcnoise.export.safe_actions import LARGEST, action_box, mean_action
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.admission import FAR, OUTSIDE
from bcnoise.imitator.encoders.dense import Dense, Layer
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.smoothing import Smoothing, shares_of_the_old

_TANH_LIMIT = 8
_TANH_TERMS = 13


def to_c(policy: Imitator, path: Path) -> dict[Path, str]:
    """Return the texts of the header, and then of the source file at `path`, whose name starts their identifiers."""
    dense = _dense_for_c(policy)
    header = path.with_suffix(".h")
    name = _identifier(path)
    origin = Origin.model_validate(policy.origin)
    window = policy.window
    faded = len(shares_of_the_old(window.chunk, window.execute)) if window.smoothing else 0
    layers = _layers_that_are_run(dense, (window.execute + faded) * policy.spaces.action_size)
    if policy.trained_range is None:
        warn("The policy does not record the range that it was trained on, so the C code never reports leaving it.")
    numerator, denominator = _tanh_as_a_ratio()
    description = Description(
        name=name,
        spaces=policy.spaces.to_json(),
        smooths=window.smoothing is not None,
        parameters=sum(layer.weights.size + layer.biases.size for layer in layers),
        origin=origin.model_dump(
            mode="json", include={"env", "expert", "train", "settings", "conditions", "updates", "observation_columns"}
        ),
    )
    values = {
        "name": name,
        "NAME": name.upper(),
        "header": header.name,
        "about": [_as_comment(line) for line in _about(policy, origin)],
        "observations": policy.spaces.observation_size,
        "actions": policy.spaces.action_size,
        "window": window,
        "faded": faded,
        "smoothing": window.smoothing or Smoothing(),
        "goal": "goal" if window.smoothing and window.smoothing.goals else "action",  # names the box for plans
        "admission": policy.admission,
        "columns": policy.shape.columns,
        "marks": policy.window.marks(policy.task),
        "arrays": _arrays(policy, layers),
        "layers": layers,
        "widest": max(max(layer.weights.shape) for layer in layers),
        "activation": ACTIVATIONS[dense.activation] if len(layers) > 1 else None,
        "input_limit": dense.input_limit,
        "squash": dense.squash,
        "tanh_limit": _TANH_LIMIT,
        "tanh_numerator": numerator,
        "tanh_denominator": denominator,
        "marker": MARKER,
        "description": re.sub(r"[*?]", lambda mark: f"\\u{ord(mark[0]):04x}", json.dumps(description.to_json())),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bcnoise.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"floats": _floats, "float32": _float, "horner": _horner}
    templates.globals["tau"] = math.tau
    return {
        header: templates.get_template("policy.h.jinja").render(values),
        path: templates.get_template("policy.c.jinja").render(values),
    }


def _dense_for_c(policy: Imitator) -> Dense:
    if policy.dense is None:
        if policy.spaces.images:
            obstacle = "images"
        elif policy.head.outputs_are_actions:
            obstacle = "a model of your own"
        else:
            obstacle = f"the head {policy.head.name}"
        raise InputError(
            f"This policy has {obstacle}, and only the built-in MLP on vectors "
            "exports to C, with the head mse or l1. Give --format onnx."
        )
    if ACTIVATIONS[policy.dense.activation].in_c is None:
        raise InputError(f"The activation {policy.dense.activation} cannot be exported to C.")
    return policy.dense


def _identifier(path: Path) -> str:
    if not re.fullmatch(r"[\w.+ -]+", path.stem, re.ASCII) or path.stem.lower() == "math":
        raise InputError(f"C cannot include a header named {path.stem}.h. Choose an --out of letters, digits and _.")
    name = re.sub(r"[^a-z\d]+", "_", path.stem.lower()).strip("_")
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def _layers_that_are_run(dense: Dense, outputs: int) -> list[Layer]:
    """Return the layers without the outputs for the end of a chunk, which is neither run nor faded from."""
    *hidden, last = dense.layers
    return [*hidden, last._replace(weights=last.weights[:, :outputs], biases=last.biases[:outputs])]


def _arrays(policy: Imitator, layers: Sequence[Layer]) -> dict[str, Array]:
    spaces = policy.spaces
    inputs = policy.inputs
    outputs = policy.outputs
    count = len(layers[-1].biases)
    everything = np.full(spaces.observation_size, LARGEST)
    low, high = policy.trained_range or (-everything, everything)
    is_free = policy.ignored.copy()
    is_free[policy.window.observed.columns] = True
    low = np.where(is_free, -LARGEST, low)
    high = np.where(is_free, LARGEST, high)
    action_low, action_high = action_box(spaces)
    centre, centre_rest = inputs.centre_in_two_parts()
    arrays = {
        "input_centre": centre,
        "input_centre_rest": centre_rest,
        "input_scale": inputs.scale,
        "output_centre": outputs.centre[:count],
        "output_scale": outputs.scale[:count],
        "action_low": action_low,
        "action_high": action_high,
        "mean_action": mean_action(policy),
        "trained_low": low,
        "trained_high": high,
    }
    if policy.admission:
        for name, widths in (("outside", OUTSIDE), ("far", FAR)):
            arrays[f"{name}_low"], arrays[f"{name}_high"] = np.clip(policy.admission.limits(widths), -LARGEST, LARGEST)
    smoothing = policy.window.smoothing or Smoothing()
    limits = {"largest_steps": smoothing.steps, "largest_leads": smoothing.leads}
    arrays |= {name: np.array(values) for name, values in limits.items() if values}
    if smoothing.goals:
        arrays["goal_low"], arrays["goal_high"] = action_box(policy.planned_in)
    for number, layer in enumerate(layers):
        arrays |= {f"weights{number}": layer.weights, f"biases{number}": layer.biases}
    return arrays


def _tanh_as_a_ratio() -> tuple[Array, Array]:
    """Return the coefficients of P and Q in tanh x ≈ x P(s) / Q(s), where s = x².

    They come from tanh x = x / (1 + s / (3 + s / (5 + ...))), cut off and multiplied out.
    """
    s = Polynomial([0, 1])
    above = Polynomial([2 * _TANH_TERMS - 1])
    below = Polynomial([1])
    for odd in range(2 * _TANH_TERMS - 3, 0, -2):
        deeper = odd * above + s * below
        below = above
        above = deeper
    return below.coef / above.coef[0], above.coef / above.coef[0]


def _about(policy: Imitator, origin: Origin) -> list[str]:
    spaces = policy.spaces
    names = origin.observation_columns or (key_of_each_value(spaces.recorded) if spaces.recorded.keyed else None)
    lines = [f"It was trained for {origin.env}."] if origin.env else []
    if policy.task is not None:
        lines.append(f"It does the task {policy.task}")
    if policy.fps:
        lines.append(f"Call it {policy.fps:g} times a second.")
    lines += [f"action[{at}] is {name}" for at, name in enumerate(policy.action_names or ())]
    if names or spaces.whole:
        for at, column in enumerate(spaces.recorded_columns):
            meaning = names[column] if names else f"column {column}"
            lines.append(f"observation[{at}] is {meaning}")
    return lines


def _as_comment(text: str) -> str:
    """Replace whatever could end a C comment, continue its line or form a trigraph."""
    return re.sub(r"[^\w .,:()\[\]<>=+-]", "_", text, flags=re.ASCII)


def _float(value: float) -> str:
    """Write the shortest text that gives the same float32, and 0 for a value so small that a compiler would warn."""
    single = np.float32(value)
    if np.isposinf(single):
        return "INFINITY"
    return f"{np.format_float_scientific(single if abs(single) > 1e-37 else np.float32(0), trim='0')}f"


def _floats(values: Array) -> str:
    text = ", ".join(map(_float, values.ravel()))
    return textwrap.fill(text, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)


def _horner(coefficients: Array) -> str:
    first, *rest = coefficients
    return f"{_float(first)} + s * ({_horner(np.array(rest))})" if rest else _float(first)

"""A teacher's file gives the width of its input and the names of its outputs, and not what they are wired to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from bcnoise.config.settings import Simulation
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import STATE, Part, Spaces

# The usual names of the actions. An earlier one is preferred, since ML-Agents also gives a sample of them.
ACTION_NAMES = ("deterministic_continuous_actions", "actions", "action", "continuous_actions")
# ML-Agents describes its file in outputs, which have the size of a single action.
DESCRIPTIONS = (
    "version_number",
    "memory_size",
    "is_continuous_control",
    "action_output_shape",
    "continuous_action_output_shape",
    "discrete_action_output_shape",
)


@dataclass(frozen=True)
class Wiring:
    """A wiring holds --expert-reads and --expert-output. What it leaves open is found from the widths and names."""

    reads: tuple[str, ...] = ()
    output: str | None = None

    @classmethod
    def of(cls, settings: Simulation) -> Self:
        return cls(settings.expert_reads, settings.expert_output)


@dataclass(frozen=True)
class Reading:
    """A reading holds a teacher's own spaces, whose parts are in the order in which it takes them."""

    spaces: Spaces
    found_unasked: bool = True

    @property
    def mark(self) -> bytes:
        """Return what it adds to the teacher's fingerprint."""
        return b"" if self.found_unasked else f"reads {self.spaces.names}".encode()


def parts_named(keys: Sequence[str], spaces: Spaces) -> tuple[Part, ...]:
    """Return the arrays that --expert-reads names, in its order. A key stands for all of the keys inside it."""
    chosen: list[Part] = []
    for key in keys:
        named = [part for part in (*spaces.parts, *spaces.images) if f"{part.name or STATE}.".startswith(f"{key}.")]
        if not named:
            raise InputError(f"--expert-reads {key}: there is no such key. Choose among {', '.join(spaces.names)}.")
        chosen += named
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--expert-reads {' '.join(keys)} names a key twice.")
    return tuple(chosen)


def reading_only(parts: Sequence[Part], spaces: Spaces, subject: str) -> Spaces:
    """Return the spaces of a network that takes these parts side by side. It can take pixels only with all the rest."""
    everything = spaces.flat_images()
    if tuple(parts) == everything.parts:
        return everything
    if image := next((part for part in parts if part not in spaces.parts), None):
        raise InputError(
            f"{subject} would read the image {image.name} without the rest of the observation, which is not "
            "supported. Give a function that takes the observation and calls the network."
        )
    return replace(everything, parts=tuple(parts))


def reading_for(widths: Collection[int], spaces: Spaces, keys: Sequence[str], subject: str) -> Reading:
    """Find what a network with an input of one of these `widths` reads: the `keys`, or else the only thing that fits.

    That is the whole observation, or one key of a Dict.
    """
    choices = dict.fromkeys([spaces.flat_images().parts, *((part,) for part in spaces.parts)])
    fitting = [parts for parts in choices if width_of(parts) in widths]
    takes = f"{subject} takes {_in_words(widths)} numbers"
    if keys:
        chosen = parts_named(keys, spaces)
        if width_of(chosen) not in widths:
            raise InputError(f"{takes}, and --expert-reads {' '.join(keys)} has {width_of(chosen)}. {sizes_of(spaces)}")
        return Reading(reading_only(chosen, spaces, subject), found_unasked=fitting == [chosen])
    if len(fitting) > 1:
        names = [" ".join(part.name for part in parts) for parts in fitting]
        raise InputError(
            f"{takes}, and several keys fit that: {', '.join(names)}. Name the right one with --expert-reads."
        )
    if not fitting:
        fault = f"{takes}, and an observation has {spaces.flat_images().observation_size} numbers."
        if spaces.keyed:
            raise InputError(
                f"{fault} {sizes_of(spaces)} If it takes several keys side by side, name them in its order with "
                "--expert-reads."
            )
        raise InputError(f"{fault} It belongs to another environment, or was trained behind a wrapper.")
    return Reading(reading_only(fitting[0], spaces, subject))


def reading_of_recorded_keys(parts: Sequence[Part], spaces: Spaces, keys: Sequence[str], subject: str) -> Spaces:
    """Return the spaces of a network that records its own keys, or refuse if the observation lacks one of them."""
    if missing := next((part for part in parts if part not in spaces.flat_images().parts), None):
        raise InputError(
            f"{subject} takes the key {missing.name} with {missing.size} numbers in the shape {missing.shape}, which "
            f"the observation does not have. {sizes_of(spaces)}"
        )
    if keys and set(parts_named(keys, spaces)) != set(parts):
        names = ", ".join(part.name for part in parts)
        raise InputError(f"{subject} records that it reads {names}. Leave out --expert-reads.")
    return reading_only(parts, spaces, subject)


def width_of(parts: Sequence[Part]) -> int:
    return sum(part.size for part in parts)


def sizes_of(spaces: Spaces) -> str:
    """Return a sentence that gives the width of each key."""
    listed = ", ".join(f"{part.name or STATE} has {part.size}" for part in spaces.flat_images().parts)
    return f"Of the observation's keys, {listed}."


def _in_words(widths: Collection[int]) -> str:
    return str(min(widths)) if len(widths) == 1 else f"{min(widths)} or more"


def usual_output(sizes: Mapping[str, int], actions: int) -> str | None:
    """Return the output that is taken unasked: the one with a usual name, or else the only one of the right size."""
    by_name = [name for usual in ACTION_NAMES for name in sizes if name.lower() == usual]
    fitting = [name for name in by_name or sizes if sizes[name] == actions and name not in DESCRIPTIONS]
    is_clear = len(fitting) == 1 or bool(fitting and by_name)
    return fitting[0] if is_clear else None


def output_for(sizes: Mapping[str, int], actions: int, asked: str | None, subject: str) -> str:
    """Return the name of the output that holds the actions. `sizes` has the number of values in each output."""
    listed = ", ".join(f"{name} has {size}" for name, size in sizes.items())
    if asked is not None:
        if sizes.get(asked) != actions:
            raise InputError(
                f"--expert-output {asked}: {subject} has no output of that name with {actions} actions. Of its "
                f"outputs, {listed}."
            )
        return asked
    if usual := usual_output(sizes, actions):
        return usual
    fitting = [name for name, size in sizes.items() if size == actions and name not in DESCRIPTIONS]
    if len(fitting) > 1:
        raise InputError(
            f"{subject} has several outputs that could be the actions: {', '.join(fitting)}. Name the right one with "
            "--expert-output."
        )
    raise InputError(f"{subject} has no output of {actions} actions. Of its outputs, {listed}.")


def output_mark(sizes: Mapping[str, int], actions: int, output: str) -> bytes:
    """Return what the choice of an output adds to the teacher's fingerprint."""
    return b"" if output == usual_output(sizes, actions) else f"output {output}".encode()

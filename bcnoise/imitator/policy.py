"""An imitator is an encoder and a head, with the window and the scalings that it was trained with."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcnoise.core.column_names import names_of_observations
from bcnoise.core.episodes import Episode, plain_task
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, write_file
from bcnoise.core.notices import warn
from bcnoise.core.objects import short_name
from bcnoise.core.policy import Act
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.imitator.admission import FAR, Admission
from bcnoise.imitator.drivers import by_keys
from bcnoise.imitator.encoders.base import Encoder
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.familiarity import Familiarity
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Head, Predict
from bcnoise.imitator.own_code import blaming_head
from bcnoise.imitator.planning import Planning
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.shapes import NetworkShape, stacked
from bcnoise.imitator.smoothing import Smoothing
from bcnoise.imitator.watching import Watched
from bcnoise.imitator.windows import Window


@dataclass(frozen=True, eq=False, repr=False)
class Imitator(Planning):
    """An imitator scales the window, lets the head ask the encoder, unscales, adds the origins and clips.

    An SB3 agent's actor is read into the same form.
    """

    encoder: Encoder
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    window: Window = Window()  # noqa: RUF009
    head: Head = HEADS["mse"]
    origin: Json = field(default_factory=dict)  # how it was made, which has no effect on its actions
    known_as: str | None = None  # the fingerprint under which stored work knows it, if that is not its own
    task: str | None = None  # that it is told, if its window has several
    familiarity: Familiarity | None = None  # with its recordings, if it has learnt from some

    def __post_init__(self) -> None:
        for scaling, size in zip((self.inputs, self.outputs), self.window.sizes(self.spaces), strict=True):
            if not scaling.centre.shape == scaling.scale.shape == (size,):
                raise ValueError("the normalisation does not have the network's size")
        finite = (self.inputs.centre, self.outputs.centre, self.outputs.scale)
        if np.isnan(self.inputs.scale).any() or not np.isfinite(np.concatenate(finite)).all():
            raise ValueError("the normalisation is not finite")
        if not self.inputs.scale.all():
            raise ValueError("the normalisation divides by zero")
        anchors = self.window.anchors
        if anchors and (len(anchors) != self.spaces.action_size or max(anchors) >= self.spaces.observation_size):
            raise ValueError("the actions are offsets from columns that it does not have")
        smoothing = self.window.smoothing or Smoothing()
        if len(smoothing.steps) not in (0, self.spaces.action_size):
            raise ValueError("its limits are not for its actions")
        followed = [angle.follows for angle in self.window.acted.angles if angle.follows is not None]
        used = ([*self.window.observed.columns, *followed, *smoothing.joints], self.window.acted.columns)
        if any(max(columns, default=-1) >= size for columns, size in zip(used, self.spaces.sizes, strict=True)):
            raise ValueError("an angle, a quaternion or a joint is in columns that it does not have")

    def __repr__(self) -> str:
        settings = self.window.model_dump(exclude_defaults=True, exclude={"smoothing"})
        window = "".join(f", {name}={value}" for name, value in settings.items())
        return f"Imitator({self.encoder!r}, {self.head.name}{window})"

    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        features = self.inputs.apply(self.window.features(seen))
        if self.window.tasks:
            features = np.hstack([features, np.tile(self.window.marks(self.task), (len(seen), 1))])
        predict = self.encoder.predictor(features, {name: stacked(batch) for name, batch in frames.items()})
        scaled = actions_of(self.head, predict, None if noise is None else noise.reshape(len(seen), -1))
        targets = self.outputs.undo(scaled).reshape(len(seen), self.window.chunk, self.spaces.action_size)
        return self.spaces.clip(self.window.actions(targets, seen[:, -1]))

    def begin(self, seeds: Sequence[int]) -> Act:
        self.window.marks(self.task)  # which refuses to start without a task
        return super().begin(seeds)

    def as_in(self, episode: Episode) -> Self:
        if self.window.tasks and self.task is None and episode.task is not None:
            return self.for_task(episode.task)
        return self

    def for_task(self, task: str) -> Self:
        if self.window.tasks:
            self.window.marks(str(task))
            return replace(self, task=str(task))
        learnt = self.origin.get("tasks", [])
        if [plain_task(one) for one in learnt] != [plain_task(str(task))]:
            known = f" It has learnt from {', '.join(map(repr, learnt))}." if learnt else ""
            raise InputError(f"This policy cannot be told its task, so it cannot do {task!r} on request.{known}")
        return self

    def act(self, observations: Array) -> Array:
        if self.plain_dense is None:
            return super().act(observations)
        return self.spaces.clip(self.outputs.undo(self.plain_dense(self.inputs.apply(observations))))

    @property
    def samples(self) -> bool:
        return self.head.samples

    @property
    def shape(self) -> NetworkShape:
        return NetworkShape.of(self.spaces, self.window, self.head)

    @property
    def dense(self) -> Dense | None:
        """Return the dense network, if nothing else is needed to compute the standardised actions."""
        return self.encoder.as_dense if self.head.outputs_are_actions else None

    @cached_property
    def plain_dense(self) -> Dense | None:
        """Return the dense network, if it alone maps one observation to one action."""
        return self.dense if self.maps_rows and not self.window.recodes else None

    def jacobians(self, states: Array) -> Array:
        """Return the derivatives of a plain dense policy's actions, in the shape (states, actions, observations)."""
        assert self.plain_dense is not None
        scaled = self.inputs.apply(states)
        actions = self.outputs.undo(self.plain_dense(scaled))
        unclipped = (self.spaces.low < actions) & (actions < self.spaces.high)
        by_action = (unclipped * self.outputs.scale)[:, :, None]
        return np.asarray(by_action * self.plain_dense.jacobians(scaled) / self.inputs.scale)

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    def executing(self, count: int) -> Self:
        """Return the same policy, running `count` actions of its chunk before it looks again."""
        window = Window.model_validate(self.window.to_json() | {"execute": count})
        return self if window == self.window else replace(self, window=window, known_as=None)

    def unsmoothed(self) -> Self:
        """Return the policy that runs the same plans as they are."""
        return replace(self, window=self.window.replace(smoothing=None), spaces=self.planned_in)

    @property
    def planned_in(self) -> Spaces:
        """Return its spaces with the box that its plans are clipped to."""
        return (self.window.smoothing or Smoothing()).planned_in(self.spaces)

    def confined_to(self, spaces: Spaces) -> Self:
        """Return the policy that plans within this narrower box.

        If an episode starts with a joint a little outside it, the actions lead there at their usual pace.
        """
        smoothing = self.window.smoothing
        if smoothing is None or not smoothing.joints:
            return self.with_spaces(spaces)
        first = self._first_check()
        joints = list(smoothing.joints)
        low = np.minimum(spaces.low, (first.low - FAR * first.widths)[joints])
        high = np.maximum(spaces.high, (first.high + FAR * first.widths)[joints])
        goals = tuple(spaces.low.tolist()), tuple(spaces.high.tolist())
        window = self.window.replace(smoothing=smoothing.replace(goals=goals))
        return replace(self, window=window, spaces=spaces.with_box(self.spaces.clip(low), self.spaces.clip(high)))

    @property
    def parameters(self) -> int:
        return self.encoder.parameters

    @property
    def scalings(self) -> dict[str, Array]:
        return self.inputs.tensors("inputs") | self.outputs.tensors("outputs")

    @property
    def fingerprint(self) -> str:
        """Digest what decides the actions.

        Stored work names its expert by this, so a new part may count only for the policies that have it.
        """
        if self.known_as:
            return self.known_as
        structure, weights = self.encoder.identity()
        structure["spaces"] = self.spaces.to_json()
        if self.window != Window():
            structure["window"] = self.window.model_dump(mode="json", exclude_defaults=True)
        if self.task is not None:
            structure["task"] = plain_task(self.task)
        if not self.head.outputs_are_actions:
            structure["head"] = short_name(self.head.name)
        digest = hashlib.sha256(json.dumps(structure).encode())
        for content in (*(tensor.tobytes() for tensor in self.scalings.values()), *weights):
            digest.update(content)
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        from bcnoise.imitator.files import policy_file_of  # which imports this module

        write_file(path, policy_file_of(self))

    @property
    def trained_range(self) -> tuple[Array, Array] | None:
        """Return the lowest and highest value of each observed column in training, if they were recorded."""
        recorded = self.origin.get("observed_range")
        return None if recorded is None else (np.array(recorded[0], float), np.array(recorded[1], float))

    @property
    def ignored(self) -> Array:
        """Say for each observed column whether the network gets nothing of it."""
        return np.asarray(np.isinf(self.inputs.scale[: self.spaces.observation_size]))

    @cached_property
    def observation_names(self) -> list[str]:
        """Name the columns that it reads, in their order."""
        spaces = self.spaces
        names = names_of_observations(spaces.recorded, self.origin.get("observation_columns"))
        return [names[at] for at in spaces.recorded_columns]

    @property
    def action_names(self) -> list[str] | None:
        """Name its actions in their order, if its recordings did."""
        return self.origin.get("action_names")

    @property
    def fps(self) -> float | None:
        """Return the steps in a second of its recordings, if they said so."""
        return self.origin.get("fps")

    @property
    def cameras(self) -> dict[str, Json]:
        """Give the shape that each camera's frames are resized to, and their order of colours if that is known."""
        return {part.name: {"shape": part.shape, "colours": self.origin.get("colours")} for part in self.spaces.images}

    @cached_property
    def admission(self) -> Admission | None:
        """Return the check of an episode's first observation, if it has learnt from recordings."""
        is_from_recordings = self.origin.get("train") and not self.origin.get("expert")
        return self._first_check() if is_from_recordings and self.trained_range is not None else None

    def _first_check(self) -> Admission:
        assert self.trained_range is not None
        seen = np.vstack([*self.trained_range, *([self.familiarity.vectors] if self.familiarity else [])])
        low = seen.min(axis=0)
        high = seen.max(axis=0)
        steers = ~self.ignored & (high > low)
        limited = steers.copy()
        limited[list((self.window.smoothing or Smoothing()).joints)] = True
        steers[self.window.observed.columns] = limited[self.window.observed.columns] = False
        return Admission(self.observation_names, list(self.cameras), low, high, steers, limited, self.familiarity)

    def believes(self, vectors: Array) -> Array:
        if self.admission is None:
            return super().believes(vectors)
        return np.asarray(~self.admission.faults(vectors).any(axis=1))

    def episode(self, seed: int | None = None, *, task: str | None = None, check: bool = True) -> Watched:
        return Watched(self, self.begin_one(seed, task), self.admission, check)

    def checked(self, observations: Any) -> tuple[Array, dict[str, Array]]:
        has_names = self.spaces.recorded.keyed or self.spaces.images or self.origin.get("observation_columns")
        if has_names and isinstance(observations, Mapping):
            observations = by_keys(observations, self.spaces, self.observation_names)
        return super().checked(observations)

    def notice(self, vectors: Array) -> None:
        """Warn once. The very first observation is likely to be a start, and is checked as one."""
        said = self._said
        if self.admission is None or any(said):
            return
        rows = np.atleast_2d(vectors)
        suspects = rows[~self.believes(rows)]
        for row in (suspects if said or len(suspects) else rows)[:1]:
            said.append(self.admission.why_refused(row, []))
            if said[-1]:
                warn(f"{said[-1]} The action is a guess, and policy.episode() would refuse to start there.")

    @cached_property
    def _said(self) -> list[str | None]:
        """Hold what it has found of the observations that it has checked outside an episode."""
        return []

    def outside_training(self, observations: Any) -> Array:
        """Say for each column of an observation or a batch whether it lies outside the range that was trained on.

        There the action is a guess. Inside every column's range, a combination of values may still be new.
        """
        if self.trained_range is None:
            raise InputError("This policy does not record the range that it was trained on. Train it again.")
        vectors, _ = self.checked(observations)
        low, high = self.trained_range
        return np.asarray((vectors < low) | (vectors > high))


def actions_of(head: Head, predict: Predict, noise: Array | None) -> Array:
    """Let a head act on arrays. One that takes only tensors is given those."""
    if head.acts_on_arrays:
        return np.asarray(head.act(predict, noise))
    import torch

    def on_tensors(*added: torch.Tensor) -> torch.Tensor:
        return torch.tensor(predict(*(columns.numpy() for columns in added)), dtype=torch.float32)

    draws = None if noise is None else torch.tensor(noise, dtype=torch.float32)
    with blaming_head(head, "to act"), torch.no_grad():
        return np.asarray(head.act(on_tensors, draws).numpy())

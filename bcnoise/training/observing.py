"""The flags choose what an imitator sees of the recorded observations, and so give its blueprint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from bcnoise.config.settings import Fitting, Seeing, StudySettings, TrainSettings
from bcnoise.config.validation import flag
from bcnoise.core.circles import Circles
from bcnoise.core.column_names import matching
from bcnoise.core.errors import InputError
from bcnoise.core.images import as_last, with_side
from bcnoise.core.notices import tell
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import CAMERA, STATE, Part, Spaces
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.encoders.backbone import Backbone
from bcnoise.imitator.encoders.feature_cache import check_folder_for_features
from bcnoise.imitator.encoders.own import OwnModel
from bcnoise.imitator.own_code import head_named
from bcnoise.imitator.windows import Window

if TYPE_CHECKING:
    from bcnoise.datasets.audit.view import View  # which imports Gymnasium, and a fit needs none

S = TypeVar("S", TrainSettings, StudySettings)

# A simulator has these keys for training alone, and a deployed policy would not get them.
_PRIVILEGED = ("privileged*", "critic", "teacher")
_backbone = lru_cache(1)(Backbone.from_timm)  # a study's arms share theirs


def observing_as_its_teacher(given: S, recorded: Spaces, reads: Sequence[str] | None) -> S:
    """Fill in --observe with the keys that the expert `reads`, or with all if that is unknown, less privileged ones.

    Work that is resumed or repeated keeps what it had, and a camera that the user adds is what the imitator sees.
    """
    is_settled = given.observe or given.resume or given.provenance.saw_everything
    if is_settled or not recorded.keyed or recorded.without_camera().images != recorded.images:
        return given
    allowed = [name for name in recorded.names if not _is_privileged(name)]
    if not allowed:
        raise InputError(
            f"Every key of the observation is privileged: {', '.join(recorded.names)}. Say which of them the imitator "
            "may see with --observe."
        )
    shared = [name for name in allowed if name in (reads or ())]
    chosen = shared or allowed
    if chosen == recorded.names:
        return given
    unseen = ", ".join(name for name in recorded.names if name not in chosen)
    seen = f"The imitator sees {', '.join(chosen)}"
    if set(chosen) == set(reads or ()):
        tell(f"{seen}, as its expert does, and not {unseen}. --observe chooses otherwise.")
    else:
        teacher = f" Its expert reads {', '.join(reads)}." if reads else ""
        tell(f"{seen}, and not {unseen}.{teacher} --observe chooses otherwise.")
    return given.model_copy(update={"observe": tuple(chosen)})


def _is_privileged(name: str) -> bool:
    return any(fnmatchcase(key, pattern) for key in name.lower().split(".") for pattern in _PRIVILEGED)


def blueprint_for(
    settings: Fitting, recorded: Spaces, view: View | None = None, backbone: Backbone | None = None
) -> Blueprint:
    """Make the imitator's blueprint, and refuse a model or a head of the user's that cannot be made or trained.

    `view` has the audit's repairs, if it learns from stored episodes. Without a `backbone`, --encoder's is fetched.
    """
    spaces = observed_spaces(settings, recorded, view)
    columns = spaces.recorded_columns
    model = OwnModel.named(settings.model, settings.model_kwargs) if settings.model else None
    window = Window(
        history=settings.history,
        chunk=settings.chunk,
        execute=settings.execute or max(settings.chunk // 2, 1),
        anchors=_anchors(_Finder(recorded, view), settings.relative_to, columns),
        sequence=model is not None and model.takes_sequence,
    )
    parked: tuple[int, ...] = ()
    if view:
        window = window.replace(observed=view.observed.among(columns), acted=_acted(view, columns), tasks=view.tasks)
        parked = tuple(at for at, column in enumerate(columns) if column in view.parked)
    blueprint = Blueprint(settings, spaces, window, head_named(settings.head), model, parked)
    if settings.encoder:
        check_folder_for_features()
        side = max(max(as_last(part.shape)[:2]) for part in spaces.images)
        blueprint = replace(blueprint, backbone=backbone or _backbone(settings.encoder, side))
    if blueprint.has_own_code:
        from bcnoise.training.loss import check_trainable  # a study imports torch only where it must

        check_trainable(blueprint)
    return blueprint


def _acted(view: View, columns: list[int]) -> Circles:
    """Number the column that each angle follows as the imitator does, if it sees that column."""
    places = {column: at for at, column in enumerate(columns)}
    angles = [one if one.follows is None else one.replace(follows=places.get(one.follows)) for one in view.acted.angles]
    return view.acted.replace(angles=tuple(angles))


def observed_spaces(settings: Seeing, recorded: Spaces, view: View | None = None) -> Spaces:
    """Return the imitator's own spaces."""
    finder = _Finder(recorded, view)
    if settings.observe:
        columns, images = finder.find("--observe", settings.observe)
        columns = sorted(set(columns))
    elif recorded.without_camera().images != recorded.images:
        columns, images = finder.find("--camera", [CAMERA])
    else:
        columns = list(range(recorded.observation_size))
        images = list(recorded.images)
    if view and view.hidden:
        columns = [column for column in columns if column not in view.hidden]
        if not (columns or images):
            raise InputError("All that --observe names repeats the action of its own row. Name other observations.")
    for_images = [name for name in ("image_size", "random_shift", "encoder") if getattr(settings, name)]
    for_images += settings.provenance.named & {"keypoints"}
    if for_images and not images:
        raise InputError(f"{flag(for_images[0])} is for images, and the imitator sees none.")
    if settings.image_size:
        images = [Part(part.keys, with_side(part.shape, settings.image_size)) for part in images]
    return replace(finder.reading(columns), images=tuple(images), form=())


class _Finder:
    """A finder looks up columns and images by their keys, their recorded names or their numbers."""

    def __init__(self, recorded: Spaces, view: View | None) -> None:
        self.recorded = recorded
        self.joints = view.joints if view else ()
        self._column_names = (view.dataset.observation_columns or ()) if view else ()
        positions = recorded.named(np.arange(recorded.observation_size)[None])
        self._keys: dict[str, list[int]] = {name or STATE: at.ravel().tolist() for name, at in positions.items()}

    def find(self, flag: str, words: Sequence[str]) -> tuple[list[int], list[Part]]:
        columns: list[int] = []
        pictured: set[Part] = set()
        for word in [piece.strip() for given in words for piece in self._pieces(given)]:
            own_columns = self._columns(word)
            own_images = [part for part in self.recorded.images if _stands_for(word, part.name)]
            if not (own_columns or own_images):
                raise InputError(f"{flag} {word}: there is no such observation. {self._choices()}")
            columns += own_columns
            pictured.update(own_images)
        return columns, [part for part in self.recorded.images if part in pictured]

    def reading(self, columns: list[int]) -> Spaces:
        """Return the spaces of a policy that reads these columns. Whole keys keep their names."""
        recorded = self.recorded
        if len(columns) == recorded.observation_size:
            return recorded
        parts = tuple(part for part in recorded.parts if set(self._keys[part.name or STATE]) <= set(columns))
        if sum(part.size for part in parts) < len(columns):
            parts = (Part((), (len(columns),)),)
        return replace(recorded, parts=parts, whole=recorded.parts, columns=tuple(columns))

    def _pieces(self, word: str) -> list[str]:
        return [word] if word in (*self._keys, *self._column_names) else list(filter(None, word.split(",")))

    def _columns(self, word: str) -> list[int]:
        if word in self._keys:
            return self._keys[word]
        if word.isdecimal():
            return [int(word)] if int(word) < self.recorded.observation_size else []
        by_key = [at for name, own in self._keys.items() if _stands_for(word, name) for at in own]
        return by_key or matching(self._column_names, word)

    def _choices(self) -> str:
        size = self.recorded.observation_size
        choices = [f"the keys {', '.join(self.recorded.names)}"]
        if size:
            choices.append(f"the column numbers from 0 to {size - 1}")
        if self._column_names:
            choices.append(f"the columns {', '.join(self._column_names)}")
        return f"Choose among {', or '.join(choices)}."


def _stands_for(word: str, name: str) -> bool:
    """Say whether a word stands for a name. A key stands for all of the keys inside it, and may be a pattern."""
    return name == word or name.startswith(f"{word}.") or fnmatchcase(name, word)


def _anchors(finder: _Finder, words: Sequence[str], observed: list[int]) -> tuple[int, ...]:
    if not words:
        return ()
    columns, images = finder.find("--relative-to", words)
    actions = finder.recorded.action_size
    if images or len(columns) != actions:
        given = "an image" if images else f"{len(columns)} numbers"
        raise InputError(f"--relative-to names {given}, and needs one number for each of the {actions} actions.")
    if len(words) == 1 and "," not in words[0] and sorted(columns) == sorted(finder.joints):
        columns = list(finder.joints)  # one key or pattern gives no order of the user's own
    if unseen := [at for at in columns if at not in observed]:
        raise InputError(
            f"--relative-to names column {unseen[0]}, which the imitator does not see. Add it to --observe."
        )
    return tuple(observed.index(at) for at in columns)


def unseen_by_the_imitator(
    blueprint: Blueprint, recorded: Spaces, expert: Policy, reads: Sequence[str] | None
) -> list[str]:
    """Name what the expert may go by and the imitator does not get. `reads` are the expert's keys, if known."""
    own = blueprint.spaces
    seen = set(own.recorded_columns)
    unseen = []
    for name, positions in recorded.named(np.arange(recorded.observation_size)[None]).items():
        missing = [at for at in positions.ravel().tolist() if at not in seen]
        if not missing or (reads and name not in reads):
            continue
        whole_key = name and len(missing) == positions.size
        unseen.append(f"the key {name}" if whole_key else f"the columns {', '.join(map(str, missing))}")
    read_images = [part.name for part in recorded.without_camera().images if not reads or part.name in reads]
    unseen += [f"the image {name}" for name in read_images if name not in own.names]
    if not expert.replayable:
        unseen.append("the simulator's info")
    elif expert.why_it_has_memory:
        unseen.append("earlier steps")
    return unseen

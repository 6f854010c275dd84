"""A recipe is a named set of defaults. It is chosen by what is learnt from, and never by another flag."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bcnoise.core.lerobot import JOINTS

_USUAL: dict[str, Any] = {
    "optimizer": "adam",
    "steps": 15_000,
    "batch_size": 256,
    "lr": 0.01,
    "weight_decay": 0.0,
    "gradient_clip": None,
    "hidden": (128, 128),
    "activation": "silu",
    "relative_to": (),
    "head": "mse",
    "eval_episodes": 100,
    "monitor_episodes": 10,
}
# SOAP gains where a label is an exact function of the input. It did not on people's recordings.
_FROM_AN_EXPERT = {"optimizer": "soap", "steps": 4000}
# An imitator strays to states in which the expert jumps or flails. A squared error would spend the network on those.
_FROM_ITS_OWN_STATES = _FROM_AN_EXPERT | {"head": "l1", "hidden": (128, 128, 128), "lr": 0.007}
# With a target, the updates are an upper limit, and the evaluation's episodes are those of the last test.
_TO_A_TARGET = {"steps": 60_000, "eval_episodes": 50}
# An update, and a step of the environment, each cost about ten times as much with images.
_FROM_PICTURES = {
    "optimizer": "soap",
    "steps": 4000,
    "hidden": (256, 256, 256),
    "batch_size": 64,
    "lr": 0.002,
    "activation": "relu",
    "eval_episodes": 50,
    "monitor_episodes": 4,
}
# Where a robot's actions are targets close to its joints, a network that has learnt nothing should hold still.
_FROM_JOINTS = {"relative_to": (JOINTS,)}
_FEWEST_STEPS = 1000


@dataclass(frozen=True)
class Recipe:
    """A recipe holds the defaults for one kind of training data."""

    name: str
    purpose: str  # completes the sentence "It is for ..."
    values: Mapping[str, Any]
    passes: int | None = None  # over the labels, after which training ends short of its steps

    def values_for(self, labels: int | None) -> dict[str, Any]:
        """Give the values for a dataset of so many labels, if their number is known."""
        values = dict(self.values)
        if self.passes and labels:
            steps = max(self.passes * labels // values["batch_size"], _FEWEST_STEPS)
            values["steps"] = min(steps, values["steps"])
        return values


_ROWS = (
    Recipe("expert", "a controller or an agent", _USUAL | _FROM_AN_EXPERT),
    Recipe("recordings", "imported recordings", _USUAL),
    # At the usual rate and length, a few demonstrations are memorised before the first validation.
    Recipe("joints", "recordings whose actions follow the joints", _USUAL | _FROM_JOINTS | {"lr": 0.001}, passes=100),
    Recipe("pictures", "an imitator that sees images", _USUAL | _FROM_PICTURES),
    Recipe("joints-pictures", "such recordings with images", _USUAL | _FROM_PICTURES | _FROM_JOINTS),
    Recipe("target", "rounds until a target is shown", _USUAL | _FROM_ITS_OWN_STATES | _TO_A_TARGET),
    Recipe("target-pictures", "such rounds with images", _USUAL | _FROM_PICTURES | _TO_A_TARGET),
)
RECIPES = {recipe.name: recipe for recipe in _ROWS}


def recipe_for(*, pictures: bool, expert: bool, joints: bool = False, target: bool = False) -> Recipe:
    """Choose by whether the imitator sees images, the actions follow the joints, and how the labels come about."""
    if target:
        return RECIPES["target-pictures" if pictures else "target"]
    if pictures:
        return RECIPES["joints-pictures" if joints else "pictures"]
    if joints:
        return RECIPES["joints"]
    return RECIPES["expert" if expert else "recordings"]

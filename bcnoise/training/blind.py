"""Whether cameras help is shown by a second imitator, which learns the same recordings without them."""

from dataclasses import replace

from bcnoise.config.recipes import recipe_for
from bcnoise.config.settings import TrainSettings
from bcnoise.core.notices import collecting_warnings, tell
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.workers import Workers
from bcnoise.training.cloning import clone
from bcnoise.training.sources import Sources

_MOST_STEPS_FOR_EACH = 4  # update of the run's own, so that a short trial stays short


def blind_imitator(sources: Sources, workers: Workers) -> Imitator | None:
    """Train on the vectors alone, with the same window and head and with the recipe for vectors.

    That is only for recordings with cameras and vectors, which nothing can be run on, and for a new built-in network.
    """
    blueprint = sources.blueprint
    spaces = blueprint.spaces
    has_both = spaces.images and spaces.observation_size
    if sources.lessons is None or sources.env or not has_both or blueprint.model or blueprint.start:
        return None
    assert sources.stored is not None
    view = sources.lessons.view
    recipe = recipe_for(pictures=False, expert=sources.expert_record is not None, joints=bool(blueprint.window.anchors))
    values = recipe.values_for(view.steps)
    values["steps"] = min(values["steps"], _MOST_STEPS_FOR_EACH * sources.settings.steps)
    settings: TrainSettings = sources.settings.model_copy(update=values | {"select": "best"})
    spaces = replace(spaces, images=())
    blueprint = replace(blueprint, settings=settings, spaces=spaces, backbone=None, familiarity=None)
    tell("To find out whether the cameras help, a second imitator is trained without them.")
    with collecting_warnings(shown=False):
        fitted = clone(replace(sources, settings=settings, blueprint=blueprint), sources.stored, workers).fit
    return fitted.best_policy or fitted.policy

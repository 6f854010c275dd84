"""`--init` starts from a trained policy, which then decides what the network is and what it sees."""

from dataclasses import replace

from bcnoise import migrations
from bcnoise.config.runs import policy_file
from bcnoise.config.settings import TrainSettings
from bcnoise.config.validation import flag, validate
from bcnoise.core.episodes import plain_task
from bcnoise.core.errors import InputError
from bcnoise.core.objects import short_name
from bcnoise.datasets.audit.view import View, listed
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.files import read_policy
from bcnoise.imitator.own_code import Confirmed
from bcnoise.imitator.policy import Imitator

_OF_ITS_PICTURES = ("image_size", "keypoints", "encoder")
_OF_THE_NETWORK = (
    "hidden",
    "activation",
    "history",
    "chunk",
    "observe",
    "relative_to",
    "model_kwargs",
    *_OF_ITS_PICTURES,
)
_OF_ITS_CODE = ("model", "head")


def policy_to_start_from(given: TrainSettings) -> Imitator | None:
    if given.init is None:
        return None
    start = read_policy(policy_file(given.init), Confirmed.by(given))
    if not start.origin.get("train"):
        raise InputError(f"--init needs a policy that bcnoise has trained, and {given.init} is not one.")
    return start


def as_its_start(given: TrainSettings, start: Imitator) -> TrainSettings:
    """Take the network's settings from the policy, and refuse a flag that asks for another."""
    assert given.init is not None
    saved = migrations.network_settings(start.origin["settings"])
    if start.encoder.as_dense:  # which a run with a target may have widened
        saved["hidden"] = start.encoder.as_dense.widths[1:-1]
    theirs = {name: saved.get(name) for name in (*_OF_THE_NETWORK, *_OF_ITS_CODE, "execute") if name in saved}
    own = validate(TrainSettings, {"data": given.init} | theirs)
    for name in given.model_fields_set & {*_OF_THE_NETWORK, *_OF_ITS_CODE}:
        ours = getattr(given, name)
        is_the_same_class = name in _OF_ITS_CODE and short_name(str(ours)) == short_name(str(getattr(own, name)))
        if ours != getattr(own, name) and not is_the_same_class and name != "model_kwargs":
            raise InputError(f"{flag(name)} is {saved.get(name)} in {given.init}, and --init keeps it. Leave it out.")
    inherited = {name: getattr(own, name) for name in theirs if name not in given.model_fields_set}
    inherited |= {"model_kwargs": own.model_kwargs | given.model_kwargs, "init": given.init.absolute()}
    validate(TrainSettings, given.model_dump(exclude_unset=True) | inherited)
    return given.model_copy(update=inherited).with_provenance(replace(given.provenance, saw_everything=True))


def starting_from(start: Imitator, blueprint: Blueprint, view: View | None) -> Blueprint:
    """Give the blueprint the policy's own window, and refuse data that need a repair which the policy lacks."""
    init = blueprint.settings.model_dump()["init"]
    recorded = blueprint.spaces.recorded
    difference = start.spaces.recorded.mismatch(recorded)
    if difference or start.spaces.images != blueprint.spaces.images:
        raise InputError(f"{init} does not fit this run's episodes: it has {difference or 'other images'}.")
    if view and (lack := _what_it_lacks(start, blueprint, view)):
        raise InputError(f"--init cannot go on from {init}: {lack}. Train anew on all of the recordings.")
    window = start.window.replace(execute=blueprint.window.execute, smoothing=None)
    spaces = start.spaces.with_box(blueprint.spaces.low, blueprint.spaces.high)
    return replace(blueprint, spaces=spaces, window=window, parked=(), start=start)


def _what_it_lacks(start: Imitator, blueprint: Blueprint, view: View) -> str | None:
    read = start.spaces.recorded_columns
    ours = blueprint.window
    theirs = start.window
    known = set(map(plain_task, theirs.tasks or start.origin.get("tasks", ())))
    tasks = view.task_counts
    if (theirs.tasks or view.tasks) and not (theirs.tasks and tasks and known >= set(map(plain_task, tasks))):
        return (
            f"it is told {listed(theirs.tasks or ['no task'])}, and these episodes have {listed([*tasks] or ['none'])}"
        )
    if leaks := [view.observation_names[at] for at in read if at in view.hidden]:
        return f"it reads {listed(leaks)}, which repeats the action"
    wraps = set(view.observed.among(read).columns) - set(theirs.observed.columns)
    if wraps or set(ours.acted.columns) - set(theirs.acted.columns):
        return "it has not learnt on the circle the angles that wrap around here"
    ignored = [
        at for at, is_ignored in zip(read, start.ignored, strict=True) if is_ignored and view.ranges[0].width[at]
    ]
    if moving := [view.observation_names[at] for at in ignored if at not in view.parked]:
        return f"it gets nothing of {listed(moving)}, which moves here"
    return None

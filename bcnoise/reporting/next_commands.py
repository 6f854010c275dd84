"""Word the step that comes after a result, with the one command that takes it."""

import json
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bcnoise.config.settings import MAX_EPISODES, MAX_HISTORY, EvalSettings, Settings, TrainSettings
from bcnoise.config.trust import code_flags, names_path
from bcnoise.config.validation import flag
from bcnoise.config.yaml_files import CONFIG, python_objects
from bcnoise.core.files import Json
from bcnoise.core.objects import is_label
from bcnoise.evaluation.conclusions import conclude_study
from bcnoise.evaluation.next_steps import USUAL_SCORE, NextStep, more_episodes, next_step
from bcnoise.evaluation.ranking import lead_among
from bcnoise.evaluation.results import Comparison, RunResult
from bcnoise.evaluation.summaries import Study
from bcnoise.imitator.heads import HEADS
from bcnoise.reporting.study_text import arm_name
from bcnoise.sim.engines import engine_for

_OF_THE_TASK = (
    *("env", "env_kwargs", "max_episode_steps", "engine", "parallel_episodes", "open_loop", "guard"),
    *("expert", "statistics", "expert_reads", "expert_output", "success_key", "success_when", "success_return"),
)
_OF_THE_IMITATOR = (
    "camera",
    "observe",
    "image_size",
    "encoder",
    "history",
    "chunk",
    "execute",
    "model",
    "model_kwargs",
)
_OF_ITS_CODE = ("model", "head", "model_kwargs")
_SHORTEST_HISTORY = 4


class Next(NamedTuple):
    """This is what a page advises: a reason, and a command."""

    reason: str
    command: str


def command_line(name: str, flags: Json, *positional: str) -> str:
    """Write a command for the shell, or for Python if it needs objects that were given there."""
    objects = python_objects(flags)
    if objects or any(map(is_label, positional)):
        arguments = ["..." if is_label(word) else repr(word) for word in positional]
        arguments += [f"{key}={'...' if key in objects else repr(value)}" for key, value in flags.items()]
        return f"bcnoise.{'evaluate' if name == 'eval' else name}({', '.join(arguments)})"
    words = ["bcnoise", *name.split(), *positional]
    for key, value in flags.items():
        values = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
        words += [flag(key)] if value is True else [flag(key), *map(str, values)]
    return shlex.join(words)


def _to_repeat(settings: Json) -> Json:
    """Return the settings that a stored file cannot give, since they name code or are Python objects."""
    named = [key for key, value in settings.items() if code_flags({key: value})]
    return {key: settings[key] for key in (*named, *python_objects(settings))}


def _to_load(training: Json) -> Json:
    """Return those that `eval` and `export` ask for. The policy holds its encoder, and its model's other arguments."""
    paths = {key: value for key, value in (training.get("model_kwargs") or {}).items() if names_path(key, value)}
    return _to_repeat(training | {"encoder": None, "vary": None, "model_kwargs": paths})


def _chosen(model: type[Settings], settings: Json, names: Collection[str]) -> Json:
    """Return those of the settings that a command would not have anyway."""
    unasked = {name: model.model_fields[name].default for name in names}
    unasked |= {"expert": "bundled", "engine": engine_for(settings["env"]).name if settings.get("env") else None}
    return {name: settings[name] for name in names if settings.get(name) not in (None, [], {}, unasked[name])}


@dataclass(frozen=True)
class Subject:
    """The subject of a page is a run in its own folder, or a policy with the folder of its `evaluation`."""

    folder: Path
    training: Json  # empty for a policy from elsewhere
    evaluation: Json | None = None
    task: str | None = None  # the first, if it must be told one

    @property
    def policy(self) -> str:
        return str(self.evaluation["runs"][0] if self.evaluation else self.folder)

    def evaluated(self, **changes: object) -> str:
        """Return the command that evaluates it on other episodes."""
        if self.evaluation is None:
            return command_line("eval", _to_load(self.training) | changes, self.policy)
        return _evaluated_again(self.folder, self.evaluation, changes)

    def trained_again(self, **changes: object) -> str:
        return command_line("train", {"config": str(self.folder / CONFIG)} | _to_repeat(self.training) | changes)

    def exported(self) -> str:
        flags = _to_load({name: self.training.get(name) for name in _OF_ITS_CODE})
        if str(self.training.get("recipe")).startswith("joints"):
            return command_line("export", flags | {"format": "lerobot"}, self.policy)
        task = (self.evaluation or {}).get("task") or self.task
        return command_line("export", flags | ({"task": task} if task else {}), self.policy)

    def aimed_at(self, step: NextStep) -> str:
        """Return the command that trains anew on the same task, with the recipe for a target."""
        evaluated_on = {name: value for name, value in (self.evaluation or {}).items() if name in _OF_THE_TASK}
        settings = self.training | evaluated_on
        flags = _chosen(TrainSettings, settings, (*_OF_THE_TASK, *_OF_THE_IMITATOR))
        if settings.get("head") not in (None, *HEADS):
            flags["head"] = settings["head"]
        target = {"until_success": step.success} if step.success else {"until_score": USUAL_SCORE}
        return command_line("train", flags | target)


def _evaluated_again(folder: Path, evaluation: Json, changes: Json, *runs: str) -> str:
    """Return the command that evaluates the same policies from another seed, or else only these `runs`."""
    changes = changes if runs else {"seed": evaluation["seed"] + 1} | changes
    dropped = [name for name in (("repeat", "snapshots") if runs else ("repeat",)) if evaluation.get(name)]
    if dropped:  # which a flag cannot turn off in the stored file
        flags = _chosen(EvalSettings, evaluation, [name for name in evaluation if name not in ("runs", *dropped)])
        return command_line("eval", flags | changes, *(runs or evaluation["runs"]))
    flags = _to_repeat(evaluation)
    named = flags.pop("runs", ())
    return command_line("eval", {"config": str(folder / CONFIG)} | flags | changes, *(runs or named))


def after_a_run(result: RunResult, subject: Subject) -> Next:
    step = next_step(result)
    training = subject.training
    data = (subject.evaluation or {}).get("data") or training.get("data")
    match step.action:
        case "use it" if training:
            return Next("Export it, to run it without bcnoise. That needs the extra onnx.", subject.exported())
        case "try it" if training:
            reason = (
                "Only acting shows how good it is. Export it, run trials, and give their outcomes to bcnoise trials."
            )
            return Next(reason, subject.exported())
        case "aim at a target":
            goal = f"{100 * step.success:g}% success" if step.success else f"a score of {USUAL_SCORE}"
            return Next(f"Train in rounds until a test shows {goal}.", subject.aimed_at(step))
        case "raise the limits":
            limits = {name: 2 * training[name] for name in ("rounds", "episodes", "steps")}
            limits |= {"rounds": min(limits["rounds"], 1000), "episodes": min(limits["episodes"], MAX_EPISODES)}
            return Next("Train again with twice the rounds, episodes and updates.", subject.trained_again(**limits))
        case "show it more":
            history = min(max(2 * training["history"], _SHORTEST_HISTORY), MAX_HISTORY)
            reason = "Show it more past observations, from which it may infer what the expert sees."
            return Next(reason, subject.trained_again(history=history, queries=0))
        case "mend the environment":
            reason = "Make the episodes independent, with each start drawn in reset, and then evaluate it again."
            return Next(reason, subject.evaluated())
        case "define success":
            reason = "Nothing yet says how good is good enough. Put the return that counts as a success in place of R."
            return Next(reason, subject.evaluated(success_return="R"))
        case "look at the recordings" if data:
            reason = "Record more episodes, and first look for those that disagree with the rest."
            dataset = data[0] if isinstance(data, list) else data
            return Next(reason, command_line("data info", {"out": str(subject.folder / "recordings")}, dataset))
        case _ if result.counted is None:
            reason = "Only acting shows how good it is. Write the outcomes of some trials into a sheet, and judge them."
            return Next(reason, command_line("trials", {}, "trials.csv"))
        case _:
            episodes = step.episodes or more_episodes(result.evaluation.episodes)
            reason = f"Run it on {episodes:,} new episodes, which narrows the intervals."
            return Next(reason, subject.evaluated(episodes=episodes))


def after_a_comparison(result: Comparison, folder: Path, evaluation: Json) -> Next:
    lead = lead_among(result.runs)
    best = result.runs[0]
    if lead.strength == "not run":
        reason = "Errors rank policies only roughly. Run trials of them in turns, write a sheet, and judge it."
        return Next(reason, command_line("trials", {}, "trials.csv"))
    if lead.strength == "not shown":
        episodes = more_episodes(result.evaluation.episodes)
        reason = f"Compare them on {episodes:,} new episodes, which halves the intervals."
        return Next(reason, _evaluated_again(folder, evaluation, {"episodes": episodes}))
    reason = f"Evaluate {best.name} alone, on episodes that did not choose it."
    return Next(reason, _evaluated_again(folder, evaluation, {}, best.policy))


def after_a_study(result: Study, folder: Path, settings: Json) -> Next | None:
    if result.failed:
        flags = {"resume": str(folder)} | _to_repeat(settings)
        return Next("Run the tasks that failed again.", command_line("study", flags))
    conclusion = conclude_study(result)
    arms = [one.arm for one in conclusion.supported] or [one.arm for one in conclusion.leaders]
    if result.smallest:
        name = "the smallest guaranteed policy"
        file = result.smallest.file
        varied = result.smallest.varied
    elif arms and arms[-1].runs[0].file:
        name = f"a policy of the leading arm ({arm_name(arms[-1])})"
        file = arms[-1].runs[0].file
        varied = arms[-1].varied
    else:
        return None
    command = command_line("eval", _to_load(settings | varied), str(folder / file))
    return Next(f"Evaluate {name} on new episodes, for a report of its own.", command)

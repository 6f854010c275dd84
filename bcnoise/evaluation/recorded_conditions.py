"""A certificate from stored episodes is about their conditions, which must be the run's or named by the user."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from bcnoise import migrations
from bcnoise.config.settings import EvalSettings
from bcnoise.config.validation import flag
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json
from bcnoise.core.formats import POLICY_FILE
from bcnoise.core.notices import warn
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.unseen_episodes import training_dataset
from bcnoise.experts.candidates import Candidate
from bcnoise.sim.conditions import Conditions, all_in_words, in_words, own_arguments
from bcnoise.sim.ids import family


def training_conditions(candidate: Candidate) -> tuple[Conditions, bool]:
    """Return the conditions that a candidate was trained under, and whether they say what its time limit was."""
    origin = candidate.origin
    if origin.conditions is not None:
        return origin.conditions, bool(origin.conditions.engine or origin.conditions.max_episode_steps)

    def limit_of_its_dataset() -> int | None:
        dataset = training_dataset(candidate)
        return None if dataset is None else dataset.manifest.max_episode_steps

    with reading(Path(candidate.spec.text), POLICY_FILE.what):
        conditions = Conditions.model_validate(migrations.conditions(origin.env, origin.settings, limit_of_its_dataset))
    return conditions, conditions.max_episode_steps is not None


def changed_conditions(candidate: Candidate, now: Conditions) -> Json:
    """Return those of a candidate's training conditions that are known to be other ones `now`."""
    conditions, knows_time_limit = training_conditions(candidate)
    changed = conditions.values_unlike(now)
    return {name: value for name, value in changed.items() if knows_time_limit or name != "max_episode_steps"}


def conditions_of_episodes(
    dataset: Dataset, episodes: Sequence[Episode], given: EvalSettings, candidates: Sequence[Candidate]
) -> Conditions:
    """Return the conditions that these episodes certify under: the runs', or others that the user has named."""
    recorded = dataset.manifest.conditions
    for candidate in candidates:
        run, knows_time_limit = training_conditions(candidate)
        # Recordings that name no environment are taken to be from the one that is named, or the run's.
        asked = _as_named(run, given)
        found = recorded if recorded.env else asked.model_copy(update={"engine": None})
        limit = found.max_episode_steps if dataset.manifest.knows_time_limit else asked.max_episode_steps
        found = found.model_copy(update={"max_episode_steps": _time_limit_seen(dataset, episodes, limit)})
        if run.env and not knows_time_limit:
            warn(f"{candidate.name} does not record its time limit, so that of {dataset.folder} is not checked.")
            run = run.model_copy(update={"max_episode_steps": found.max_episode_steps})
        _check_named(dataset, found, candidate.name, run, given)
    return found


def _as_named(run: Conditions, given: EvalSettings) -> Conditions:
    named = given.model_dump(include={"env", "max_episode_steps", "engine"}, exclude_unset=True)
    return run.model_copy(update=named | {"env_kwargs": run.env_kwargs | given.env_kwargs})


def _time_limit_seen(dataset: Dataset, episodes: Sequence[Episode], declared: int | None) -> int | None:
    """Return the episodes' time limit. bcnoise's own ran under the declared one, and imported ones may show another."""
    if episodes[0].index is not None:
        return declared
    longest = max(map(len, episodes))
    at_longest = [episode for episode in episodes if len(episode) == longest and not episode.terminated]
    cut_there = len(at_longest) > 1 and (len(at_longest) == len(episodes) or at_longest[0].terminated is False)
    limit = longest if cut_there or (declared is not None and longest > declared) else declared
    if early := sum(e.terminated is False and len(e) < (limit or 0) for e in episodes):
        warn(
            f"{early:,} episodes of {dataset.folder} stop before {in_words('max_episode_steps', limit)} without "
            "terminating. If the recording cut them short, their returns are not those of whole episodes."
        )
    unsure = sum(e.terminated is None and len(e) < (limit or 0) for e in episodes)
    if unsure:
        warn(
            f"{unsure:,} of the {len(episodes):,} episodes of {dataset.folder} are shorter than "
            f"{in_words('max_episode_steps', limit)}, and do not say whether they terminated. If they were cut short, "
            "the certificate is not about whole episodes. A `terminated` column settles it."
        )
    return limit


def _check_named(dataset: Dataset, found: Conditions, name: str, run: Conditions, given: EvalSettings) -> None:
    asked = _as_named(run, given)
    named = own_arguments(found.env or "", given.env_kwargs)
    recorded = own_arguments(found.env or "", found.env_kwargs)
    if "env_kwargs" in given.model_fields_set and named == recorded:  # so the run's others do not count
        asked = asked.model_copy(update={"env_kwargs": given.env_kwargs})
    if run.env is None or (given.env and family(given.env) != family(run.env)):
        asked = _as_named(found, given)  # the run has nothing to say of this environment
    ours = found.values_unlike(asked)
    if "engine" in ours and "engine" not in given.model_fields_set:
        warn(f"{dataset.folder} comes from the engine {ours.pop('engine')}, and {name} from {asked.engine}.")
    if ours:
        theirs = {key: getattr(asked, key) for key in ours}
        owner = "you asked for" if ours.keys() & given.model_fields_set else f"{name} has"
        raise InputError(
            f"Cannot certify from {dataset.folder}: its episodes have {all_in_words(ours)}, and {owner} "
            f"{all_in_words(theirs)}. A guarantee holds only for the conditions of its episodes. Record new ones, "
            f"or name theirs: {_flags_for(ours)}"
        )


def _flags_for(conditions: Json) -> str:
    words = []
    for name, value in conditions.items():
        if value is None:
            return "no flag lifts a time limit, so give the run's when you collect."
        words += [flag(name), *(_arguments(value) if name == "env_kwargs" else [str(value)])]
    return shlex.join(words)


def _arguments(kwargs: Json) -> list[str]:
    plain = kwargs and all(isinstance(value, int | float) for value in kwargs.values())
    return [f"{key}={json.dumps(value)}" for key, value in kwargs.items()] if plain else [json.dumps(kwargs)]

"""This module decides which observation statistics, if any, an SB3 agent is to be given.

The wrong ones, or none where they are needed, still give actions, so a file is applied only on evidence.
"""

import json
import re
import zipfile
from pathlib import Path

import numpy as np

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_unpacked_size
from bcnoise.core.notices import warn
from bcnoise.experts.statistics import Observations, Statistics, read_statistics, saved_observations
from bcnoise.experts.zoo_folder import STATISTICS_NAMES, UNSET, SavedAgent

DECLINED = "none"
ACTOR_CRITIC_MODULE = "stable_baselines3.common.policies"
ARS_MODULE = "sb3_contrib.ars.policies"
RECURRENT_MODULE = "sb3_contrib.common.recurrent.policies"
_SAME = 1e-4
_DRIFT = 0.25  # standard deviations by which statistics may move between the saving of an agent and their own
CHOOSE = "Give --statistics FILE, or --statistics none for raw observations."


def choose_statistics(agent: SavedAgent, data: Json, choice: str | None) -> Path | None:
    """Return the file of the agent's statistics, or None for raw observations.

    `data` is the plain text of the agent's archive, and `choice` is --statistics.
    """
    normalised = _was_normalised(agent, data)
    if choice is not None:
        return _chosen(agent, normalised, choice)
    if normalised is False:
        return None
    if agent.statistics is not None:
        return agent.statistics

    beside = _statistics_in(agent.archive.parent)
    for path, statistics in beside.items():
        if _proves(statistics, data):
            return path
    strangers = _agents_of_other_runs(agent.archive, data)
    unclaimed = [path for path in beside if not any(_proves(beside[path], other) for other in strangers)]
    if usual := next((path for path in unclaimed if path.name in STATISTICS_NAMES), None):
        if strangers or len(unclaimed) > 1 or _contradicts(beside[usual], data):
            raise InputError(f"It is not clear whether {usual} belongs to the agent {agent.name}. {CHOOSE}")
        if beside[usual].scalings and data.get("_last_obs") is not None:
            warn(
                f"{usual} is applied to {agent.name} as the only statistics beside it. It was not saved at the "
                f"same moment, so it may be from another run. If it is the agent's, give --statistics {usual}."
            )
        return usual

    found = f" Nothing shows that {' or '.join(path.name for path in beside)} is its own." if beside else ""
    if normalised:
        otherwise = "" if _stated(agent) else " If it had norm_obs=False, give --statistics none."
        raise InputError(
            f"Cannot use the agent {agent.name}: it was trained with VecNormalize, and its observation "
            f"statistics are missing.{found} Give their file with --statistics.{otherwise}"
        )
    warn(
        f"{agent.name} does not say whether it was trained with VecNormalize, and is given raw observations."
        f"{found} {CHOOSE}"
    )
    return None


def _chosen(agent: SavedAgent, normalised: bool | None, choice: str) -> Path | None:
    """Return the user's choice, or refuse it if the agent is known to need the other."""
    if choice.lower() != DECLINED:
        file = Path(choice).expanduser()
        if normalised is False and read_statistics(file).scalings:
            raise InputError(
                f"The agent {agent.name} was trained on raw observations, so the statistics in {file} would make its "
                "actions wrong. Leave out --statistics."
            )
        return file
    if _stated(agent):
        raise InputError(
            f"The agent {agent.name} takes observations that VecNormalize has scaled, so --statistics none would make "
            "its actions wrong. Leave it out, or give the file of the statistics."
        )
    if normalised:  # the archive's traces are the same if only rewards were normalised
        warn(
            f"{agent.name} was trained with VecNormalize, and is given raw observations. That is right only if it had "
            "norm_obs=False."
        )
    return None


def _stated(agent: SavedAgent) -> bool | None:
    """Say whether the agent's observations were normalised, where its environment or the zoo's settings say so."""
    setting = (agent.config or {}).get("normalize")
    if isinstance(setting, dict):
        return setting.get("norm_obs") not in ("false", "False")
    if isinstance(setting, str) and setting not in UNSET:
        return not re.fullmatch(r"false|.*norm_obs\W*false.*", setting, re.IGNORECASE | re.DOTALL)
    return agent.normalised


def _was_normalised(agent: SavedAgent, data: Json) -> bool | None:
    if (stated := _stated(agent)) is not None:
        return stated
    # On-policy algorithms keep the raw observation only under VecNormalize; off-policy ones always do.
    if _is_on_policy(data) and data.get("_last_original_obs") is not None:
        return True
    if _is_on_policy(data) and data.get("_last_obs") is not None:  # attaching an environment clears it
        return False
    return False if agent.config is not None and agent.statistics is None else None


def _is_on_policy(data: Json) -> bool:
    return data["policy_class"]["__module__"] in (ACTOR_CRITIC_MODULE, ARS_MODULE, RECURRENT_MODULE)


def _statistics_in(folder: Path) -> dict[Path, Statistics]:
    found = {}
    for path in sorted(folder.glob("*.pkl")):
        try:
            found[path] = read_statistics(path)
        except InputError:  # a replay buffer, say
            if path.name in STATISTICS_NAMES:
                raise
    return found


def _agents_of_other_runs(archive: Path, data: Json) -> list[Json]:
    """Return the `data` of other runs' agents beside this one. The checkpoints of one run share its start time."""
    others = []
    for path in sorted(archive.parent.glob("*.zip")):
        try:
            with reading(path, "an agent"), zipfile.ZipFile(path) as opened:
                check_unpacked_size(path, opened, MAX_MODEL_BYTES)
                other = dict(json.loads(opened.read("data")))
        except InputError:
            continue
        same_run = data.get("start_time") and other.get("start_time") == data["start_time"]
        if not path.samefile(archive) and not same_run:
            others.append(other)
    return others


def _proves(statistics: Statistics, data: Json) -> bool:
    """Say whether the statistics turn a saved raw observation into exactly the last one that the agent saw."""
    raw = (statistics.last_raw, saved_observations(data.get("_last_original_obs")))
    distances = (_distance(statistics, one, data) for one in raw)
    return any(distance is not None and distance < _SAME for distance in distances)


def _contradicts(statistics: Statistics, data: Json) -> bool:
    """Say whether the statistics miss an off-policy agent's last observation. No other keeps its raw one up to date."""
    distance = _distance(statistics, saved_observations(data.get("_last_original_obs")), data)
    return not _is_on_policy(data) and distance is not None and distance > _DRIFT


def _distance(statistics: Statistics, raw: Observations | None, data: Json) -> float | None:
    """Return how far the normalised `raw` is from the agent's last observation, or None if they cannot be compared."""
    seen = saved_observations(data.get("_last_obs"))
    if statistics.by_key and isinstance(raw, dict) and isinstance(seen, dict):
        each = [
            _apart(Statistics(scaling, statistics.limit), raw.get(key), seen.get(key))
            for key, scaling in statistics.by_key.items()
        ]
        known = [distance for distance in each if distance is not None]
        return max(known) if len(known) == len(each) else None
    return _apart(statistics, raw, seen)


def _apart(statistics: Statistics, raw: Observations | None, seen: Observations | None) -> float | None:
    scaling = statistics.scaling
    if scaling is None or not (isinstance(raw, np.ndarray) and isinstance(seen, np.ndarray)):
        return None
    if raw.size != seen.size or raw.size % len(scaling.scale):
        return None
    return float(np.abs(statistics.normalise(raw).ravel() - seen).max())

"""With a target, the other settings are limits: on how much the rounds may use, and on what they may try."""

from bcnoise.config.settings import Remedy, TrainSettings
from bcnoise.core.errors import InputError
from bcnoise.core.files import MIB, Json
from bcnoise.core.notices import tell
from bcnoise.core.policy import Policy
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.sim.environment import Environment
from bcnoise.training.queries import query_bytes, why_no_queries

_ROUNDS = 12
_QUERIES = 1_000_000
_USE_SUCCESS = "Give --until-success, with --success-return or --success-when survival if the task has no flag."


def limits_for(settings: TrainSettings, blueprint: Blueprint, env: Environment, expert: Policy) -> Json:
    """Return the settings that a run with a target fills in, so that its config.yaml holds all that it may do."""
    if settings.until_score is not None:
        _check_has_a_score(settings, env)
    if settings.method == "dart" and settings.noise != "gaussian":
        raise InputError("DART fits Gaussian noise: leave out --noise.")
    if "monitor_episodes" in settings.provenance.named and settings.monitor_episodes:
        tell("--monitor-episodes is not used with a target, since each round's policy is screened.")
    # Beside a list of remedies, as in a stored run, a setting rules nothing out unless it is given anew.
    given = settings.model_fields_set if settings.remedies is None else settings.provenance.named
    method = settings.method if "method" in given else None
    refuses_queries = ("queries" in given and not settings.queries) or why_no_queries(blueprint, env, expert)
    has_own_noise = ("sigma" in given and method != "dart") or settings.noise != "gaussian"
    # A system that may not take random actions gets no noise that its user has not asked for.
    bears_noise = settings.method == "dart" or (env.open_loop and settings.guard is None)
    possible: dict[Remedy, bool] = {
        "queries": not refuses_queries,
        "own-states": method in (None, "dagger"),
        "noise": method in (None, "dart") and bears_noise and not has_own_noise,
        "width": blueprint.can_be_rescaled and bool(settings.hidden) and "hidden" not in given,
    }
    asked = possible if settings.remedies is None else settings.remedies
    remedies = tuple(remedy for remedy in asked if possible[remedy])
    if "remedies" in settings.provenance.flags and (left_out := [one for one in asked if one not in remedies]):
        raise InputError(f"The expert or another flag rules out --remedies {' '.join(left_out)}. Leave that out.")

    filled: Json = {"remedies": remedies}
    defaults = {
        "rounds": _ROUNDS,
        "method": "dagger" if "own-states" in remedies else "bc",
        "queries": min(_QUERIES, settings.memory_budget * MIB // query_bytes(env)) if "queries" in remedies else 0,
    }
    return filled | {name: value for name, value in defaults.items() if name not in settings.model_fields_set}


def _check_has_a_score(settings: TrainSettings, env: Environment) -> None:
    if settings.guard is not None:
        raise InputError(f"Under --guard the imitator never acts alone, so it has no score. {_USE_SUCCESS}")
    if not env.spaces.bounded:
        raise InputError(f"A score needs random actions, and those of {env.id} have no bounds. {_USE_SUCCESS}")
    if not env.open_loop:
        raise InputError(
            "A score needs random actions, which are not run on a single instance. Give --open-loop if the system "
            "can take them, or else --until-success."
        )

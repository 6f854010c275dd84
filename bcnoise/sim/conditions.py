"""A result holds under the conditions that it was measured in. A guarantee says nothing of any others."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from bcnoise.core.records import Record

_NOUNS = {
    "env": "the environment",
    "env_kwargs": "the environment's arguments",
    "max_episode_steps": "the time limit",
    "engine": "the engine",
}


class Conditions(Record):
    """Conditions name the environment, and the way that it was run."""

    env: str | None = None  # if None, nothing is known of the environment
    env_kwargs: dict[str, JsonValue] = {}
    max_episode_steps: int | None = None
    engine: str | None = None
    device: str = "cpu"  # on which the policies act

    def differences(self, other: "Conditions") -> list[str]:
        """Name the conditions that both know, and that are not the same."""
        if self.env is None or other.env is None:
            return []
        same = {
            "env": same_environment(self.env, other.env),
            "env_kwargs": own_arguments(self.env, self.env_kwargs) == own_arguments(other.env, other.env_kwargs),
            "max_episode_steps": self.max_episode_steps == other.max_episode_steps,
            "engine": None in (self.engine, other.engine) or self.engine == other.engine,
        }
        return [name for name, agrees in same.items() if not agrees]

    def values_unlike(self, other: "Conditions") -> dict[str, Any]:
        """Return, by name, the values of these conditions that differ from `other`'s."""
        return {name: getattr(self, name) for name in self.differences(other)}


def same_environment(first: str, second: str) -> bool:
    """Say whether two ids agree. Files of other programs record an id without the module that registers it."""
    if ":" in first and ":" in second:
        return first == second
    return first.rpartition(":")[2] == second.rpartition(":")[2]


def own_arguments(env_id: str, kwargs: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Return the arguments without those that the id implies, or that concern only the picture."""
    import gymnasium  # which training and saved policies do without

    registration = gymnasium.registry.get(env_id.rpartition(":")[2])
    implied = registration.kwargs if registration else {}
    return {
        key: value
        for key, value in kwargs.items()
        if key != "render_mode" and not (key in implied and implied[key] == value)
    }


def in_words(name: str, value: Any) -> str:
    """Describe one condition, as in "the time limit 200"."""
    if name == "env_kwargs":
        listed = ", ".join(f"{key}={json.dumps(inner, ensure_ascii=False)}" for key, inner in value.items())
        return f"{_NOUNS[name]} {listed}" if value else "the environment's default arguments"
    return "no time limit" if value is None else f"{_NOUNS[name]} {value}"


def all_in_words(values: Mapping[str, Any]) -> str:
    return " and ".join(in_words(name, value) for name, value in values.items())

"""This table names the engines."""

from bcnoise.sim.engines.base import Engine
from bcnoise.sim.engines.envpool import EnvPoolEngine
from bcnoise.sim.engines.gymnasium import GymnasiumEngine
from bcnoise.sim.engines.vector import VectorEngine

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (GymnasiumEngine, EnvPoolEngine, VectorEngine)}


def engine_for(env_id: str) -> type[Engine]:
    """Return the engine that an id belongs to. Gymnasium has all that no other claims."""
    return next((engine for engine in ENGINES.values() if engine.claims(env_id)), GymnasiumEngine)

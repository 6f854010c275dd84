"""This table names the engines."""

from bcnoise.sim.engines.base import Engine
from bcnoise.sim.engines.envpool import EnvPoolEngine
from bcnoise.sim.engines.gymnasium import GymnasiumEngine

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (GymnasiumEngine, EnvPoolEngine)}

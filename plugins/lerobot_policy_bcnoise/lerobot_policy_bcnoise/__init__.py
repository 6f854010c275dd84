"""Importing this package registers the policy type `bcnoise` with LeRobot, which finds the other modules by name."""

from .configuration_bcnoise import BcnoiseConfig

__all__ = ["BcnoiseConfig"]

"""A user's own function or class as an expert."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.envs import import_user_module
from bcnoise.errors import InputError, describe
from bcnoise.policy import Act
from bcnoise.spaces import Array, Spaces


class Controller:
    """`module:name` as a policy. A class is made anew for each episode.

    Called directly, a batch is one episode from its start, and single observations continue one running
    episode until `reset`.
    """

    def __init__(self, spec: str, spaces: Spaces, resets: bool = False) -> None:
        self._spec, self._spaces, self._resets = spec, spaces, resets
        module_name, _, name = spec.partition(":")
        self._module = import_user_module(module_name)
        try:
            self._target: Any = reduce(getattr, name.split("."), self._module)
        except AttributeError as error:
            raise InputError(f"The expert {spec} does not exist: {error}.") from error
        if not callable(self._target):
            raise InputError(f"The expert {spec} is not a function or a class.")
        self._running: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Controller, (self._spec, self._spaces, self._resets)  # workers import it, so it need not be picklable

    @property
    def fingerprint(self) -> str:
        """Covers the name and its module's file, but not what that imports or reads."""
        file = getattr(self._module, "__file__", None)
        return hashlib.sha256(self._spec.encode() + (Path(file).read_bytes() if file else b"")).hexdigest()[:16]

    @property
    def is_class(self) -> bool:
        return inspect.isclass(self._target)

    @property
    def _owner(self) -> Any:
        """The object that holds the state of a method or a callable instance."""
        return getattr(self._target, "__self__", self._target)

    def resetting(self) -> "Controller | None":
        """The controller with its own `reset()` called before each episode, if it has one."""
        reset = getattr(self._owner, "reset", None)
        if self.is_class or not callable(reset):
            return None
        try:
            inspect.signature(reset).bind()
        except (TypeError, ValueError):
            return None
        return Controller(self._spec, self._spaces, resets=True)

    def remedy_for_state(self) -> str:
        if self.is_class:
            return "Keep the state in the instance, not in the class or the module."
        kind = type(self._owner)
        if self._owner is self._target and getattr(self._module, kind.__name__, None) is kind:
            return f"Name its class, {self._module.__name__}:{kind.__name__}, which is made anew for each episode."
        return "Name a class that holds the state, which is made anew for each episode."

    def reset(self) -> None:
        self._running = None

    def __call__(self, observations: Any) -> Array:
        flat = self._spaces.flatten(observations)
        if flat.ndim == 2:
            function = self._new()
            return self._spaces.clip(np.array([self._ask(function, row, None) for row in flat]))
        if self._running is None:
            self._running = self._new()
        return self._spaces.clip(self._ask(self._running, flat, None))

    def begin(self, seeds: Sequence[int]) -> Act:
        functions = [self._new() for _ in seeds]

        def act(observations: Array, rows: Array) -> Array:
            pairs = zip(rows.tolist(), observations, strict=True)
            return self._spaces.clip(np.array([self._ask(functions[r], seen, seeds[r]) for r, seen in pairs]))

        return act

    def _new(self) -> Any:
        try:
            if self._resets:
                self._owner.reset()
            return self._target() if self.is_class else self._target
        except Exception as error:
            raise InputError(f"Cannot make the expert {self._spec}() ({describe(error)}).") from error

    def _ask(self, function: Callable[[Any], Any], observation: Array, seed: int | None) -> Array:
        where = "" if seed is None else f" in the episode with seed {seed}"
        try:
            answer = function(self._spaces.unflatten(observation))
            if answer is None:
                raise TypeError("it returned None instead of an action")
            action = np.array(answer, dtype=float).ravel()
        except Exception as error:
            raise InputError(f"The expert {self._spec} failed{where} ({describe(error)}).") from error
        if action.size != self._spaces.action_size:
            raise InputError(
                f"The expert {self._spec} returned an action of the wrong shape, {np.shape(answer)}: "
                f"the environment takes ({self._spaces.action_size},)."
            )
        if not np.isfinite(action).all():
            raise InputError(f"The expert {self._spec} returned NaN or infinity{where}: {action}.")
        return action

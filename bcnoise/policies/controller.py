"""A user's own function, class or callable object, as a policy."""

import copy
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, describe
from bcnoise.core.objects import import_named, import_user_module, is_label, labelled_object
from bcnoise.core.policy import Act, Policy
from bcnoise.core.spaces import Array, Spaces


class Controller(Policy):
    """`spec` is a `module:name` or a label. A class is made anew for each episode.

    Called directly, a batch is one episode from its start, and single observations continue one running
    episode until `reset`.
    """

    def __init__(self, spec: str, spaces: Spaces, role: str = "expert") -> None:
        self.spec, self.spaces, self.role = spec, spaces, role
        self._target = labelled_object(spec, role) if is_label(spec) else import_named(spec, role)
        if not callable(self._target):
            raise InputError(f"The {role} {spec} is not a function or a class.")
        self._resets = False
        self._random: bool | None = None  # unknown until it has been checked
        self._running: Callable[[Any], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Workers import a named one, so it need not be picklable."""
        if is_label(self.spec) and self._random:
            raise pickle.PicklingError("each copy of it would draw the same random numbers")
        return vars(self) | {"_running": None} | ({} if is_label(self.spec) else {"_target": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._target is None:
            self._target = import_named(self.spec, self.role)

    @property
    def fingerprint(self) -> str:
        """Of a named one, covers the name and its module's file, but not what that imports or reads."""
        if is_label(self.spec):
            return self.spec.strip("<_>").partition(" ")[2]
        file = getattr(import_user_module(self.spec.partition(":")[0]), "__file__", None)
        return hashlib.sha256(self.spec.encode() + (Path(file).read_bytes() if file else b"")).hexdigest()[:16]

    @property
    def memoryless(self) -> bool:
        return self._random is False and not (self.is_class or self._resets)

    def with_spaces(self, spaces: Spaces) -> "Controller":
        return self._changed(spaces=spaces)

    def found_to_be(self, random: bool) -> "Controller":
        """After a check that found no state passing between its episodes."""
        return self._changed(_random=random)

    def _changed(self, **attributes: Any) -> "Controller":
        changed = object.__new__(Controller)
        vars(changed).update(vars(self), _running=None, **attributes)
        return changed

    @property
    def target(self) -> Any:
        return self._target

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
        return self._changed(_resets=True)

    def remedy_for_state(self) -> str:
        if self.is_class:
            return "Keep the state in the instance, not in the class or the module."
        kind = type(self._owner)
        if self._owner is self._target and inspect.isfunction(kind.__call__):
            name = kind.__name__ if is_label(self.spec) else f"{kind.__module__}:{kind.__qualname__}"
            return f"Name its class, {name}, which is made anew for each episode."
        return (
            "Name a class that holds the state, which is made anew for each episode. Reading anything but the "
            "observation, such as the environment, looks the same."
        )

    def reset(self) -> None:
        self._running = None

    def __call__(self, observations: Any) -> Array:
        flat = self.spaces.flatten(observations)
        if flat.ndim == 2:
            function = self._new()
            return self.spaces.clip(np.array([self._ask(function, row, None) for row in flat]))
        if self._running is None:
            self._running = self._new()
        return self.spaces.clip(self._ask(self._running, flat, None))

    def begin(self, seeds: Sequence[int]) -> Act:
        functions = [self._new() for _ in seeds]

        def act(observations: Array, rows: Array) -> Array:
            pairs = zip(rows.tolist(), observations, strict=True)
            return self.spaces.clip(np.array([self._ask(functions[r], seen, seeds[r]) for r, seen in pairs]))

        return act

    def _new(self) -> Any:
        try:
            if self._resets:
                self._owner.reset()
            return _on_arrays(self._target() if self.is_class else self._target)
        except Exception as error:
            raise InputError(f"Cannot make the {self.role} {self.spec}() ({describe(error)}).") from error

    def _ask(self, function: Callable[[Any], Any], observation: Array, seed: int | None) -> Array:
        where = "" if seed is None else f" in the episode with seed {seed}"
        try:
            answer = function(self.spaces.unflatten(observation))
            if answer is None:
                raise TypeError("it returned None instead of an action")
            action = np.array(answer, dtype=float).ravel()
        except Exception as error:
            raise InputError(f"The {self.role} {self.spec} failed{where} ({describe(error)}).") from error
        if action.size != self.spaces.action_size:
            raise InputError(
                f"The {self.role} {self.spec} returned an action of the wrong shape, {np.shape(answer)}: "
                f"the environment takes ({self.spaces.action_size},)."
            )
        if not np.isfinite(action).all():
            raise InputError(f"The {self.role} {self.spec} returned NaN or infinity{where}: {action}.")
        return action


def _on_arrays(function: Any) -> Any:
    """A torch module is given a batch of one float32 tensor, in evaluation mode."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        return function
    if hasattr(function, "unscale_action"):  # the policy of an SB3 agent, whose `forward` samples and does not scale
        return lambda observation: function.predict(observation, deterministic=True)[0]
    module = copy.deepcopy(function).cpu().eval()

    def act(observation: Array) -> Any:
        with torch.no_grad():
            return module(torch.tensor(observation[None], dtype=torch.float32)).numpy()

    return act

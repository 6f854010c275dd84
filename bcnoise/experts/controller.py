"""A user's own function, class or callable object can act as a policy."""

import copy
import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, describe
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.objects import import_named, import_user_module, is_label, object_named
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Spaces


class Controller(Policy):
    """A controller is the user's code, named by a `module:name` or a label. A class is made anew for each episode.

    It gets more than the observation by naming it: `info`, `env` or `rng`, and in a constructor `env` or `rng`.
    Called directly, a batch is one episode from its start, and single observations continue one running
    episode until `reset`.
    """

    def __init__(self, spec: str, spaces: Spaces, role: str = "expert") -> None:
        self.spec = spec
        self.spaces = spaces
        self.role = role
        self._target = object_named(spec, role)
        if not callable(self._target):
            raise InputError(f"The {role} {spec} is not a function or a class.")
        self._for_making = _named_by(self._target, ("env", "rng"), skip=0) if self.is_class else []
        calling = self._target.__call__ if self.is_class else self._target
        self._for_acting = _named_by(calling, ("info", "env", "rng"), skip=2 if self.is_class else 1)
        self._resets = False
        self._random: bool | None = None  # unknown until it has been checked
        self._running: Callable[[Any], Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave a named target out of the pickle. Workers import it, so it need not be picklable."""
        if is_label(self.spec) and self._random:
            raise pickle.PicklingError("each copy of it would draw the same random numbers")
        state = vars(self) | {"_running": None}
        if not is_label(self.spec):
            state["_target"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._target is None:
            self._target = import_named(self.spec, self.role)

    @property
    def fingerprint(self) -> str:
        """Return a label's digest, or one of the name and its module's file, but not of what that imports or reads."""
        if is_label(self.spec):
            return self.spec.strip("<_>").partition(" ")[2]
        file = getattr(import_user_module(self.spec.partition(":")[0]), "__file__", None)
        source = Path(file).read_bytes() if file else b""
        return digest_of(self.spec.encode(), source)

    @property
    def memoryless(self) -> bool:
        return self.stateless and not (self._random or self.asks)

    @property
    def stateless(self) -> bool:
        """Say whether it has been checked, and has nowhere to keep an earlier step. It may still be random."""
        return self._random is not None and not (self.is_class or self._resets)

    @property
    def why_it_has_memory(self) -> str | None:
        return None if self.stateless else "may keep state. If it keeps none, name it as a function"

    @property
    def repeats(self) -> bool:
        """Say whether a check has found that it is not random, and passes no state from one episode to the next."""
        return self._random is False

    @property
    def asks(self) -> set[str]:
        """Return which of `info`, `env` and `rng` it names as parameters."""
        return {*self._for_making, *self._for_acting}

    @property
    def replayable(self) -> bool:
        return not self.asks & {"info", "env"}

    def with_spaces(self, spaces: Spaces) -> "Controller":
        return self._changed(spaces=spaces)

    def found_to_be(self, random: bool) -> "Controller":
        """Return the controller marked as random or not, once a check has found no state passing between episodes."""
        return self._changed(_random=random)

    def _changed(self, **attributes: Any) -> "Controller":
        changed = object.__new__(type(self))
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
        """Return the object that holds the state of a method or a callable instance."""
        return getattr(self._target, "__self__", self._target)

    def resetting(self) -> "Controller | None":
        """Return the controller with its own `reset()` called before each episode, if it has one."""
        reset = getattr(self._owner, "reset", None)
        if self.is_class or not callable(reset):
            return None
        try:
            inspect.signature(reset).bind()
        except (TypeError, ValueError):
            return None
        return self._changed(_resets=True)

    def remedy_for_state(self) -> str:
        """Return advice on how to stop its state from passing between episodes."""
        if self.is_class:
            return "Keep the state in the instance, not in the class or the module."
        kind = type(self._owner)
        if self._owner is self._target and inspect.isfunction(kind.__call__):
            name = kind.__name__ if is_label(self.spec) else f"{kind.__module__}:{kind.__qualname__}"
            return f"Name its class, {name}, which is made anew for each episode."
        return (
            "Name a class that holds the state, which is made anew for each episode. Reading a simulator from "
            "elsewhere looks the same: ask for it with a parameter named env."
        )

    def reset(self) -> None:
        self._running = None

    def __call__(self, observations: Any) -> Array:
        flat, images = self.checked(observations)
        if flat.ndim == 2:
            act = self.episode(0)
            frames = ({name: batch[at] for name, batch in images.items()} for at in range(len(flat)))
            return np.array([act(self.spaces.unflatten(*pair)) for pair in zip(flat, frames, strict=True)])
        if self._running is None:
            self._running = self.episode(0)
        return self._running(observations)

    def begin(self, seeds: Sequence[int]) -> Act:
        rngs = [generator(seed, "controller") if "rng" in self.asks else None for seed in seeds]
        functions: dict[int, Callable[..., Any]] = {}  # made at the first step, since a constructor may ask for env

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            actions = []
            for at, row in enumerate(rows.tolist()):
                offered = self._offered(scene, row, rngs[row])
                if row not in functions:
                    functions[row] = self._new({name: offered[name] for name in self._for_making})
                frames = {part.name: scene.images[part.name][at] for part in self.spaces.images}
                seen = self.spaces.unflatten(observations[at], frames)
                actions.append(self._ask(functions[row], seen, offered, seeds[row]))
            return self.spaces.clip(np.array(actions))

        return act

    def _offered(self, scene: Scene, row: int, rng: np.random.Generator | None) -> dict[str, Any]:
        if self.replayable:
            return {"rng": rng}
        if not scene.infos:
            raise InputError(f"The {self.role} {self.spec} asks for info or env, so it acts only in a rollout.")
        return {"rng": rng, "info": scene.infos[row], "env": scene.instances[row] if scene.instances else None}

    def _new(self, arguments: dict[str, Any]) -> Any:
        try:
            if self._resets:
                self._owner.reset()
            return _on_arrays(self._target(**arguments) if self.is_class else self._target)
        except Exception as error:
            raise InputError(f"Cannot make the {self.role} {self.spec}() ({describe(error)}).") from error

    def _ask(self, function: Callable[..., Any], observation: Any, offered: dict[str, Any], seed: int) -> Array:
        where = f" in the episode with seed {seed}"
        try:
            answer = function(observation, **{name: offered[name] for name in self._for_acting})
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


def _named_by(function: Any, names: Sequence[str], skip: int) -> list[str]:
    """Return which of `names` are parameters after the first `skip`. One that the user has bound keeps its value."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):
        return []
    return [
        one.name
        for one in parameters
        if one.name in names
        and one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
        and (one.default is one.empty or one.default is None)
    ]


def _on_arrays(function: Any) -> Any:
    """Wrap a torch module so that it is given a batch of one float32 tensor, in evaluation mode."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        return function
    module = copy.deepcopy(function).cpu().eval()

    def act(observation: Array) -> Any:
        with torch.no_grad():
            return module(torch.tensor(observation[None], dtype=torch.float32)).numpy()

    return act

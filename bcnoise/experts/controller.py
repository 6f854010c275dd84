"""A user's own function, class, callable object or object with `get_action` can act as a policy."""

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
from bcnoise.core.spaces import STATE, Array, Images, Spaces
from bcnoise.experts.get_action import acts_by_get_action, asking, quieten_metaworld, stores_nothing
from bcnoise.experts.wiring import parts_named


class Controller(Policy):
    """A controller is the user's code, named by a `module:name` or a label. A class is made anew for each episode.

    It gets more than the observation by naming it: `info`, `env` or `rng`, and in a constructor `env` or `rng`.
    Called directly, a batch is one episode from its start, and single observations continue one running
    episode until `reset`. With `keys`, it is given that key's array, or those of several side by side.
    """

    def __init__(self, spec: str, spaces: Spaces, role: str = "expert", keys: Sequence[str] = ()) -> None:
        self.spec = spec
        self.spaces = spaces
        self.role = role
        self._target = object_named(spec, role)
        self._by_get_action = acts_by_get_action(self._target)
        if not (callable(self._target) or self._by_get_action):
            raise InputError(f"The {role} {spec} is not a function or a class, and has no get_action.")
        self._parts = parts_named(keys, spaces) if spaces.keyed or spaces.images else ()
        self._for_making = _named_by(self._target, ("env", "rng"), skip=0) if self.is_class else []
        calling = self._target.__call__ if self.is_class else self._target
        if self._by_get_action:
            calling = self._target.get_action
        takes_self = self.is_class and (not self._by_get_action or _is_plain_method(self._target, "get_action"))
        self._for_acting = _named_by(calling, ("info", "env", "rng"), skip=2 if takes_self else 1)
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
        if not self._parts:
            return self._digest_of_its_code()
        return digest_of(self._digest_of_its_code().encode(), f"reads {self.reads}".encode())

    @property
    def reads(self) -> tuple[str, ...] | None:
        return tuple(part.name or STATE for part in self._parts) or None

    def _digest_of_its_code(self) -> str:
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
        if self._random is None or self._resets:
            return False
        return not self.is_class or (self._by_get_action and stores_nothing(self._target))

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
        if self._owner is self._target and (self._by_get_action or inspect.isfunction(kind.__call__)):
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
        quieten_metaworld()
        rngs = [generator(seed, "controller") if "rng" in self.asks else None for seed in seeds]
        functions: dict[int, Callable[..., Any]] = {}  # made at the first step, since a constructor may ask for env

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            actions = []
            for at, row in enumerate(rows.tolist()):
                offered = self._offered(scene, row, rngs[row])
                if row not in functions:
                    functions[row] = self._new({name: offered[name] for name in self._for_making})
                frames = {part.name: scene.images[part.name][at] for part in self.spaces.images}
                seen = self._seen(observations[at], frames)
                actions.append(self._ask(functions[row], seen, offered, seeds[row]))
            return self.spaces.clip(np.array(actions))

        return act

    def _seen(self, observation: Array, frames: Images) -> Any:
        """Return a copy of what it reads of one observation, which it may change."""
        if not self._parts:
            return self.spaces.unflatten(observation, frames)
        vectors = {name: batch[0] for name, batch in self.spaces.named(observation[None]).items()}
        arrays = [frames[part.name] if part in self.spaces.images else vectors[part.name] for part in self._parts]
        return arrays[0].copy() if len(arrays) == 1 else np.concatenate([array.ravel() for array in arrays])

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
            made = self._target(**arguments) if self.is_class else self._target
            return asking(made) if self._by_get_action else _on_arrays(made)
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
            fault = f"The {self.role} {self.spec} failed{where} ({describe(error)})."
            if isinstance(observation, dict):
                fault += f" It is given a dict of {', '.join(observation)}. To give it one array, use --expert-reads."
            raise InputError(fault) from error
        if action.size != self.spaces.action_size:
            raise InputError(
                f"The {self.role} {self.spec} returned an action of the wrong shape, {np.shape(answer)}: "
                f"the environment takes ({self.spaces.action_size},)."
            )
        if not np.isfinite(action).all():
            raise InputError(f"The {self.role} {self.spec} returned NaN or infinity{where}: {action}.")
        return action


def _is_plain_method(kind: type, name: str) -> bool:
    """Say whether a class's method is neither static nor a class method, so that its signature begins with `self`."""
    return inspect.isfunction(inspect.getattr_static(kind, name))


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

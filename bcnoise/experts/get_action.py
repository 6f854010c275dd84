"""Some policies, such as Meta-World's scripted ones, are not called but asked through `get_action`."""

import dis
import inspect
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any


def acts_by_get_action(target: Any) -> bool:
    """Say whether a class or an object has `get_action`, and cannot be called in its place."""
    kind = target if inspect.isclass(target) else type(target)
    can_be_called = any("__call__" in vars(base) for base in kind.__mro__)
    return not can_be_called and callable(getattr(target, "get_action", None))


def asking(policy: Any) -> Callable[..., Any]:
    """Return a function that asks the object. A dict of diagnostics that comes with the action is dropped."""

    def act(observation: Any, **more: Any) -> Any:
        answer = policy.get_action(observation, **more)
        has_diagnostics = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)
        return answer[0] if has_diagnostics else answer

    return act


@cache
def stores_nothing(kind: type) -> bool:
    """Say whether a class has no constructor and no method that sets an attribute, so that it has no state."""
    members = [member for base in kind.__mro__[:-1] for member in vars(base).values()]
    methods = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    instructions = [instruction for method in methods for instruction in dis.get_instructions(method)]
    sets = any(one.opname == "STORE_ATTR" or one.argval in ("setattr", "vars", "__dict__") for one in instructions)
    return not sets and inspect.getattr_static(kind, "__init__") is object.__init__


def quieten_metaworld() -> None:
    """Hide what Meta-World's policies say at most steps: that their actions will be clipped, as they are here."""
    if "metaworld.policies" in sys.modules:
        warnings.filterwarnings("ignore", r"Constant\(s\) may be too high", module=r"metaworld\.policies")

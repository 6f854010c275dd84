"""A Python object that has no file, such as a lambda or a notebook's class, is known by a digest of its pickle."""

import hashlib
import inspect
import io
import sys
from operator import methodcaller
from types import CodeType
from typing import Any

import cloudpickle


def digest_of(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]


def fingerprint_of(value: Any) -> str:
    """Return a digest of the object's code and the values that it refers to, but not of what it imports."""
    content = io.BytesIO()
    _Pickler(content).dump(value)
    return digest_of(content.getvalue())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """This pickler leaves out what differs from one process to the next. What it writes is never loaded."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if isinstance(value, CodeType):  # a notebook's cell has another file name each time
            value = value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        elif torch and isinstance(value, torch.Tensor):  # torch writes its address
            return tuple, ([value.detach().cpu().double().numpy()],)
        elif inspect.isclass(value) or inspect.isfunction(value):
            by_value = super().reducer_override(value)
            if inspect.isclass(value) and by_value is not NotImplemented:  # cloudpickle gives it a random id
                members = [item for item in vars(value).items() if item[0] not in _BOOKKEEPING]
                return dict, ({value.__name__: value.__bases__},), None, None, iter(members)
            return by_value
        try:
            return self.dispatch_table.get(type(value), methodcaller("__reduce_ex__", self.proto))(value)
        except Exception:  # a lock or a connection is not what a policy is made of
            return str, (type(value).__name__,)


_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}

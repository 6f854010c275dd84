"""How a Python object is known again."""

import pytest
from invocations import python

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_a_scripts_own_objects_have_one_fingerprint_in_every_process_and_on_any_line():
    script = """
import abc, threading, torch
from bcnoise.core.fingerprints import fingerprint_of

class Base(abc.ABC):
    def __call__(self, observation):
        return self.gain * observation

class Controller(Base):
    def __init__(self, gain):
        super().__init__()
        self.gain, self.lock = gain, threading.Lock()

torch.manual_seed(GAIN)
print(*map(fingerprint_of, [Controller(GAIN), lambda o: GAIN * o, torch.nn.Linear(2, 2), Controller]))
"""
    first, moved, changed = (python("-c", start + script).out.split() for start in ("GAIN=2", "\n\nGAIN=2", "GAIN=3"))
    assert first == moved and [a == b for a, b in zip(first, changed, strict=True)] == [False, False, False, True]

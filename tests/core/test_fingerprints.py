"""How a Python object is known again."""

import os
from pathlib import Path

import pytest
import torch
from invocations import python

from bcnoise.core.fingerprints import fingerprint_of

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
@pytest.mark.parametrize("wrap", [torch.jit.script, torch.nn.utils.parametrizations.weight_norm])
def test_modules_that_cannot_be_pickled_are_told_apart_by_their_weights(wrap):
    def module(gain):
        linear = torch.nn.Linear(3, 1, bias=False)
        torch.nn.init.constant_(linear.weight, gain)
        return wrap(linear)

    assert fingerprint_of(module(1)) == fingerprint_of(module(1)) != fingerprint_of(module(-1))


def test_the_code_in_a_users_own_module_counts_and_the_order_of_a_set_does_not():
    script = (
        "from gains import act; from bcnoise.core.fingerprints import fingerprint_of\n"
        "print(fingerprint_of(lambda o: act(o) if o in {'pd', 'pid', 'lqr', 'mpc'} else 0))"
    )

    def found(gain, hash_seed):
        Path("gains.py").write_text(f"def act(observation):\n    return {gain} * observation")
        return python("-B", "-c", script, env=os.environ | {"PYTHONHASHSEED": hash_seed}).text

    assert found(2, "1") == found(2, "2") != found(3, "1")

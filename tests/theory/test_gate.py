"""The bound that holds at every number of episodes."""

import numpy as np
import pytest
from pytest import approx

from bcnoise.theory import gate

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_the_gates_bound_has_its_known_values():
    """One success shows the m at which 1 + λ (1 / m - 1) = 20, where the bets have the mean λ = 0.7775."""
    assert gate.success_at_least_at_any_time(np.ones(1, bool), 0.05) == approx(0.7775 / 19.7775)
    assert gate.success_at_least_at_any_time(np.zeros(50, bool), 0.05) == 0
    assert [gate.episodes_to_pass(required, 1, 0.05) for required in (0.9, 0.95, 0.99)] == [33, 68, 344]
    assert gate.episodes_to_pass(0.9, 0.9, 0.05) is None
    # What has been shown stays shown.
    assert gate.success_at_least_at_any_time(np.arange(60) < 33, 0.05) > 0.9


def test_a_gate_seldom_turns_down_a_policy_that_meets_it():
    succeeded = np.random.default_rng(0).random((1000, 500)) < 0.9
    assert np.mean([gate.is_refuted(row, 0.9, 0.05).any() for row in succeeded]) <= 0.05

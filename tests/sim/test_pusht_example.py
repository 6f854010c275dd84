"""The Push-T example, against the simulator's own geometry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_files import ROOT


@pytest.fixture
def pusht(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return pytest.importorskip("examples.pusht")


def test_the_keypoints_of_a_block_that_is_turned_by_a_quarter(pusht):
    agent, first_corner, *_, from_block = pusht.observation_of(np.array([10, 20, 110, 220, np.pi / 2])).reshape(-1, 2)
    assert_allclose([agent, first_corner, from_block], [[10, 20], [70, 140], [-200, 100]], atol=1e-4)


def test_the_goal_is_its_own_mirror_image(pusht):
    states, actions = pusht.mirrored(np.array([[100, 50, 256, 256, np.pi / 4]]), np.array([[110, 60]]))
    assert_allclose([*states[0], *actions[0]], [462, 412, 256, 256, np.pi / 4, 452, 402])


def test_the_corners_are_where_the_simulator_has_them(pusht):
    pytest.importorskip("gym_pusht")
    env = pusht.make_environment()
    points = env.reset(seed=0)[0].reshape(-1, 2)
    block = env.unwrapped.block
    theirs = [block.local_to_world(corner) for shape in block.shapes for corner in shape.get_vertices()]
    assert_allclose(sorted(map(tuple, points[1:9] + points[0])), sorted(map(tuple, theirs)), atol=1e-3)

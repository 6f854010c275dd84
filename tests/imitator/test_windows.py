"""Imitators with a history, a chunk, offsets or a head that samples."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from invocations import python
from made_up_policies import linear
from numpy.testing import assert_allclose
from pytest import approx
from scipy.stats import norm

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.policy import action_errors, replay
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.windows import Window
from bcnoise.sim.environment import open_environment
from bcnoise.theory.tighter import log_likelihood_ratio
from bcnoise.training.batches import Loader
from bcnoise.training.data import TrainingData

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_windows_never_cross_an_episodes_edge():
    """Episode n observes 100 n + t², and its labels are 100 n + t² + t."""
    times = np.arange(3.0)[:, None]
    purposes = ["training", "training", "validation"]
    episodes = [Episode(100 * n + times**2, 100 * n + times**2 + times, purpose=p) for n, p in enumerate(purposes)]
    data = TrainingData(episodes, 3, Spaces.unbounded(1, 1), 0, 2**20, Window(history=3, chunk=2, anchors=(0,)))
    table = data.table(0)
    seen = [[0, 0, 0], [1, 1, 0], [4, 3, 1], [100, 0, 0], [101, 1, 0], [104, 3, 1]]
    assert_allclose(data.inputs.undo(table[:, :3]), seen, atol=1e-4)
    assert_allclose(data.outputs.undo(table[:, 3:5]), 2 * [[0, 2], [1, 5], [2, 2]], atol=1e-4)
    (batch,) = Loader(data, 1, 0).validation_batches()
    assert batch.mask.tolist() == [[1, 1], [1, 1], [1, 0]]


def test_a_policy_plans_at_every_kth_step_from_its_latest_observations():
    """A chunk is (x + 1, x + the last change, x + 1000), of which two are run."""
    window = Window(history=2, chunk=3, execute=2, anchors=(0,))
    linear([[0, 0, 0], [0, 1, 0]], [1, 0, 1000], window, Spaces.unbounded(1, 1)).save(Path("p.safetensors"))
    policy, observations = bcnoise.load_policy("p.safetensors"), np.array([[10.0], [20], [50], [60], [64]])
    first, second = policy.episode(), policy.episode()
    interleaved = [(first(x)[0], second(-x)[0]) for x in observations]
    assert interleaved == [(11, -9), (10, -10), (51, -49), (80, -80), (65, -63)]
    assert replay(policy, Episode(observations, observations)).ravel().tolist() == [11, 10, 51, 80, 65]
    with pytest.raises(bcnoise.InputError, match=r"policy\.episode\(\)"):
        policy(observations)
    acting = "import sys, bcnoise; bcnoise.load_policy('p.safetensors').episode()([1]); print('torch' in sys.modules)"
    assert python("-c", acting).text == "False"


def test_l1_predicts_the_median_and_mse_the_mean():
    episodes = 10 * [{"observations": np.zeros((5, 1)), "actions": np.array([[0.0], [0], [0], [0], [10]])}]
    for head, expected in (("mse", 2), ("l1", 0)):
        run = bcnoise.train(data=episodes, head=head, steps=300, hidden=[4], select="last")
        assert bcnoise.load_policy(run["path"])([0])[0] == approx(expected, abs=0.1)


def test_the_bounds_and_the_certificate_hold_with_memory_where_episodes_can_be_listed():
    """The imitator plans twice, from the signs of its last two actions. The expert goes by a hidden state."""
    sigma, gamma, spaces = 1.0, 0.9, open_environment("scenes:Signs-v0").spaces
    imitator = linear([[0.3, -0.2], [0.1, 0.2]], [0.4, 0.2], Window(history=2, chunk=2, execute=2), spaces)
    imitator.save(Path("p.safetensors"))

    def means(signs):
        newest, change = signs[1], signs[1] - signs[0]
        return np.array([0.4, 0.2, 0.4 + 0.3 * newest + 0.1 * change, 0.2 - 0.2 * newest + 0.2 * change])

    success = gap = kl = 0
    for signs in map(np.array, itertools.product([-1, 1], repeat=4)):
        own, value = norm.cdf(signs * means(signs) / sigma).prod(), (signs > 0) @ gamma ** np.arange(4)
        success += own * ((signs > 0).sum() >= 3)
        gap -= own * value
        for mood in (0.5, 0.9):
            experts = norm.cdf(signs * mood / sigma).prod() / 2
            gap += experts * value
            kl += experts * np.square(means(signs) - mood).sum() / (2 * sigma**2)

    task = {"env": "scenes:Signs-v0", "expert": "scenes:moody", "sigma": sigma, "episodes": 3000, "workers": 1}
    data = bcnoise.collect(**task)["path"]
    episodes = list(bcnoise.load_dataset(data))
    errors = action_errors(imitator, episodes)
    weights = np.exp([log_likelihood_ratio(d / sigma, e.noise / sigma) for d, e in zip(errors, episodes, strict=True)])
    assert np.mean(weights * [e.total_reward >= 3 for e in episodes]) == approx(success, abs=0.025)

    premises = {"success_return": 3, "gamma": gamma, "r_max": 1, "return_range": (0, 4)}
    result = bcnoise.evaluate("p.safetensors", data=data, env=task["env"], **premises)
    assert result["noisy"]["kl"] == approx(kl, rel=0.05)
    assert success - 0.07 < result["certificate"]["success_at_least"] < success
    assert 0.2 < gap < result["bounds"]["exact_tv"] < result["theorem8"]["bound"]


def test_eval_can_run_another_share_of_each_chunk(cli):
    """Its chunk is (1, 2, 3, 4), and the environment pays the action for ten steps."""
    spaces = open_environment("toy:Clock-v0").spaces
    linear(np.zeros((2, 4)), [1, 2, 3, 4], Window(chunk=4, execute=2), spaces).save(Path("p.safetensors"))
    line = "eval p.safetensors --env toy:Clock-v0 --episodes 2 --workers 1 --json"
    returns = [cli(f"{line} {more}").json["clean"]["imitator"]["mean"] for more in ("", "--execute 1", "--execute 4")]
    assert returns == [15, 10, 23]
    assert cli(f"{line} --execute 5").status == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--chunk 2 --execute 3", "more than the 2 actions"),
        ("--relative-to 0 1", "names 2 numbers"),
        ("--relative-to 2 --observe 0 1", "does not see"),
        ("--observe 3", "column numbers from 0 to 2"),
        ("--random-shift 2", "sees none"),
    ],
)
def test_a_view_that_cannot_be_is_refused_before_any_work(cli, flags, cause):
    outcome = cli(f"train --env Pendulum-v1 {flags}")
    assert outcome.status == 2 and cause in outcome.err and not Path("data").exists()


def test_long_chunks_are_gathered_from_steps_that_are_held_once():
    """As a table these 900 steps would take 750 kB, and the validation rows 83 kB."""
    times = np.arange(100, dtype=np.float32)[:, None]
    episodes = [Episode(times + 1000 * n, -times - 1000 * n) for n in range(10)]
    data = TrainingData(episodes, 10, Spaces.unbounded(1, 1), 0, 100_000, Window(history=8, chunk=100))
    assert data.loads() == 1 and data.validation_table().nbytes <= 100_000 / 8
    (batch,) = Loader(data, 64, 0).batches(range(1), 0, torch.device("cpu"))
    now = data.inputs.undo(batch.observations.numpy())[:, 0].round()
    expected = -np.minimum(now[:, None] + np.arange(100), now[:, None] // 1000 * 1000 + 99)
    assert np.array_equal(data.outputs.undo(batch.labels.numpy()).round(), expected)
    assert batch.mask.sum(dim=1).tolist() == (100 - now % 1000).tolist()

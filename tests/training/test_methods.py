"""Plain cloning, DART and DAgger, and their rounds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cloning_in_memory import cloned, job
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.config.settings import TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.spaces import Spaces
from bcnoise.training import cloning
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import fit
from bcnoise.training.methods import METHODS, Method, fit_dart, method_for
from bcnoise.training.rounds import plan_rounds

pytestmark = pytest.mark.usefixtures("blank_figures")

CLOCK = {"env": "toy:Clock-v0", "expert": "toy:follow", "workers": 1}
TINY = CLOCK | {"episodes": 4, "steps": 8, "hidden": 4, "eval_episodes": 2, "accelerator": "cpu"}


def test_dart_from_no_noise_takes_its_first_noise_from_the_spread_of_the_actions():
    flags = TINY | {"env": "toy:Lopsided-v0", "expert": "toy:lopsided_expert", "episodes": 8}
    result = bcnoise.train(method="dart", rounds=2, snapshots=0, **flags)
    first, *rest = bcnoise.load_dataset(*Path("data").iterdir())[:4]
    assert not first.noise.any() and not any("DART" in text for text in result["warnings"])
    for episode in rest:
        assert episode.noise_law.deviations(2) == pytest.approx(0.15 * first.labels.std(axis=0), rel=1e-4)


def test_a_round_starts_from_the_last_imitator_though_the_scalings_change():
    def data(centre, spread):
        xs = np.random.default_rng(0).normal(centre, spread, (10, 50, 1)).astype(np.float32)
        return TrainingData([Episode(x, 2 * x) for x in xs], 10, Spaces.unbounded(1, 1), 0, 2**20)

    standing_still = job(steps=2, lr=1e-12, hidden=(8,))
    earlier = fit(data(0, 1), standing_still, range(1))
    first, second = earlier.policy, fit(data(3, 5), standing_still, range(1, 2), earlier).policy
    xs = np.linspace(-2, 2, 9)[:, None]
    assert second.inputs.scale > 4 * first.inputs.scale
    assert_allclose(second(xs), first(xs), atol=1e-4)


def test_dart_recovers_a_known_anisotropic_error():
    rng, truth = np.random.default_rng(0), np.array([[0.09, -0.02], [-0.02, 0.01]])
    errors = [rng.multivariate_normal([0, 0], truth, 500) for _ in range(40)]
    noise = fit_dart(errors)
    assert_allclose(noise.covariance, truth, atol=0.002)
    assert_allclose(np.cov(noise.sample(rng, 40_000, 2).T), truth, atol=0.003)
    assert_allclose(fit_dart(errors, prior=5).covariance, truth * 5 / (500 * 0.1), atol=0.0003)


def test_dart_weighs_episodes_equally_keeps_a_bias_and_floors_its_variance():
    covariance = np.array(fit_dart([np.tile([1.0, 0], (99, 1)), np.array([[3.0, 0]])]).covariance)
    assert covariance[0, 0] == approx(5)
    assert 0 < covariance[1, 1] < 1e-3


def test_darts_next_round_uses_the_error_on_the_validation_episodes():
    first, _ = cloned(method="dart", rounds=1, sigma=0.3, episodes=10, steps=50)
    _, episodes = cloned(method="dart", rounds=2, sigma=0.3, episodes=20, steps=100)
    assert {e.noise_law.sigma for e in episodes[:10]} == {0.3}
    (validation,) = (e for e in episodes[:10] if e.purpose == "validation")
    variance = np.mean((first(validation.observations) - validation.labels) ** 2)
    assert episodes[10].noise_law.covariance[0][0] == approx(variance, rel=1e-4)
    assert np.var([e.noise for e in episodes[10:]]) == approx(variance, rel=0.1)
    assert len({e.seed for e in episodes}) == 20


@pytest.mark.parametrize("method", ["bc", "dart", "dagger"])
@pytest.mark.parametrize(("episodes", "trained_on"), [(8, 7), (12, 11), (50, 45), (200, 180)])
def test_every_method_trains_on_as_many_episodes(method, episodes, trained_on):
    plan = plan_rounds(method_for(TrainSettings(env="E", method=method, episodes=episodes)))
    assert sum(slot.purpose == "training" for round_ in plan for slot in round_.slots) == trained_on
    assert plan[-1].fitted == episodes


def test_dart_fits_its_noise_to_an_episode_that_joins_training_only_afterwards(monkeypatch):
    fitted = []
    monkeypatch.setattr(cloning, "fit", lambda data, *rest: fitted.append((data, fit(data, *rest))) or fitted[-1][1])
    _, episodes = cloned(method="dart", rounds=3, sigma=0.3, episodes=6, steps=30)
    assert [data.training for data, _ in fitted] == [[0], [0, 2], [0, 2, 3, 4, 5]]
    variance = np.mean((fitted[1][1].policy(episodes[3].observations) - episodes[3].labels) ** 2)
    assert episodes[4].noise_law.covariance[0][0] == approx(variance, rel=1e-4)


def test_in_dagger_the_imitator_acts_and_the_expert_labels():
    _, episodes = cloned(method="dagger", rounds=2, episodes=8, steps=20)
    assert [e.actor for e in episodes] == 4 * ["expert"] + 4 * ["imitator"]
    expert = bcnoise.load_expert(env="Pendulum-v1")
    for episode in episodes:
        assert_array_equal(episode.labels, expert(episode.observations))
        assert np.array_equal(episode.labels, episode.executed) == (episode.actor == "expert")


def test_a_share_of_the_episodes_is_left_clean():
    _, episodes = cloned("toy:Clock-v0", "toy:follow", sigma=0.2, clean_fraction=0.25, steps=1)
    assert sum(not e.noise.any() for e in episodes) == sum(not e.noise_law for e in episodes) == 5


def test_a_new_method_is_one_class(monkeypatch, cli):
    class Halving(Method):
        name = "halving"
        label = "Halving noise"
        own_settings = ("rounds",)

        def later_round(self, demonstration, imitator, unseen):
            return replace(demonstration, noise=Noise(sigma=demonstration.noise.sigma / 2))

    monkeypatch.setitem(METHODS, "halving", Halving)
    flags = "--env Pendulum-v1 --max-episode-steps 5 --rounds 2 --episodes 4 --steps 4 --eval-episodes 2 --workers 1"
    assert cli(f"train {flags} --method halving --sigma 0.4 --json").json["train"]["noise"]["sigma"] == 0.2
    assert [e.noise_law.sigma for e in bcnoise.load_dataset(*Path("data").iterdir())] == [0.4, 0.4, 0.2, 0.2]
    assert "Halving noise, σ = 0.4" in cli(f"study {flags} --methods bc halving --sigmas 0.4 --seeds 1").text

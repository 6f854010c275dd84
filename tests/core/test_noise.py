"""The noise on executed actions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.evaluation.bounds import noise_constant

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.parametrize("law", ["gaussian", "uniform"])
def test_sigma_scale_gives_each_actuator_its_own_noise(law):
    flags = {"env": "toy:Clock-v0", "env_kwargs": {"size": 2}, "expert": lambda _: [1, 0], "workers": 1, "noise": law}
    flags |= {"sigma": 0.5, "sigma_scale": [0.1, 20], "episodes": 200}
    data = bcnoise.load_dataset(bcnoise.collect(**flags)["path"])
    assert_allclose(np.concatenate([episode.noise for episode in data]).std(axis=0), [0.05, 10], rtol=0.05)
    assert data.manifest.format == 4 and data[0].noise_law.scale == (0.1, 20)
    if law == "uniform":
        assert noise_constant(data[0].noise_law, 2) == approx(np.hypot(1 / 0.05, 1 / 10) / (2 * 3**0.5))
        return
    assert noise_constant(Noise(sigma=0.5, scale=(0.1, 20)), 2) == approx(10)
    for source in (flags | {"alpha": 1}, {"data": data}):
        assert bcnoise.evaluate(lambda _: [1.005, 1], **source)["noisy"]["kl"] == approx(10 * (0.01 + 0.01) / 2)

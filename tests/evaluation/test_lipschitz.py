"""The sampled Lipschitz constants of the dynamics and of a policy."""

from dataclasses import replace

import numpy as np
import toy
from pytest import approx

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Spaces
from bcnoise.evaluation import lipschitz
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import run_episodes
from bcnoise.sim.nudges import nudged_replays
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers


def test_the_estimate_of_l_p_approaches_pendulums_constant():
    expert = bcnoise.load_expert(env="Pendulum-v1")
    rollout = EpisodePlan(open_environment("Pendulum-v1"), 0, 100).rollout(expert, "expert")
    episodes = run_episodes(rollout)
    assert lipschitz.dynamics_constant(episodes, nudged_replays(rollout, episodes, Workers(1))) == approx(
        1.4776, abs=0.02
    )


def test_l_pi_includes_the_normalisation():
    env = open_environment("toy:Clock-v0")
    policy = replace(toy.linear_policy(env, [[1.5], [8]], [0]), inputs=Scaling(np.zeros(2), np.array([0.5, 2])))
    episodes = run_episodes(EpisodePlan(env, 0, 2).rollout(policy, "expert"))
    assert lipschitz.policy_constant(policy, episodes) == approx(5)


def test_l_pi_is_the_norm_of_the_jacobian_that_differences_give():
    rng, env = np.random.default_rng(0), open_environment("toy:Lopsided-v0")
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in ((3, 6), (6, 5), (5, 2))]
    scalings = Scaling(np.array([0, 7, 50.0]), np.array([0.5, 1, 2])), Scaling(np.array([50.0, 0]), np.array([9, 4.0]))
    spaces = Spaces(env.spaces.parts, np.array([0, -2.0]), np.array([100, 2.0]))
    policy = Imitator(Dense(layers, "silu", input_limit=1.5, output_limit=2, squash=True), *scalings, spaces)
    for state in rng.normal([0, 7, 50], 1, (30, 3)):
        jacobian = [(policy(state + step) - policy(state - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
        found = lipschitz.policy_constant(policy, [Episode(state[None], np.zeros((1, 2)))])
        assert found == approx(np.linalg.norm(jacobian, 2), abs=1e-4)


def test_l_pi_of_wide_observations():
    """Column by column, this would take a forward pass for each of 20,000 inputs."""
    weights, spaces = np.full((20_000, 1), 0.01), Spaces.unbounded(20_000, 1)
    policy = Imitator(Dense([(weights, np.zeros(1))], "identity"), *map(Scaling.identity, spaces.sizes), spaces)
    assert lipschitz.policy_constant(policy, [Episode(np.zeros((500, 20_000)), np.zeros((500, 1)))]) == approx(2**0.5)

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import LANDER, QUICK, ROOT, python
from lightning.pytorch import Callback
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.config.settings import Fitting, TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.seeds import derive_seed
from bcnoise.core.spaces import Spaces
from bcnoise.experts.loading import open_expert
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Batch
from bcnoise.imitator.heads.regression import MeanHead
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import open_environment
from bcnoise.sim.workers import Workers
from bcnoise.training import cloning
from bcnoise.training.cloning import clone
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import fit
from bcnoise.training.job import Job
from bcnoise.training.methods import METHODS, Method, fit_dart, method_for
from bcnoise.training.rounds import plan_rounds
from bcnoise.training.sources import Sources

pytestmark = pytest.mark.usefixtures("blank_figures")


def cloned(env_id="Pendulum-v1", expert=None, **flags):
    """The imitator and its episodes, with no folder and no report."""
    env, episodes = open_environment(env_id), []
    settings = TrainSettings(env=env_id, optimizer="adam", **QUICK | flags)
    sources = Sources(settings, Blueprint(settings, env.spaces), env, open_expert(expert, env))
    return clone(sources, episodes, Workers(1)).fit.policy, episodes


def job(**settings):
    return Job(Blueprint(Fitting(optimizer="adam", accelerator="cpu", **settings), Spaces.unbounded(1, 1)), 0)


def test_the_readmes_command_runs_and_its_run_can_be_evaluated():
    command = "train.py --env LunarLanderContinuous-v2 --sigma 0.1"
    assert command in (ROOT / "README.md").read_text() and command in (ROOT / "Makefile").read_text()
    shorter = "--episodes 20 --steps 1000 --eval-episodes 10 --snapshots 1 --monitor-episodes 2"
    outcome = python(ROOT / "train.py", *command.split()[1:], *shorter.split(), env=os.environ | {"COLUMNS": "80"})
    for part in (LANDER, "J_E − J_I", "Action error ε", "ε^α (not a score)", "Theorem 8 bound", "Estimate"):
        assert part in outcome.text
    lines = outcome.out[outcome.out.index("At a confidence") :].splitlines()  # after the warning about the id
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    (run,) = Path("checkpoints").iterdir()
    kept = {"config.yaml", "policy.safetensors", "snapshots", "last.ckpt", "metrics.json", "tensorboard", "report.html"}
    assert kept <= {path.name for path in run.iterdir()}
    assert json.loads((run / "metrics.json").read_text())["clean"]["normalized_score"] > 0.9
    assert len(bcnoise.load_dataset(*Path("data").iterdir())) == 20
    assert torch.load(run / "last.ckpt", weights_only=True)["bcnoise"]["updates"] == 1000
    assert python(ROOT / "eval.py", run, "--episodes", 2, "--workers", 1, "--json").json["env"] == LANDER


def test_a_lopsided_action_box_and_a_constant_observation_are_cloned():
    imitator, _ = cloned("toy:Lopsided-v0", "toy:lopsided_expert", sigma=0.5, steps=1500, episodes=100)
    actions = imitator(np.array([[0, 7, 50], [0.5, 7, 49.5], [-0.95, 7, 50.8], [0.95, 7, 50]]))
    assert_allclose(actions[:, 0], [50, 85, 0, 100], atol=0.5)
    assert_allclose(actions[:, 1], [0, -0.75, 1.2, 0], atol=0.02)
    assert actions[2:, 0].tolist() == [0, 100]  # exactly, since the network may go beyond the bound


def test_a_prediction_beyond_a_bound_that_the_label_is_on_is_no_error():
    spaces = Spaces(Spaces.unbounded(1, 1).parts, np.float32([-1]), np.float32([1]))
    episode = Episode(np.zeros((4, 1), np.float32), np.float32([[-1], [1], [0], [0]]))
    data = TrainingData([episode], 1, spaces, 0, 2**20)
    batch = Batch(*torch.from_numpy(data.table(0)).split(1, dim=1))
    assert_allclose(data.outputs.undo(batch.labels.numpy()), episode.labels, atol=1e-6)

    def loss(*actions):
        scaled = torch.tensor(data.outputs.apply(np.array(actions)[:, None]), dtype=torch.float32)
        return HEADS["mse"].loss(scaled, batch).item() * data.outputs.scale.item() ** 2

    assert loss(-5, 9, 0, 0) == 0
    assert loss(0, 0.5, 2, 0) == approx((1 + 0.25 + 4) / 4)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_numpy_policy_acts_as_the_model_that_was_trained(name):
    dense, spaces = Dense.untrained([3, 7, 5, 2], name, 0), Spaces.unbounded(3, 2)
    model = dense.as_module()
    x = 3 * np.random.default_rng(0).standard_normal((64, 3), np.float32)
    policy = Imitator(dense, *map(Scaling.identity, spaces.sizes), spaces)
    assert_allclose(policy(x), model(torch.from_numpy(x)).detach(), atol=1e-6)


def test_training_validation_monitoring_and_evaluation_share_no_episode(monkeypatch):
    started, reset = [], toy.Clock.reset
    monkeypatch.setattr(toy.Clock, "reset", lambda self, seed, **_: started.append(seed) or reset(self, seed=seed))
    for seed in (1, 2):
        bcnoise.train(env="toy:Clock-v0", expert="toy:follow", seed=seed, monitor_episodes=4, **QUICK | {"steps": 10})
    assert len(set(started)) == 2 * (20 + 4 + 10) + 3  # and those of the check
    dataset = bcnoise.load_dataset("data/Clock-bc-sigma0-001")
    assert [e.purpose for e in dataset] == 18 * ["training"] + 2 * ["validation"]
    assert not {e.seed for e in dataset} & {derive_seed(1, "evaluation", index) for index in range(10)}
    data = TrainingData(dataset, 20, dataset.spaces, 1, 2**20)
    assert (data.validation, len(data.table(0))) == ([18, 19], 180)


def test_a_config_repeats_the_run_and_monitoring_does_not_change_it(pendulum_run):
    again = bcnoise.train(config=pendulum_run / "config.yaml", monitor_episodes=0, snapshots=0, eval_episodes=2)
    assert bcnoise.load_policy(again["path"]).fingerprint == bcnoise.load_policy(pendulum_run).fingerprint


def test_training_on_collected_data_finds_its_environment_expert_and_noise():
    data = bcnoise.collect(env="Pendulum-v1", sigma=0.2, episodes=20, workers=1)["path"]
    result = bcnoise.train(data=data, monitor_episodes=0, **QUICK)
    assert result["train"]["labels"] == 4000
    assert result["evaluation"]["noise"] == {"law": "gaussian", "sigma": 0.2}
    assert result["clean"]["gap"] and result["theorem8"]
    assert len(list(Path("data").iterdir())) == 1


def test_a_dataset_beyond_the_memory_budget_is_learnt_as_well():
    rng = np.random.default_rng(0)
    # Sorted, so that no stretch of the dataset can stand for the rest.
    xs = np.sort(rng.uniform(-3, 3, 6000)).astype(np.float32).reshape(120, 50, 1)
    episodes, errors = [Episode(x, np.sin(x)) for x in xs], []
    for budget in (2**20, 20_000):
        data = TrainingData(episodes, 120, Spaces.unbounded(1, 1), 0, budget)
        assert max(data.table(load).nbytes for load in range(data.loads())) <= 1.1 * budget
        imitator = fit(data, job(steps=1000, hidden=(32,), lr=0.03), range(1000)).policy
        errors.append(np.sqrt(np.mean((imitator(xs.reshape(-1, 1)) - np.sin(xs.reshape(-1, 1))) ** 2)))
    assert data.loads() > 4
    assert max(errors) < 0.02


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


def test_each_seed_has_its_own_initial_weights():
    first, again, other = (Dense.untrained([3, 4, 2], "relu", seed).layers[0].weights for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_every_update_draws_a_new_batch(monkeypatch):
    seen, loss = [], MeanHead.loss

    def watched(head, outputs, batch):
        if outputs.requires_grad:
            seen.append(batch.observations.numpy().tobytes())
        return loss(head, outputs, batch)

    monkeypatch.setattr(MeanHead, "loss", watched)
    cloned("toy:Clock-v0", "toy:follow", steps=300)
    assert len(set(seen)) == len(seen) == 300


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


def test_a_dict_policy_takes_dicts_and_flat_vectors():
    imitator, _ = cloned("toy:Keyed-v0", "toy:keyed_expert", episodes=60, steps=1000, lr=0.01)
    observation = {"joints": np.array([[0, 0], [0.25, 0]]), "speed": np.array([0.75])}
    assert imitator(observation)[0] == imitator([0.75, 0, 0, 0.25, 0])[0] == approx(0.5, abs=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_policy_trained_on_cuda_acts_without_it():
    result = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", **QUICK | {"accelerator": "cuda", "steps": 1000})
    script = f"import bcnoise; print(bcnoise.load_policy({result['path']!r})([0.5, 3])[0])"
    assert float(python("-c", script, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).text) == approx(0.5, abs=0.05)


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_weight_decay_shrinks_a_weight_that_has_no_gradient_by_the_learning_rate(optimizer):
    """The second column is constant, so it is 0 once it is centred. The two updates have the rates 0.1 and 0.05."""
    x = np.random.default_rng(0).normal(size=(4, 20, 2)) * [1, 0]
    data = [{"observations": one, "actions": one[:, :1]} for one in x]
    flags = {"data": data, "steps": 2, "lr": 0.1, "hidden": 3, "optimizer": optimizer, "select": "last"}
    plain, decayed = (bcnoise.load_policy(bcnoise.train(weight_decay=rate, **flags)["path"]) for rate in (0, 2))
    assert_allclose(decayed.dense.layers[0].weights[1], 0.8 * 0.9 * plain.dense.layers[0].weights[1], rtol=1e-4)


def test_a_gradient_is_scaled_down_to_the_clip_before_each_update():
    class Norms(Callback):
        def __init__(self):
            self.seen = []

        def on_before_optimizer_step(self, trainer, module, optimizer):
            self.seen.append(float(torch.cat([one.grad.ravel() for one in module.parameters()]).norm()))

    data = [{"observations": x, "actions": x} for x in np.random.default_rng(0).normal(size=(4, 20, 2))]
    free, clipped = Norms(), Norms()
    bcnoise.train(data=data, steps=5, lr=1e-4, callbacks=[free])
    bcnoise.train(data=data, steps=5, lr=1e-4, callbacks=[clipped], gradient_clip=0.01)
    assert min(free.seen) > 0.1 and clipped.seen == approx(5 * [0.01], rel=1e-3)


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

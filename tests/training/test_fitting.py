"""The loss, the batches and the updates."""

import gc
import weakref

import numpy as np
import pytest
import torch
from cloning_in_memory import cloned, job
from invocations import QUICK
from lightning.pytorch import Callback
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Batch
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import fit

pytestmark = pytest.mark.usefixtures("blank_figures")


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


def test_a_fit_frees_its_table_without_waiting_for_the_garbage_collector(monkeypatch):
    x = np.linspace(-1, 1, 50, dtype=np.float32)[:, None]
    data = TrainingData([Episode(x, x)], 1, Spaces.unbounded(1, 1), 0, 2**20)
    load, tables = data.table, []

    def watched(part):
        table = load(part)
        tables.append(weakref.ref(table))
        return table

    monkeypatch.setattr(data, "table", watched)
    gc.disable()
    try:
        fit(data, job(steps=2), range(2))
        assert [table() for table in tables] == [None]
    finally:
        gc.enable()


def test_each_seed_has_its_own_initial_weights():
    first, again, other = (Dense.untrained([3, 4, 2], "relu", seed).layers[0].weights for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_every_update_draws_a_new_batch():
    seen = []

    class Watching(bcnoise.Head):
        def loss(self, outputs, batch):
            seen.append(batch.observations.numpy().tobytes())
            return batch.mean((outputs - batch.labels) ** 2)

    class Forget(Callback):
        def on_train_start(self, *_):
            seen.clear()  # the head is tried before training

    bcnoise.train(env="toy:Clock-v0", expert="toy:follow", head=Watching, callbacks=[Forget()], snapshots=0, **QUICK)
    assert len(set(seen)) == len(seen) == 300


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

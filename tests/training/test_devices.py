"""Training on a GPU."""

import os
from dataclasses import replace

import pytest
import torch
from invocations import QUICK, python
from pytest import approx

import bcnoise
from bcnoise.config.settings import Fitting
from bcnoise.core.spaces import Part, Spaces
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.training.devices import device_for

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_a_full_gpu_is_one_message_that_says_how_to_go_on(cli, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("lightning.pytorch.Trainer.fit", fail)
    outcome = cli("train --env toy:Clock-v0 --expert toy:one --episodes 2 --snapshots 0 --workers 1")
    assert outcome.status == 1 and "--batch-size" in outcome.err and "--resume" in outcome.err


@pytest.mark.parametrize(
    ("accelerator", "parameters", "images", "device"),
    [("auto", 18_000, 0, "cpu"), ("auto", 10**6, 0, "cuda"), ("auto", 18_000, 1, "cuda"), ("gpu", 18_000, 0, "cuda")],
)
def test_auto_leaves_a_small_network_on_the_cpu(monkeypatch, accelerator, parameters, images, device):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    spaces = replace(Spaces.unbounded(8, 2), images=images * (Part(("top",), (96, 96, 3)),))
    assert device_for(Blueprint(Fitting(accelerator=accelerator), spaces), parameters) == device


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_policy_trained_on_cuda_acts_without_it():
    result = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", **QUICK | {"accelerator": "cuda", "steps": 1000})
    script = f"import bcnoise; print(bcnoise.load_policy({result['path']!r})([0.5, 3])[0])"
    assert float(python("-c", script, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).text) == approx(0.5, abs=0.05)

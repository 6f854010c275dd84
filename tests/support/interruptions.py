"""Ctrl-C at a known moment of training."""

import pytest
from lightning.pytorch import Callback

import bcnoise


class Interrupt(Callback):
    def __init__(self, update):
        self.left = update

    def on_before_optimizer_step(self, *_):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


def train_until(update, **flags):
    """Start a run, and interrupt it just before it makes that update. The first is 1."""
    with pytest.raises(KeyboardInterrupt):
        bcnoise.train(callbacks=[Interrupt(update)], **flags)

"""Heads as users write them. Tests name them as `own_heads:...`."""

import bcnoise


class Doubled(bcnoise.Head):
    def loss(self, outputs, batch):
        return batch.mean((self.actions(outputs, None) - batch.labels).square())

    def actions(self, outputs, noise):
        return 2 * outputs


class Sampling(bcnoise.Head):
    samples = True

    def outputs(self, size):
        return 2 * size

    def loss(self, outputs, batch):
        mean, log_spread = outputs.chunk(2, dim=1)
        return batch.mean(log_spread + ((batch.labels - mean) / log_spread.exp()).square() / 2)

    def actions(self, outputs, noise):
        mean, log_spread = outputs.chunk(2, dim=1)
        return mean + log_spread.exp() * noise


class WithoutLoss(bcnoise.Head):
    pass


class Unreduced(bcnoise.Head):
    def loss(self, outputs, batch):
        return outputs - batch.labels


class TooWide(bcnoise.Head):
    def outputs(self, size):
        return 2 * size

    def loss(self, outputs, batch):
        return outputs.square().mean()

from torch import Tensor, nn

import bcnoise


class Gaussian(bcnoise.Head):
    """The network predicts a mean and a variance for each action, and the policy acts with the mean."""

    def outputs(self, size: int) -> int:
        return 2 * size

    def loss(self, outputs: Tensor, batch: bcnoise.Batch) -> Tensor:
        mean, spread = outputs.chunk(2, dim=1)
        variance = nn.functional.softplus(spread) + 0.01
        return batch.mean(nn.functional.gaussian_nll_loss(mean, batch.labels, variance, reduction="none"))

    def actions(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        mean, _ = outputs.chunk(2, dim=1)
        return mean

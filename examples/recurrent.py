from torch import Tensor, nn


class Recurrent(nn.Module):
    takes_sequence = True

    def __init__(self, inputs: int, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.memory = nn.GRU(inputs, width, batch_first=True)
        self.last = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.memory(x)
        return self.last(states[:, -1])

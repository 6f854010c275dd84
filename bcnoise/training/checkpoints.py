"""The checkpoint from which a run resumes: Lightning's state, with the round and its noise."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from bcnoise.core.errors import reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_unpacked_size, write_file
from bcnoise.core.formats import CHECKPOINT
from bcnoise.core.noise import Noise
from bcnoise.training.selection import Best


@dataclass(frozen=True)
class Checkpoint:
    round: int
    noise: Noise
    updates: int
    weights: dict[str, torch.Tensor]
    optimizer: dict[str, Any]
    best: Best | None = None


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path, CHECKPOINT.what):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, 3 * MAX_MODEL_BYTES)
            if archive.testzip() is not None:  # torch does not compare the checksums that it writes
                raise ValueError("it is damaged")
        try:
            saved: Json = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch's message advises turning weights_only off
            raise ValueError("it is damaged or holds more than data") from error
        if missing := {"bcnoise", "state_dict", "optimizer_states"} - saved.keys():
            raise ValueError(f"it has no {missing.pop()}")
        own = saved["bcnoise"]
        weights = saved["state_dict"]
        optimizer = saved["optimizer_states"][0]
        CHECKPOINT.check(path, own.get("format", 1))
        if own.get("format", 1) == 1:
            weights, optimizer = _from_format_1(weights, optimizer)
        best = Best(**saved["best"]) if saved.get("best") else None
        return Checkpoint(own["round"], Noise.from_json(own["noise"]), own["updates"], weights, optimizer, best)


def _from_format_1(weights: Json, optimizer: Json) -> tuple[Json, Json]:
    """It lists all weights and then all biases. A module has each layer's together."""
    count = len(weights) // 2
    renamed: Json = {}
    moments: dict[int, Any] = {}
    for layer in range(count):
        name = "model.head" if layer == count - 1 else f"model.encoder.{2 * layer}"
        renamed |= {f"{name}.weight": weights[f"weights.{layer}"], f"{name}.bias": weights[f"biases.{layer}"]}
        moments |= {2 * layer: optimizer["state"][layer], 2 * layer + 1: optimizer["state"][count + layer]}
    return renamed, optimizer | {"state": moments}


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's writer stages the file in the temporary folder, from which a move may not be atomic."""

    def save_checkpoint(self, checkpoint: Json, path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_file(Path(path), content.getvalue())

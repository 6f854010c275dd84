"""A run resumes from a checkpoint, which holds Lightning's state with the round and its noise."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from bcnoise import migrations
from bcnoise.core.errors import reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_unpacked_size, write_file
from bcnoise.core.formats import CHECKPOINT
from bcnoise.core.noise import Noise
from bcnoise.training.best import Best


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint holds what a fit needs in order to go on from where it was."""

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
        CHECKPOINT.check(path, own.get("format", 1))
        weights, optimizer = migrations.checkpoint(saved)
        best = Best(**saved["best"]) if saved.get("best") else None
        return Checkpoint(own["round"], Noise.from_json(own["noise"]), own["updates"], weights, optimizer, best)


class AtomicCheckpoints(TorchCheckpointIO):
    """This writer replaces Lightning's, whose move from the temporary folder may not be atomic."""

    def save_checkpoint(self, checkpoint: Json, path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_file(Path(path), content.getvalue())

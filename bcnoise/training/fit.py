"""Run Lightning over one round of updates, with snapshots and checkpoints."""

import io
import itertools
import logging
import signal
import tempfile
import threading
import time
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.plugins.io import TorchCheckpointIO

from bcnoise.errors import InputError, reading
from bcnoise.files import MAX_MODEL_BYTES, Json, check_unpacked_size, write_file
from bcnoise.policy import MLP
from bcnoise.progress import progress
from bcnoise.settings import Fitting
from bcnoise.training.data import TrainingData
from bcnoise.training.module import Imitator, Stretch, initial_layers

_UPDATES_PER_STEP = 250
_LOSS_POINTS = 30
_CHECKPOINT_SECONDS = 15


@dataclass(frozen=True)
class Observer:
    """What the caller wants to hear of, and to have kept, during a fit."""

    on_losses: Callable[[int, float, float | None], None]  # update, training loss, validation loss
    on_snapshot: Callable[[int, MLP], None]
    snapshots: Collection[int]
    checkpoint: Path
    context: Json  # stored in each checkpoint, as "bcnoise", with the number of updates


def check_accelerator(accelerator: str) -> None:
    cuda, mps = torch.cuda.is_available(), torch.backends.mps.is_available()
    if not {"cuda": cuda, "mps": mps, "gpu": cuda or mps}.get(accelerator, True):
        raise InputError(f"--accelerator {accelerator}: torch finds no such GPU here. Use auto or cpu.")


def read_checkpoint(path: Path) -> Json:
    with reading(path, "a checkpoint"):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, 3 * MAX_MODEL_BYTES)
        try:
            checkpoint: Json = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch's message advises turning weights_only off
            raise ValueError("it is damaged or holds more than data") from error
        if missing := {"bcnoise", "state_dict", "optimizer_states"} - checkpoint.keys():
            raise ValueError(f"it has no {missing.pop()}")
        return checkpoint


def fit(
    data: TrainingData,
    settings: Fitting,
    seed: int,
    updates: range,
    previous: MLP | None = None,
    observer: Observer | None = None,
    checkpoint: Json | None = None,
) -> MLP:
    """Make `updates`, starting from the `previous` round's imitator or going on from a `checkpoint`."""
    widths = [data.spaces.observation_size, *settings.hidden, data.spaces.action_size]
    layers = previous.layers_for(data.inputs, data.outputs) if previous else initial_layers(widths, seed)
    imitator = Imitator(layers, data, settings, seed, updates)
    done = updates.start
    if checkpoint is not None:
        imitator.load_state_dict(checkpoint["state_dict"])
        imitator.optimizer_state = checkpoint["optimizer_states"][0]
        done = checkpoint["bcnoise"]["updates"]
    stretches = _stretches(updates, data.turns, settings.steps)
    remaining = [stretch for stretch in stretches if stretch.start >= done]
    if not remaining:
        return imitator.policy()

    with (
        _lightning(settings.threads),
        tempfile.TemporaryDirectory() as empty_folder,
        progress("Training", updates.stop, "updates", done) as advance,
    ):
        trainer = Trainer(
            default_root_dir=empty_folder,  # under SLURM, Lightning resumes from any hpc_ckpt_N.ckpt there
            accelerator=settings.accelerator,
            devices=1,
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            callbacks=[_Reporter(imitator, observer, advance)],
            # One process, even inside a SLURM or MPI job.
            plugins=[LightningEnvironment(), _AtomicCheckpoints()],
        )
        trainer.fit(imitator, iter(remaining))
    return imitator.policy()


def _stretches(updates: range, turns: int, total: int) -> list[Stretch]:
    """The cuts do not depend on the snapshots, so watching a fit does not change it."""
    size = stretch_size(total)
    first, count = updates.start, len(updates)
    changes = {first - (-turn * count // turns) for turn in range(turns)}
    edges = sorted({*range(first - first % size + size, updates.stop, size), *changes, updates.stop})
    return [Stretch(a, b, (a - first) * turns // count) for a, b in itertools.pairwise(edges)]


def stretch_size(total: int) -> int:
    return min(max(total // 100, 1), _UPDATES_PER_STEP)


def snapshot_updates(total: int, count: int) -> set[int]:
    """`count` evenly spaced updates, each moved to the end of a stretch. The last is the end of training."""
    size = stretch_size(total)
    return {min(-(-total * n // (count * size)) * size, total) for n in range(1, count + 1)}


class _Reporter(Callback):
    def __init__(self, imitator: Imitator, observer: Observer | None, advance: Callable[[int], None]) -> None:
        self._imitator, self._observer, self._advance = imitator, observer, advance
        self._updates, self._saved_at = 0, time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Stretch, batch_idx: int
    ) -> None:
        self._advance(batch.stop - batch.start)
        self._updates, observer, imitator = batch.stop, self._observer, self._imitator
        if trainer.received_sigterm:
            raise KeyboardInterrupt  # left to Lightning, the process would exit with status 0
        if observer is None:
            return
        snapshot, last = batch.stop in observer.snapshots, batch.stop == imitator.updates.stop
        spacing = max(imitator.settings.steps // _LOSS_POINTS, 1)
        if snapshot or last or batch.start // spacing != batch.stop // spacing:
            observer.on_losses(batch.stop, float(outputs["loss"]), imitator.validation_loss())
        if snapshot:
            observer.on_snapshot(batch.stop, imitator.policy())
        if snapshot or last or time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
            trainer.save_checkpoint(observer.checkpoint, weights_only=False)
            self._saved_at = time.monotonic()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Json) -> None:
        assert self._observer is not None
        checkpoint["bcnoise"] = self._observer.context | {"updates": self._updates}

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):
            raise _InterruptedError from exception  # left to Lightning, it would become sys.exit(1)


class _InterruptedError(Exception):
    pass


class _AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's writer stages the file in the temporary folder, from which a move may not be atomic."""

    def save_checkpoint(self, checkpoint: Json, path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_file(Path(path), content.getvalue())


@contextmanager
def _lightning(threads: int) -> Iterator[None]:
    """Keep Lightning's advice off the terminal, and leave the process as it was found."""
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    level, threads_before = logger.level, torch.get_num_threads()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    logger.setLevel(logging.ERROR)
    torch.set_num_threads(threads)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except _InterruptedError:
        raise KeyboardInterrupt from None
    finally:
        logger.setLevel(level)
        torch.set_num_threads(threads_before)
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)

"""A fit runs Lightning over one round of updates, with snapshots and checkpoints."""

import copy
import logging
import math
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint as CheckpointCallback
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.formats import CHECKPOINT
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.progress import progress
from bcnoise.imitator.heads.base import Batch
from bcnoise.imitator.policy import Imitator
from bcnoise.training.batches import Batches, Loader, group_into_epochs, plan_steps
from bcnoise.training.best import Best, KeepBest
from bcnoise.training.checkpoints import AtomicCheckpoints, Checkpoint
from bcnoise.training.data import TrainingData
from bcnoise.training.devices import device_for
from bcnoise.training.frames import shift_for
from bcnoise.training.job import Job
from bcnoise.training.module import CloningModule

_CHECKPOINT_SECONDS = 15


@dataclass(frozen=True)
class Observer:
    """An observer says what the caller wants to hear of, and to have kept, during a round."""

    on_losses: Callable[[int, float, float | None], None]  # update, training loss, validation loss
    on_snapshot: Callable[[int, Imitator], None]
    snapshots: Collection[int]
    checkpoint: Path
    round: int
    noise: Noise


@dataclass(frozen=True)
class Fit:
    """A fit holds the last and the best policy of one round of updates."""

    policy: Imitator
    updates: int  # fewer than planned, if a callback stopped it
    weights: dict[str, torch.Tensor]
    best: Best | None  # None if nothing was validated
    best_policy: Imitator | None

    @property
    def checkpoints(self) -> dict[str, tuple[Imitator, int]]:
        """Return the policies "last" and, if anything was validated, "best", each with its number of updates."""
        kept = {"last": (self.policy, self.updates)}
        if self.best and self.best_policy:
            kept["best"] = self.best_policy, self.best.update
        return kept


def fit(
    data: TrainingData,
    job: Job,
    updates: range,
    previous: Fit | None = None,
    observer: Observer | None = None,
    checkpoint: Checkpoint | None = None,
) -> Fit:
    """Make `updates`, starting from the `previous` round's imitator or going on from a `checkpoint`."""
    settings = job.settings
    model = _starting_model(data, job, previous).train()
    blueprint = job.blueprint
    device = device_for(blueprint, sum(parameter.numel() for parameter in model.parameters()))
    mixed = _mixed_precision(data, job, device)
    module = CloningModule(model, blueprint, job.seed, updates, bool(job.callbacks), mixed)
    if checkpoint is not None:
        _restore(module, checkpoint)
    loads = data.loads(len(updates) * settings.batch_size)
    shift = shift_for(settings.random_shift, data.spaces.images) if blueprint.encoder.shifts_frames else 0
    unpack = blueprint.encoder.unpacker(model, blueprint, data.all_episodes(), job.cores)
    loader = Loader(data, settings.batch_size, job.seed, loads, shift, unpack)
    steps = plan_steps(loader, updates, loads, settings.steps)
    steps = [step for step in steps if step.updates.start >= module.updates_done]
    epochs = group_into_epochs(steps, settings.steps, observer.snapshots if observer else ())
    candidates = {epoch[-1].updates.stop for epoch in group_into_epochs(steps, settings.steps, ())}
    keeper = KeepBest(module, candidates, checkpoint.best if checkpoint else None)
    policy = partial(job.policy_of, model, data)

    if epochs:
        is_wanted = observer or job.callbacks or settings.select in ("auto", "best")
        validation = loader.validation_batches() if is_wanted else []
        # An error in a callback is the caller's to see.
        blame = nullcontext() if job.callbacks else blueprint.blamed("in training")
        with blame, closing(loader), progress("Training", updates.stop, "updates", module.updates_done) as advance:
            ours = [keeper, _Reporter(module, policy, observer, advance)]
            _train(module, _Data(epochs, validation), job, device, ours, observer)
    if module.updates_done < updates.stop:
        warn(f"A callback stopped training at update {module.updates_done:,} of {updates.stop:,}.")
    last = policy()
    weights = copy.deepcopy(model.state_dict())
    best = keeper.best
    if best is not None:
        model.load_state_dict(best.weights)
    return Fit(last, module.updates_done, weights, best, policy() if best else None)


def _starting_model(data: TrainingData, job: Job, previous: Fit | None) -> nn.Module:
    if previous is not None and job.blueprint.can_be_rescaled:
        policy = previous.policy
        assert policy.dense is not None
        return policy.dense.rescaled((policy.inputs, policy.outputs), (data.inputs, data.outputs)).as_module()
    module = job.new_module(data)
    if previous is not None:
        module.load_state_dict(previous.weights)
    elif job.blueprint.start is not None:
        job.blueprint.start.encoder.copy_into(module)
    return module


def _mixed_precision(data: TrainingData, job: Job, device: str) -> bool:
    """Decide whether to train in bfloat16. Only convolutions are large enough to gain by it."""
    if job.mixed_precision is not None:
        return job.mixed_precision
    on_gpu = bool(data.spaces.images) and device == "cuda"
    return on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)


def _restore(module: CloningModule, checkpoint: Checkpoint) -> None:
    try:
        module.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        raise InputError("The checkpoint does not fit the model. If its class has changed, restore it.") from error
    module.optimizer_state = checkpoint.optimizer
    module.updates_done = checkpoint.updates


class _Data(LightningDataModule):
    def __init__(self, epochs: list[list[Batches]], validation: list[Batch]) -> None:
        super().__init__()
        self.epochs = epochs
        self.validation = validation

    def train_dataloader(self) -> "_ListLoader":
        assert self.trainer is not None
        return _ListLoader(self.epochs[self.trainer.current_epoch])

    def val_dataloader(self) -> "_ListLoader":
        return _ListLoader(self.validation)


class _ListLoader:
    """This loader wraps a plain list, which Lightning would take for a list of loaders."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _train(
    module: CloningModule, data: _Data, job: Job, device: str, ours: list[Callback], observer: Observer | None
) -> None:
    theirs = job.callbacks
    # Not the current directory: under SLURM, Lightning resumes from any hpc_ckpt_N.ckpt in its root.
    root = nullcontext(str(observer.checkpoint.parent)) if observer else tempfile.TemporaryDirectory()
    with root as folder, _lightning(job.settings.threads), torch.random.fork_rng([0] if device == "cuda" else []):
        trainer = Trainer(
            accelerator=device,
            devices=1,
            default_root_dir=folder,
            max_epochs=len(data.epochs),
            reload_dataloaders_every_n_epochs=1,
            limit_val_batches=None if data.validation else 0,
            num_sanity_val_steps=0,
            inference_mode=False,
            logger=CSVLogger(folder) if theirs else False,
            log_every_n_steps=1,
            enable_checkpointing=any(isinstance(callback, CheckpointCallback) for callback in theirs),
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in theirs),
            enable_model_summary=False,
            callbacks=[*theirs, *ours],
            # One process, even inside a SLURM or MPI job.
            plugins=[LightningEnvironment(), AtomicCheckpoints()],
        )
        trainer.fit(module, datamodule=data)


class _Reporter(Callback):
    """The reporter shows progress, and passes losses, snapshots and checkpoints to the observer."""

    def __init__(
        self,
        module: CloningModule,
        policy: Callable[[], Imitator],
        observer: Observer | None,
        advance: Callable[[int], None],
    ) -> None:
        self._module = module
        self._policy = policy
        self._observer = observer
        self._advance = advance
        self._loss = math.nan
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batches, batch_idx: int
    ) -> None:
        self._advance(len(batch.updates))
        self._loss = float(outputs["loss"])
        if not trainer.is_last_batch:  # whose checkpoint must follow what the epoch's end reports
            self._save(trainer, due=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._observer is None:
            return
        done = self._module.updates_done
        validation = trainer.callback_metrics.get("val_loss")
        self._observer.on_losses(done, self._loss, None if validation is None else float(validation))
        if done in self._observer.snapshots:
            self._observer.on_snapshot(done, self._policy())
        self._save(trainer, due=done in self._observer.snapshots or done == self._module.updates.stop)

    def _save(self, trainer: Trainer, due: bool) -> None:
        if self._observer and (due or time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS):
            trainer.save_checkpoint(self._observer.checkpoint, weights_only=False)
            self._saved_at = time.monotonic()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Json) -> None:
        if self._observer is not None:
            round_ = self._observer.round
            noise = self._observer.noise.to_json()
            checkpoint["bcnoise"] = {"format": CHECKPOINT.newest, "round": round_, "noise": noise}
            checkpoint["callbacks"] = {}  # a user's may keep more than data, and then the run could not resume

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt | SIGTERMException):
            raise _InterruptedError from exception  # left to Lightning, they would exit with status 1 and 0


class _InterruptedError(Exception):
    pass


@contextmanager
def _lightning(threads: int) -> Iterator[None]:
    """Keep Lightning's advice off the terminal, and leave the process as it was found."""
    logger = logging.getLogger("lightning.pytorch.utilities.rank_zero")
    level = logger.level
    threads_before = torch.get_num_threads()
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

"""`--accelerator` stands for one of torch's devices."""

from bcnoise.core.errors import InputError
from bcnoise.imitator.blueprint import Blueprint

# Weights times the batch size. Below this, an update takes a CPU a few milliseconds, which is about what a GPU
# spends on starting its kernels. That is an estimate, since no GPU has been timed.
_LEAST_WORK_FOR_A_GPU = 5e7


def device_for(blueprint: Blueprint, parameters: int) -> str:
    """Choose the device for a network of so many parameters."""
    settings = blueprint.settings
    is_small = not blueprint.spaces.images and parameters * settings.batch_size < _LEAST_WORK_FOR_A_GPU
    return "cpu" if settings.accelerator == "auto" and is_small else named_device(settings.accelerator)


def check_device(accelerator: str) -> None:
    """Refuse a GPU that is asked for and missing."""
    if accelerator != "auto":
        named_device(accelerator)


def named_device(accelerator: str) -> str:
    """Find the device. `auto` leaves Apple's MPS alone, since training there has not been shown to work."""
    if accelerator == "cpu":
        return "cpu"
    import torch

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    choices = {"auto": ("cuda", "cpu"), "gpu": ("cuda", "mps")}.get(accelerator, (accelerator,))
    device = next((name for name in choices if available[name]), None)
    if device is None:
        raise InputError(f"--accelerator {accelerator}: torch finds no such GPU here. Use auto or cpu.")
    return device

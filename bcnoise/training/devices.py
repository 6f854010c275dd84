"""`--accelerator` stands for one of torch's devices."""

from bcnoise.core.errors import InputError


def device_for(accelerator: str) -> str:
    """Choose the device. `auto` leaves Apple's MPS alone, since training there has not been shown to work."""
    import torch  # a study leaves that to its workers, unless it has a GPU to look for

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    choices = {"auto": ("cuda", "cpu"), "gpu": ("cuda", "mps")}.get(accelerator, (accelerator,))
    device = next((name for name in choices if available[name]), None)
    if device is None:
        raise InputError(f"--accelerator {accelerator}: torch finds no such GPU here. Use auto or cpu.")
    return device

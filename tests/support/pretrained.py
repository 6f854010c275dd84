"""timm's own models, with small seeded weights in a folder, so that no test downloads any."""

import json
import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import pytest
import safetensors.torch
import torch

_OF_TORCHVISION = ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets")


def import_timm():
    """timm imports torchvision, which its models do not use. Where that is missing, something stands in for it."""
    if "timm" in sys.modules or find_spec("torchvision"):
        return pytest.importorskip("timm")
    stand_ins = {f"torchvision{name}": MagicMock() for name in _OF_TORCHVISION}
    stand_ins["torchvision.ops.misc"].FrozenBatchNorm2d = type("FrozenBatchNorm2d", (torch.nn.Module,), {})
    sys.modules.update(stand_ins)
    try:
        return pytest.importorskip("timm")
    finally:
        for name in stand_ins:
            del sys.modules[name]


def model_in(folder, architecture, **arguments):
    """Write a model as Hugging Face has it, and return the name under which timm loads it."""
    torch.manual_seed(0)
    model = import_timm().create_model(architecture, **arguments)
    folder.mkdir()
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return f"local-dir:{folder}"

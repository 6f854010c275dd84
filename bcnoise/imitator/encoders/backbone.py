"""A backbone is a frozen pretrained network. timm is asked for it once, and it then runs as an ONNX graph."""

import io
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.files import MAX_MODEL_BYTES, check_size
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.graphs import OPSET, Graph
from bcnoise.core.images import Pixels, Shape
from bcnoise.core.spaces import Array

PICTURES = "pictures"  # the graph's input: floats from 0 to 1, of shape (batch, 3, height, width)
MAPS = "maps"  # its output, of shape (batch, cells, cells, channels)
_MOST_CELLS = 12  # along a side of the map
_SIDES = 96, 224  # between which the network sees a picture
_MOST_BYTES = MAX_MODEL_BYTES * 3 // 4  # so that the policy file stays within its limit
_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class Backbone:
    """A backbone turns a picture of any size into a square map of features."""

    graph: Graph

    @classmethod
    def from_timm(cls, name: str, side: int) -> Self:
        """Fetch a model, and cut it at the stage that suits pictures of this side."""
        require("onnx", "timm")
        require("onnxruntime", "timm")
        timm = _timm()
        known_as = _in_timm(name)
        if ":" not in known_as and not timm.is_model(known_as):
            raise InputError(f"--encoder {name}: timm has no such model. Try resnet18.a1_in1k.")
        try:
            with warnings.catch_warnings(action="ignore"):
                model, side = _cut(timm, known_as, side)
                check_size("it", sum(weights.nbytes for weights in model.parameters()), _MOST_BYTES)
                return cls(_traced(name, model, side))
        except Exception as error:
            raise InputError(f"--encoder {name} cannot be used ({describe(error)}).") from error

    @classmethod
    def from_a_file(cls, name: str, content: bytes) -> Self:
        """Refuse a stored graph whose weights lie in other files, since running it would read those."""
        onnx = require("onnx", "onnx")
        model = onnx.load_from_string(content)
        tensors = [*model.graph.initializer, *(field.t for node in model.graph.node for field in node.attribute)]
        nested = any(field.HasField("g") or field.graphs for node in model.graph.node for field in node.attribute)
        is_whole = not any(map(onnx.external_data_helper.uses_external_data, tensors))
        if nested or model.functions or model.graph.sparse_initializer or not is_whole:
            raise ValueError("its pretrained encoder is not one plain graph with all of its weights")
        return cls(Graph(name, content))

    @property
    def name(self) -> str:
        return self.graph.name

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(self.graph.content)

    @cached_property
    def shape(self) -> Shape:
        """Return the height, width and channels of a map."""
        return tuple(self(np.zeros((1, 8, 8, 3), np.uint8)).shape[1:])

    def __call__(self, pictures: Pixels) -> Array:
        """Map each grey or RGB picture by a call of its own, so that its rounding does not depend on the batch."""
        maps = []
        for picture in pictures:
            planes = np.broadcast_to(picture.transpose(2, 0, 1), (1, 3, *picture.shape[:2])) * np.float32(1 / 255)
            maps.append(self.graph.session.run([MAPS], {PICTURES: planes})[0][0])
        return np.stack(maps)


def _timm() -> Any:
    try:
        return require("timm", "timm")
    except RuntimeError as error:
        raise InputError(
            f"timm cannot be imported ({describe(error)}). Install torch and torchvision together, from one source."
        ) from error


def _in_timm(name: str) -> str:
    """Give timm's own name for a model that is written as Hugging Face lists it."""
    if ":" in name:
        return name
    name = name.lower().removeprefix("timm/")
    return re.sub(r"^facebook/dinov2-(small|base)$", r"vit_\1_patch14_dinov2.lvd142m", name)


def _cut(timm: Any, name: str, side: int) -> tuple[Any, int]:
    """Return the model up to the deepest stage that still has a fine map, and the side of the pictures that it gets."""
    side = int(np.clip(side, *_SIDES))
    whole = timm.create_model(name, features_only=True)  # for its stages, so without its weights
    stages = list(zip(whole.feature_info.reduction(), whole.feature_info.out_indices, strict=True))
    coarsest = max(side / _MOST_CELLS, min(stages)[0])
    reduction, index = max(stage for stage in stages if stage[0] <= coarsest)
    side = reduction * min(round(side / reduction), _MOST_CELLS)
    options = {"img_size": side} if whole.pretrained_cfg.get("fixed_input_size") else {}
    return timm.create_model(name, pretrained=True, features_only=True, out_indices=(index,), **options), side


def _traced(name: str, model: Any, side: int) -> Graph:
    """Export the model with its resizing and normalisation, and check the graph on pictures of another size."""
    import torch

    mean, spread = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pictures: torch.Tensor) -> torch.Tensor:
            resized = torch.nn.functional.interpolate(pictures, (side, side), mode="bilinear")
            (maps,) = self.model((resized - mean) / spread)
            channels_last = maps if getattr(model, "output_fmt", None) == "NHWC" else maps.permute(0, 2, 3, 1)
            return torch.clamp(channels_last, -_LARGEST, _LARGEST)  # they are kept as float16

    module = Whole().eval()
    content = io.BytesIO()
    torch.onnx.export(
        module,
        (torch.zeros(2, 3, side, side),),
        content,  # type: ignore[arg-type]
        input_names=[PICTURES],
        output_names=[MAPS],
        dynamic_axes={PICTURES: {0: "batch", 2: "height", 3: "width"}, MAPS: {0: "batch"}},
        opset_version=OPSET,
        dynamo=False,
    )
    graph = Backbone.from_a_file(name, content.getvalue()).graph
    pictures = np.random.default_rng(0).random((3, 3, 40, 50), np.float32)
    with torch.no_grad():
        expected = module(torch.from_numpy(pictures)).numpy()
    (found,) = graph.session.run([MAPS], {PICTURES: pictures})
    if not np.allclose(found, expected, atol=1e-3 * np.abs(expected).max()):
        raise ValueError("as an ONNX graph, it does not give what it does in torch")
    return graph

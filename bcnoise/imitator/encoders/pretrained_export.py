"""A backbone is a graph already. So a policy is traced with a placeholder for it, which the graph then replaces."""

from typing import Any

import torch
from torch import Tensor

from bcnoise.core.errors import require
from bcnoise.core.images import pictures_in
from bcnoise.imitator.encoders.backbone import MAPS, PICTURES, Backbone
from bcnoise.imitator.encoders.pretrained import Projection

_DOMAIN = "bcnoise"


class _Placeholder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pictures: Tensor, *shape: int) -> Tensor:
        return pictures.new_zeros(pictures.shape[0], *shape)

    @staticmethod
    def symbolic(graph: Any, pictures: Any, *shape: int) -> Any:
        return graph.op(f"{_DOMAIN}::Backbone", pictures).setType(pictures.type().with_sizes([None, *shape]))


def projected(backbone: Backbone, projection: Projection, images: Tensor, history: int) -> Tensor:
    """Follow the backbone and the projection in torch. Both `images` and the result have their channels first."""
    channels, height, width = map(int, images.shape[1:])
    count = history * pictures_in(channels // history)
    pictures = images.reshape(-1, channels // count, height, width).expand(-1, 3, -1, -1)
    maps = _Placeholder.apply(pictures, *backbone.shape)  # type: ignore[no-untyped-call]
    kept = ((maps - torch.tensor(projection.mean)) @ torch.tensor(projection.axes) + 0.5).clamp(0, 1)
    result: Tensor = kept.permute(0, 3, 1, 2).reshape(-1, count * projection.axes.shape[1], *backbone.shape[:2])
    return result


def put_in(backbone: Backbone, model: Any) -> None:
    """Replace each placeholder by the backbone's nodes. All cameras share one copy of its weights."""
    compose = require("onnx.compose", "onnx")
    own = compose.add_prefix_graph(backbone.graph.model().graph, "backbone/")
    weights = {tensor.name for tensor in own.initializer}
    nodes = []
    for number, node in enumerate(model.graph.node):
        if node.domain != _DOMAIN:
            nodes.append(node)
            continue
        names = {name: name for name in ("", *weights)}
        names |= {f"backbone/{PICTURES}": node.input[0], f"backbone/{MAPS}": node.output[0]}
        for original in own.node:
            copy = type(original)()
            copy.CopyFrom(original)
            copy.name = f"{number}/{original.name}"
            copy.input[:] = [names.get(name, f"{number}/{name}") for name in original.input]
            copy.output[:] = [names.get(name, f"{number}/{name}") for name in original.output]
            nodes.append(copy)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(own.initializer)
    model.opset_import.remove(next(opset for opset in model.opset_import if opset.domain == _DOMAIN))

"""A pretrained encoder is a frozen backbone, whose maps a small convolutional encoder reads in place of pictures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.files import Json
from bcnoise.core.images import Frames, Pixels, Shape, as_last, pictures_in, separate_pictures
from bcnoise.core.spaces import Array, Images, Part
from bcnoise.imitator.encoders.backbone import Backbone
from bcnoise.imitator.encoders.base import Encoder, StoredEncoder, Unpack
from bcnoise.imitator.encoders.convolutional import Convolutional
from bcnoise.imitator.encoders.feature_cache import FeatureCache
from bcnoise.imitator.heads.base import Predict

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint

_CHANNELS = 32  # that are kept of a map
_SPREADS = 12  # between a value of 0 and one of 1
_LEAST_VARIANCE = 1e-4  # of the largest


@dataclass(frozen=True, eq=False)
class Projection:
    """A projection keeps the directions in which a camera's maps change most, as values from 0 to 1.

    Each position has a mean of its own, so that no channel is spent on what never moves.
    """

    mean: Array  # (cells, cells, channels)
    axes: Array  # (channels, kept channels)

    @classmethod
    def fitted(cls, maps: Array) -> Self:
        mean = maps.mean(axis=0, dtype=float)
        rows = (maps - mean).reshape(-1, maps.shape[-1])
        variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        spreads = np.sqrt(np.maximum(variances, max(_LEAST_VARIANCE * variances[-1], 1e-6)))
        return cls(mean.astype(np.float32), (axes / (_SPREADS * spreads))[:, ::-1][:, :_CHANNELS].astype(np.float32))

    def __call__(self, maps: Array) -> Array:
        """Turn (batch, pictures, cells, cells, channels) into maps with the pictures' channels side by side."""
        count, pictures, height, width, channels = maps.shape
        rows = (maps - self.mean).reshape(count * pictures, height * width, channels)
        kept = np.clip(rows @ self.axes + np.float32(0.5), 0, 1).reshape(count, pictures, height, width, -1)
        return np.asarray(kept.transpose(0, 2, 3, 1, 4).reshape(count, height, width, -1))


@dataclass(frozen=True, eq=False, repr=False)
class Pretrained(Encoder):
    """The pretrained encoder acts with ONNX Runtime and NumPy. Only what follows its projections is trained."""

    name = "pretrained"
    shifts_frames = False

    frozen: Backbone
    projections: Mapping[str, Projection]  # by camera
    reader: Convolutional
    history: int

    def __repr__(self) -> str:
        return f"Pretrained({self.frozen.name}, {self.reader!r})"

    @property
    def backbone(self) -> Backbone:
        return self.frozen

    def predictor(self, features: Array, stacks: Images) -> Predict:
        maps = {name: own(maps_of(self.frozen, stacks[name], self.history)) for name, own in self.projections.items()}
        return self.reader.predictor_on(features, maps)

    @property
    def parameters(self) -> int:
        return self.frozen.graph.parameters + self.reader.parameters

    @classmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        return blueprint.backbone is not None

    @classmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        import torch

        from bcnoise.imitator.encoders.convolutional_module import CNN, layers_for_features

        projections = []
        projected = {}
        for name, images in sample.items():
            stacks = (255 * images).round().byte().permute(0, 2, 3, 1).numpy()
            maps = maps_of(_backbone_of(blueprint), stacks, blueprint.window.history)
            projections.append(Projection.fitted(maps.reshape(-1, *maps.shape[2:])))
            projected[name] = torch.from_numpy(projections[-1](maps)).permute(0, 3, 1, 2)
        module = CNN.untrained(blueprint, seed, projected, layers_for_features)
        _keep_in(module, projections)
        return module

    @classmethod
    def held_shape(cls, blueprint: Blueprint, part: Part) -> Shape:
        height, width, channels = _backbone_of(blueprint).shape
        return height, width, min(channels, _CHANNELS) * pictures_in(as_last(part.shape)[2])

    @classmethod
    def unpacker(cls, module: Any, blueprint: Blueprint, episodes: Iterable[Episode], threads: int) -> Unpack:
        cache = FeatureCache(_backbone_of(blueprint))
        parts = blueprint.spaces.images
        cache.fill([(episode.images[part.name], part) for episode in episodes for part in parts], threads)
        projections = _kept_in(module)

        def unpack(frames: Frames, part: Part, steps: Array) -> Iterator[Pixels]:
            for maps in cache.at(frames, part, steps):
                yield from np.rint(255 * projections[part.name](maps)).astype(np.uint8)

        return unpack

    @classmethod
    def of_module(cls, module: Any, blueprint: Blueprint) -> Self:
        reader = Convolutional.of_module(module, blueprint)
        return cls(_backbone_of(blueprint), _kept_in(module), reader, blueprint.window.history)

    def as_module(self) -> nn.Module:
        return self.reader.as_module()

    def traced_images(self, images: Mapping[str, Tensor]) -> dict[str, Tensor]:
        from bcnoise.imitator.encoders.pretrained_export import projected

        return {name: projected(self.frozen, own, images[name], self.history) for name, own in self.projections.items()}

    def complete_graph(self, model: Any) -> None:
        from bcnoise.imitator.encoders.pretrained_export import put_in

        put_in(self.frozen, model)

    def copy_into(self, module: Any) -> None:
        self.reader.copy_into(module)
        _keep_in(module, list(self.projections.values()))

    def describe(self) -> Json:
        return self.reader.describe() | {"backbone": self.frozen.name}

    def tensors(self) -> dict[str, Array]:
        tensors = self.reader.tensors() | {"backbone.onnx": np.frombuffer(self.frozen.graph.content, np.uint8)}
        for at, projection in enumerate(self.projections.values()):
            tensors |= {f"projections.{at}.mean": projection.mean, f"projections.{at}.axes": projection.axes}
        return tensors

    @classmethod
    def read(cls, stored: StoredEncoder) -> Self:
        reader = Convolutional.read(stored)
        backbone = Backbone.from_a_file(str(stored.header["backbone"]), stored.tensor("backbone.onnx").tobytes())
        projections = {
            name: Projection(stored.tensor(f"projections.{at}.mean"), stored.tensor(f"projections.{at}.axes"))
            for at, name in enumerate(reader.cameras)
        }
        return cls(backbone, projections, reader, stored.shape.window.history)


def maps_of(backbone: Backbone, stacks: Pixels, history: int) -> Array:
    """Return the maps of stacks of frames, in the shape (batch, pictures, cells, cells, channels)."""
    return np.stack([backbone(pictures) for pictures in separate_pictures(stacks, history)])


def _backbone_of(blueprint: Blueprint) -> Backbone:
    assert blueprint.backbone is not None
    return blueprint.backbone


def _keep_in(module: Any, projections: Sequence[Projection]) -> None:
    """Make the projections part of the module's state, so that later rounds and a resumed run keep them."""
    import torch

    for camera, projection in zip(module.cameras, projections, strict=True):
        camera.register_buffer("projection_mean", torch.tensor(projection.mean))
        camera.register_buffer("projection_axes", torch.tensor(projection.axes))


def _kept_in(module: Any) -> dict[str, Projection]:
    return {
        name: Projection(one.projection_mean.numpy(force=True).copy(), one.projection_axes.numpy(force=True).copy())
        for name, one in module.by_name.items()
    }

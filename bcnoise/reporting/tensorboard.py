"""TensorBoard logs: curves, an arranged layout, and one row of the HParams table."""

import io
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from bcnoise.core.files import Json
from bcnoise.evaluation.results import Metrics
from bcnoise.reporting.document import setting

_CURVES = {
    "return/expert": "clean.expert.mean",
    "return/imitator": "clean.imitator.mean",
    "gap/mean": "clean.gap.mean",
    "gap/low": "clean.gap.low",
    "gap/high": "clean.gap.high",
    "error/epsilon": "clean.epsilon",
    "error/epsilon_alpha": "epsilon_alpha",
    "theorem8/bound": "theorem8.bound",
    "theorem8/discounted_gap": "noisy.discounted_gap.mean",
    "theorem8/low": "noisy.discounted_gap.low",
    "theorem8/high": "noisy.discounted_gap.high",
}
_LAYOUT = {
    "The gap beside the error": {
        "Gap J_E − J_I, with its 95% interval": ["Margin", ["gap/mean", "gap/low", "gap/high"]],
        "Action error ε": ["Multiline", ["^error/epsilon$"]],
        "Theorem 8 bound (estimate)": ["Multiline", ["^theorem8/bound$"]],
        "The noisy discounted gap that it bounds": [
            "Margin",
            ["theorem8/discounted_gap", "theorem8/low", "theorem8/high"],
        ],
    },
    "Learning": {
        "Loss": ["Multiline", ["^loss/"]],
        "Returns J_E and J_I": ["Multiline", ["^return/"]],
        "ε^α": ["Multiline", ["^error/epsilon_alpha$"]],
    },
}
# TensorBoard takes the table's columns from one run, so every run declares the same ones.
# It shows the first five in alphabetical order, so the others have a prefix that sorts after those.
_SHOWN = ("env", "episodes", "method", "seed", "sigma")
_COLUMNS = (*_SHOWN, *(f"with/{name}" for name in ("expert", "hidden", "activation", "steps", "lr", "batch_size")))
_FINAL = {
    "final/score": "clean.normalized_score",
    "final/expert": "clean.expert.mean",
    "final/imitator": "clean.imitator.mean",
    "final/gap": "clean.gap.mean",
    "final/epsilon": "clean.epsilon",
    "final/epsilon_alpha": "epsilon_alpha",
    "final/theorem8": "theorem8.bound",
    "final/guaranteed_success": "outcomes.imitator.success_at_least",
    "final/certified_success": "certificate.success_at_least",
}


def curve_values(metrics: Metrics) -> dict[str, float]:
    """What is logged at a snapshot, by tag."""
    return _known(metrics, _CURVES)


def _known(metrics: Metrics, paths: Mapping[str, str]) -> dict[str, float]:
    """By tag, the values at paths such as "clean.gap.mean" of which no part is None."""
    values = {}
    for tag, path in paths.items():
        value: Any = metrics
        for name in path.split("."):
            value = None if value is None else getattr(value, name)
        if value is not None:
            values[tag] = value
    return values


class Board:
    """The log in `folder`/tensorboard. It is a copy of stored results, so a resumed command writes it anew."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._writer = SummaryWriter(str(folder / "tensorboard"), flush_secs=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def arrange(self) -> None:
        """Lay out the Custom Scalars tab for training runs."""
        self._writer.add_custom_scalars(_LAYOUT)

    def add_scalars(self, values: Mapping[str, float], step: int) -> None:
        for tag, value in values.items():
            self._writer.add_scalar(tag, value, step)

    def add_against_sigma(self, tag: str, value: float, sigma: float) -> None:
        """Steps are whole numbers, so σ goes in thousandths."""
        self.add_scalars({f"{tag} (step = 1000 σ)": value}, round(1000 * sigma))

    def add_picture(self, tag: str, png: bytes) -> None:
        self._writer.add_image(tag, np.array(Image.open(io.BytesIO(png)).convert("RGB")), dataformats="HWC")

    def add_run(self, settings: Json, metrics: Metrics) -> None:
        # Not `add_hparams`, which starts a second run that has none of the curves.
        values = {name: settings[name.removeprefix("with/")] for name in _COLUMNS}
        columns = {name: x if isinstance(x, int | float) else setting(x) for name, x in values.items()}
        assert self._writer.file_writer is not None
        for summary in hparams(columns, dict.fromkeys(_FINAL, 0)):
            self._writer.file_writer.add_summary(summary)
        self.add_scalars(_known(metrics, _FINAL), settings["steps"])

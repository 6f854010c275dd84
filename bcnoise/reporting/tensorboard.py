"""TensorBoard logs: curves, an arranged layout, and one row of the HParams table."""

import io
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from bcnoise.core.files import Json
from bcnoise.core.fingerprints import fingerprint_of
from bcnoise.evaluation.results import Metrics
from bcnoise.reporting.document import setting
from bcnoise.sim.environment import family

_CURVES = {
    "return/expert": "clean.expert.mean",
    "return/imitator": "clean.imitator.mean",
    "gap/mean": "clean.gap.mean",
    "gap/low": "clean.gap.low",
    "gap/high": "clean.gap.high",
    "error/epsilon": "clean.epsilon",
    "error/epsilon_alpha": "epsilon_alpha",
    "theorem8/bound": "theorem8.bound",
    "theorem8/vacuous": "theorem8.vacuous",
    "theorem8/discounted_gap": "noisy.discounted_gap.mean",
    "theorem8/low": "noisy.discounted_gap.low",
    "theorem8/high": "noisy.discounted_gap.high",
}
_EPISODES = "monitoring/episodes"
# The layout is shared by all runs, so a curve gives each one's number of episodes. Within a group, TensorBoard puts
# charts with a margin last, so what belongs side by side is a group of its own.
_FEW = "at each snapshot, on only a few episodes (10 by default)"
_LAYOUT = {
    f"The gap beside the error, {_FEW}": {
        "Gap J_E − J_I, with its 95% interval": ["Margin", ["gap/mean", "gap/low", "gap/high"]],
        "Action error ε": ["Multiline", ["^error/epsilon$"]],
    },
    f"The gap with noise beside its bound, {_FEW}": {
        "Discounted gap with noise": ["Margin", ["theorem8/discounted_gap", "theorem8/low", "theorem8/high"]],
        "Theorem 8 bound (estimate)": ["Multiline", ["^theorem8/bound$"]],
        "1 where that bound is vacuous, and says nothing": ["Multiline", ["^theorem8/vacuous$"]],
    },
    f"Returns and rate, {_FEW}": {
        "Returns J_E and J_I": ["Multiline", ["^return/"]],
        "Rate ε^α (not a score)": ["Multiline", ["^error/epsilon_alpha$"]],
        "Episodes behind each point": ["Multiline", [f"^{_EPISODES}$"]],
    },
    "Learning": {"Loss": ["Multiline", ["^loss/"]]},
}
# TensorBoard takes the table's columns from one run, so every run declares the same ones.
# It shows the first five in alphabetical order, so the others have a prefix that sorts after those.
_SHOWN = ("env", "episodes", "method", "seed", "sigma")
_FURTHER = ("expert", "hidden", "activation", "optimizer", "steps", "lr", "batch_size", "queries")
_COLUMNS = (*_SHOWN, *(f"with/{name}" for name in _FURTHER))
_FINAL = {
    "final/gap": ("gap", "clean.gap.mean"),
    "final/epsilon": ("ε", "clean.epsilon"),
    "final/theorem8": ("Theorem 8", "theorem8.bound"),
    "final/theorem8_vacuous": ("Theorem 8 is vacuous", "theorem8.vacuous"),
    "final/score": ("score", "clean.normalized_score"),
    "final/guaranteed_success": ("success ≥", "outcomes.imitator.success_at_least"),
    "final/certified_success": ("certified success ≥", "certificate.success_at_least"),
    "final/expert": ("expert's return", "clean.expert.mean"),
    "final/imitator": ("imitator's return", "clean.imitator.mean"),
    "final/epsilon_alpha": ("rate ε^α", "epsilon_alpha"),
}


def curve_values(metrics: Metrics, episodes: int) -> dict[str, float]:
    """What is logged at a snapshot, by tag."""
    return _known(metrics, _CURVES) | {_EPISODES: episodes}


def _known(metrics: Metrics, paths: Mapping[str, str]) -> dict[str, float]:
    """By tag, the values at paths such as "clean.gap.mean" of which no part is None."""
    values = {}
    for tag, path in paths.items():
        value: Any = metrics
        for name in path.split("."):
            value = None if value is None else getattr(value, name)
        if value is not None:
            values[tag] = float(value)
    return values


class Board:
    """The log in `folder`/tensorboard. It is a copy of stored results, so a resumed command writes it anew."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        # TensorBoard's own writer, since a sweep or a study would spend seconds on importing torch's.
        self._folder = folder
        self._writer = EventFileWriter(str(folder / "tensorboard"), flush_secs=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def arrange(self) -> None:
        """Lay out the Custom Scalars tab for training runs."""
        from torch.utils.tensorboard.summary import custom_scalars

        self._add(custom_scalars(_LAYOUT))

    def add_scalars(self, values: Mapping[str, float], step: int) -> None:
        for tag, value in values.items():
            self._add(Summary(value=[Summary.Value(tag=tag, simple_value=value)]), step)

    def add_against_sigma(self, tag: str, value: float, sigma: float) -> None:
        """Steps are whole numbers, so σ goes in thousandths."""
        self.add_scalars({f"{tag} (step = 1000 σ)": value}, round(1000 * sigma))

    def add_picture(self, tag: str, png: bytes) -> None:
        width, height = Image.open(io.BytesIO(png)).size
        picture = Summary.Image(width=width, height=height, encoded_image_string=png)
        self._add(Summary(value=[Summary.Value(tag=tag, image=picture)]))

    def _add(self, summary: Summary, step: int = 0) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))

    def _trial(self, settings: Json) -> str:
        """The column is narrow, so what tells runs apart comes first. TensorBoard would average runs with one id."""
        name = self._folder.name.removeprefix(f"{family(settings['env'] or 'data')}-{settings['method']}-")
        return f"{name} ({fingerprint_of(str(self._folder.absolute()))[:6]})"

    def add_run(self, settings: Json, metrics: Metrics) -> None:
        values = {name: settings[name.removeprefix("with/")] for name in _COLUMNS}
        columns = {name: x if isinstance(x, int | float) else setting(x) for name, x in values.items()}
        declared = [hparams.Metric(tag, display_name=title) for tag, (title, _) in _FINAL.items()]
        self._add(hparams.hparams_config_pb(map(hparams.HParam, columns), declared))
        self._add(hparams.hparams_pb(columns, trial_id=self._trial(settings)))
        self.add_scalars(_known(metrics, {tag: path for tag, (_, path) in _FINAL.items()}), settings["steps"])

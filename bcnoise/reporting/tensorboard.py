"""Write TensorBoard logs, with curves, an arranged layout, and one row of the HParams table."""

import io
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from bcnoise.core.files import Json
from bcnoise.core.fingerprints import fingerprint_of
from bcnoise.core.numbers import percent
from bcnoise.core.records import Interval, Record
from bcnoise.evaluation.quantities import POLICY, Quantity, quantities_of, quantity, value_at
from bcnoise.evaluation.results import Metrics
from bcnoise.reporting.document import setting
from bcnoise.sim.ids import family

_EPISODES = "monitoring/episodes"
# TensorBoard takes the table's columns from one run, so every run declares the same ones.
# It shows the first five settings in alphabetical order, and they fill a screen. So the two main results are among
# them, as text, and the other settings have a prefix that sorts last.
_SHOWN = ("env", "method", "sigma")
_FURTHER = ("episodes", "seed", "expert", "hidden", "activation", "optimizer", "steps", "lr", "batch_size", "queries")
_COLUMNS = (*_SHOWN, *(f"with/{name}" for name in _FURTHER))
# It shows five results unasked, and its plots drop a run that lacks one. So those need no noise, and no success flag.
_FIRST_RESULTS = (
    "clean.normalized_score",
    "clean.gap",
    "clean.epsilon",
    "clean.imitator",
    "clean.expert",
    "outcomes.imitator.success",
    "outcomes.imitator.success_at_least",
    "theorem8.bound",
    "certificate.success_at_least",
)


class _Scalar(NamedTuple):
    """A scalar is one column of results in the HParams table."""

    tag: str
    title: str
    value: float | None


def _as_scalar(value: Interval | float | None) -> float | None:
    if value is None:
        return None
    return float(value.mean if isinstance(value, Interval) else value)


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    return {tag: float(value) for tag, value in values.items() if value is not None}


def curve_tag(key: str, sibling: str = "") -> str:
    """Return the tag of a quantity's curve, or that of a curve beside it, such as "low"."""
    tag = quantity(key).board_tags.curve
    assert tag is not None
    return f"{tag.rpartition('/')[0]}/{sibling}" if sibling else tag


def curve_values(metrics: Metrics, episodes: int) -> dict[str, float]:
    """Return what is logged at a snapshot, by tag."""
    values: dict[str, float | None] = {}
    for row in quantities_of(POLICY):
        if row.board_tags.curve is None:
            continue
        value = row.value(metrics)
        values[curve_tag(row.key)] = _as_scalar(value)
        if row.board_tags.limits and isinstance(value, Interval):
            values[curve_tag(row.key, "low")] = value.low
            values[curve_tag(row.key, "high")] = value.high
        if row.vacuous_if:
            values[curve_tag(row.key, "vacuous")] = value_at(metrics, row.vacuous_if)
    return _known(values) | {_EPISODES: episodes}


def logged_values(rows: Iterable[Quantity], record: Record) -> dict[str, float]:
    """Return what is logged of a study's arm or a sweep's level, by the name of its field."""
    return _known({row.field: _as_scalar(row.value(record)) for row in rows if row.board_tags.curve})


def _final_scalars(metrics: Metrics) -> Iterator[_Scalar]:
    others = [row for row in quantities_of(POLICY) if row.key not in _FIRST_RESULTS]
    for row in [*map(quantity, _FIRST_RESULTS), *others]:
        tag = row.board_tags.final
        if tag is None:
            continue
        yield _Scalar(tag, row.name, _as_scalar(row.value(metrics)))
        if row.vacuous_if:
            yield _Scalar(f"{tag}_vacuous", f"{row.name} is vacuous", value_at(metrics, row.vacuous_if))


def _main_results(metrics: Metrics) -> dict[str, str]:
    success = value_at(metrics, "outcomes.imitator.success")
    return {"Score": quantity("clean.normalized_score").text(metrics), "Success rate": percent(_as_scalar(success))}


def _described(tag: str) -> SummaryMetadata | None:
    """Give a quantity's scalar the name and the meaning that it has in the report."""
    for row in quantities_of(POLICY):
        if tag in (row.board_tags.curve, row.board_tags.final):
            return SummaryMetadata(display_name=row.name, summary_description=row.meaning)
    return None


def _layout() -> Json:
    """Arrange the Custom Scalars tab.

    The layout is shared by all runs, so a curve gives each one's number of episodes. Within a group, TensorBoard puts
    charts with a margin last, so what belongs side by side is a group of its own.
    """

    def line(tag: str) -> list[object]:
        return ["Multiline", [f"^{tag}$"]]

    def with_margin(key: str) -> list[object]:
        return ["Margin", [curve_tag(key), curve_tag(key, "low"), curve_tag(key, "high")]]

    few = "at each snapshot, on only a few episodes (10 by default)"
    bound = quantity("theorem8.bound")
    return {
        f"The gap beside the error, {few}": {
            f"{quantity('clean.gap').name}, with its 95% interval": with_margin("clean.gap"),
            quantity("clean.epsilon").name: line(curve_tag("clean.epsilon")),
        },
        f"The gap with noise beside its bound, {few}": {
            quantity("noisy.discounted_gap").name: with_margin("noisy.discounted_gap"),
            bound.name: line(curve_tag(bound.key)),
            "1 where that bound is vacuous, and says nothing": line(curve_tag(bound.key, "vacuous")),
        },
        f"Returns and rate, {few}": {
            "Returns J_E and J_I": ["Multiline", ["^return/"]],
            quantity("epsilon_alpha").name: line(curve_tag("epsilon_alpha")),
            "Episodes behind each point": line(_EPISODES),
        },
        "Learning": {"Loss": ["Multiline", ["^loss/"]]},
        "Rounds of DART, DAgger or a target": {
            "Noise σ of each round's demonstrations": ["Multiline", ["^rounds/noise"]],
            "Round": line("rounds/number"),
            "Episodes so far": line("rounds/episodes"),
        },
    }


class Board:
    """A board writes the log in `folder`/tensorboard. That is a copy of stored results, so a resume writes it anew."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._folder = folder
        # TensorBoard's own writer, since a sweep or a study would spend seconds on importing torch's.
        self._writer = EventFileWriter(str(folder / "tensorboard"), flush_secs=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def arrange(self) -> None:
        """Lay out the Custom Scalars tab for training runs."""
        from torch.utils.tensorboard.summary import custom_scalars

        self._add(custom_scalars(_layout()))

    def add_scalars(self, values: Mapping[str, float], step: int) -> None:
        for tag, value in values.items():
            self._add(Summary(value=[Summary.Value(tag=tag, simple_value=value, metadata=_described(tag))]), step)

    def add_against_sigma(self, tag: str, value: float, sigma: float) -> None:
        """Log a value at a σ. Steps are whole numbers, so σ goes in thousandths."""
        self.add_scalars({f"{tag} (step = 1000 σ)": value}, round(1000 * sigma))

    def add_picture(self, tag: str, png: bytes) -> None:
        width, height = Image.open(io.BytesIO(png)).size
        picture = Summary.Image(width=width, height=height, encoded_image_string=png)
        self._add(Summary(value=[Summary.Value(tag=tag, image=picture)]))

    def _add(self, summary: Summary, step: int = 0) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))

    def _trial(self, settings: Json) -> str:
        """Name a run's row, with what tells runs apart first, since the column is narrow.

        The name ends with a digest, because TensorBoard would average runs with one id.
        """
        name = self._folder.name.removeprefix(f"{family(settings['env'] or 'data')}-{settings['method']}-")
        return f"{name} ({fingerprint_of(str(self._folder.absolute()))[:6]})"

    def add_run(self, settings: Json, metrics: Metrics) -> None:
        """Log a run's settings and final results as a row of the HParams table."""
        values = {name: settings[name.removeprefix("with/")] for name in _COLUMNS}
        columns = {name: x if isinstance(x, int | float) else setting(x) for name, x in values.items()}
        columns |= _main_results(metrics)
        results = list(_final_scalars(metrics))
        declared = [hparams.Metric(one.tag, display_name=one.title) for one in results]
        self._add(hparams.hparams_config_pb(map(hparams.HParam, columns), declared))
        self._add(hparams.hparams_pb(columns, trial_id=self._trial(settings)))
        self.add_scalars(_known({one.tag: one.value for one in results}), settings["steps"])

"""Give all figures the same look, and encode them as files."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from bcnoise.core.files import Json
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array

# Okabe and Ito's palette, less the yellow. Markers and dashes vary too, so that colour is never the only cue.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^DvP*X<>"
_DASHES = ("-", "--", ":", "-.")
GREY = "#555555"
COLUMN = 3.4  # inches
MOST_DIFFERENCES = 40  # in one panel
_MOST_TICKS = 5
_LEGEND_CHARACTERS = 60  # in a row of that width

_STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "bcnoise",
}


@dataclass(frozen=True)
class Chart:
    """A chart is some panels under one caption.

    Each panel is a figure of its own, so that it fits a paper's column, and panels stack on a narrow screen.
    """

    name: str
    panels: Sequence[Axes]
    caption: str

    @property
    def figures(self) -> dict[str, Figure]:
        """These are the panels' figures, by the names of their files."""
        figures = (figure for axes in self.panels if (figure := axes.get_figure(root=True)))
        return {self.name + (f"-{at + 1}" if at else ""): figure for at, figure in enumerate(figures)}


def encode(figure: Figure, kind: str) -> bytes:
    """Draw a figure, and return it as the content of a file of this kind."""
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=200)
    figure.set_layout_engine("none")  # the layout is the slow part, and once is enough
    thinned = [_thin_out(axis) for axes in figure.axes if axes.axison for axis in (axes.xaxis, axes.yaxis)]
    return encode(figure, kind) if any(thinned) else content.getvalue()


def _labelled_ticks(axis: Axis) -> list[Tick]:
    """Return the ticks whose labels are shown, from the lowest up."""
    low, high = sorted(axis.get_view_interval())
    ticks = [tick for tick in axis.get_major_ticks(len(axis.get_majorticklocs())) if _has_a_label(tick)]
    return sorted((tick for tick in ticks if low <= tick.get_loc() <= high), key=Tick.get_loc)


def _has_a_label(tick: Tick) -> bool:
    return tick.label1.get_visible() and bool(tick.label1.get_text())


def _thin_out(axis: Axis) -> bool:
    """Drop the numbers that run into a neighbour, and say whether there were any. Zero keeps its place."""
    kept: list[Bbox] = []
    dropped = set()
    ruler = RendererAgg(1, 1, axis.figure.dpi)  # type: ignore[no-untyped-call]
    for tick in sorted(_labelled_ticks(axis), key=lambda tick: tick.get_loc() != 0):
        box = tick.label1.get_window_extent(ruler).padded(1)
        if not tick.label1.get_rotation() and any(map(box.overlaps, kept)):
            dropped.add(tick.get_loc())
        else:
            kept.append(box)
    if dropped:
        ticks = [tick for tick in _labelled_ticks(axis) if tick.get_loc() not in dropped]
        axis.set_ticks([tick.get_loc() for tick in ticks], [tick.label1.get_text() for tick in ticks])
    return bool(dropped)


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the shared look. Figures must be both made and encoded inside it."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def panel(xlabel: str, ylabel: str, height: float = 2.4) -> Axes:
    """Make the axes of a new figure, which is one column wide."""
    axes = Figure((COLUMN, height), layout="constrained").add_subplot()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.locator_params("x", nbins=_MOST_TICKS)
    return axes


def share_heights(panels: Sequence[Axes]) -> None:
    """Give all panels the same range on their vertical axes."""
    lows, highs = zip(*(axes.get_ylim() for axes in panels), strict=True)
    for axes in panels:
        axes.set_ylim(min(lows), max(highs))


def series_style(number: int, **changes: Any) -> Json:
    """Return the colour, marker and dashes of the series that has this number."""
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number // len(_COLOURS) % len(_DASHES)],
    } | changes


def short(name: str, length: int = 34) -> str:
    """Cut a name to fit a legend. Matplotlib hides one that starts with an underscore, so that gets a space first."""
    name = name if len(name) <= length else f"{name[:10]}…{name[11 - length :]}"
    return f" {name}" if name.startswith("_") else name


def limits(estimates: Sequence[Interval]) -> tuple[Array, Array, Array]:
    """Return the means, and the low and high ends, which equal the mean where there is no interval."""
    mean, low, high = np.array([(estimate.mean, *estimate.limits) for estimate in estimates]).T
    return mean, np.minimum(low, mean), np.maximum(high, mean)


def error_bars(axes: Axes, xs: Sequence[float], estimates: Sequence[Interval], **style: Any) -> None:
    mean, low, high = limits(estimates)
    axes.errorbar(xs, mean, (mean - low, high - mean), capsize=2, elinewidth=1, **style)


def differences_panel(label: str, rows: Sequence[tuple[str, Interval]]) -> Axes:
    """Draw named differences below each other, with their intervals, beside a line at zero."""
    axes = panel(label, "", 0.85 + 0.25 * len(rows))
    mean, low, high = limits([difference for _, difference in rows])
    style = series_style(0, linestyle="")
    axes.errorbar(mean, range(len(rows)), xerr=(mean - low, high - mean), capsize=2, elinewidth=1, **style)
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(rows)), [short(name, 22) for name, _ in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    return axes


def logarithmic(axes: Axes, which: Literal["x", "y"], values: Sequence[float] | None = None) -> None:
    """Make an axis logarithmic. If some of `values` are not positive, it is linear around zero, so they appear."""
    horizontal = which == "x"
    axis = axes.xaxis if horizontal else axes.yaxis
    set_scale = axes.set_xscale if horizontal else axes.set_yscale
    if values is None or min(values) > 0:
        set_scale("log")
        low, high = axis.get_view_interval()
        if high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        else:
            axis.set_major_locator(LogLocator(numticks=_MOST_TICKS))
    else:
        sizes = [abs(value) for value in values if value] or [1.0]
        least_size = max(min(sizes), 1e-5 * max(sizes))
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(least_size)))
        axes.locator_params(which, numticks=_MOST_TICKS if horizontal else 2 * _MOST_TICKS)
        draw_line = axes.axvline if horizontal else axes.axhline
        draw_line(0, color=GREY, linewidth=0.6)
    set_margin = axes.set_xmargin if horizontal else axes.set_ymargin
    set_margin(0.08)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))
    axis.set_minor_formatter(NullFormatter())


def legend_below(axes: Axes) -> None:
    """Put the legend outside the plot, where it hides no data, and grow the figure to hold it."""
    figure = axes.get_figure(root=True)
    handles, labels = axes.get_legend_handles_labels()
    if figure is None or not labels:
        return
    entry_width = max(map(len, labels)) + 8
    columns = min(max(_LEGEND_CHARACTERS // entry_width, 1), len(labels))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(labels) / columns))

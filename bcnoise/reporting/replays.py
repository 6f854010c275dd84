"""Show what an imitator would have done along a recording, beside what was demonstrated."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Policy, replay
from bcnoise.core.spaces import Array
from bcnoise.evaluation.results import HeldOut
from bcnoise.reporting.charts import COLUMN, GREY, Chart, legend_below, series_style, short
from bcnoise.reporting.held_out_text import action_names

_MOST_STEPS = 600
_MOST_ACTIONS = 64
_IN_A_PANEL = 4


@dataclass(frozen=True)
class Replayed:
    """A replay has some steps of one episode, with a column for each action."""

    names: Sequence[str]
    steps: Array
    demonstrated: Array
    predicted: Array

    @classmethod
    def of(cls, policy: Policy, episodes: Iterable[Episode], held_out: HeldOut | None) -> Self | None:
        """Replay the first of the episodes, so that none is picked for its looks."""
        episode = next(iter(episodes), None)
        if held_out is None or episode is None or not policy.replayable:
            return None
        steps = np.arange(0, len(episode), math.ceil(len(episode) / _MOST_STEPS))
        return cls(action_names(held_out), steps, episode.labels[steps], replay(policy, episode)[steps])


def replay_chart(replayed: Replayed | None) -> list[Chart]:
    """Draw each action over the episode, a few to a panel."""
    if replayed is None:
        return []
    shown = range(min(len(replayed.names), _MOST_ACTIONS))
    panels = []
    for start in shown[::_IN_A_PANEL]:
        columns = shown[start : start + _IN_A_PANEL]
        figure = Figure((COLUMN, 0.5 + 0.85 * len(columns)), layout="constrained")
        rows = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
        for axes, at in zip(rows, columns, strict=True):
            axes.plot(replayed.steps, replayed.demonstrated[:, at], color=GREY, label="demonstrated")
            style = series_style(1, marker="", linewidth=1)
            axes.plot(replayed.steps, replayed.predicted[:, at], label="predicted", **style)
            axes.set_title(short(replayed.names[at]), loc="left", pad=2)
            axes.locator_params("y", nbins=2)
        rows[-1].set_xlabel("step")
        legend_below(rows[-1])
        panels.append(rows[-1])
    which = "Each action" if len(shown) == len(replayed.names) else f"The first {len(shown)} actions"
    caption = (
        f"{which} along the first held-out episode. The imitator is shown the recording at every step, so its "
        "mistakes do not add up here as they would on the robot."
    )
    return [Chart("actions", panels, caption)]

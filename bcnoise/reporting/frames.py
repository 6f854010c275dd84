"""Show a few frames as the network sees them."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import Array
from bcnoise.imitator.planning import Planning
from bcnoise.reporting.charts import COLUMN, Chart, short

_FRAMES = 6

Seen = Mapping[str, Mapping[int, Array]]  # by the image's name, and then by the step


def frames_as_seen(policy: Policy, episodes: Iterable[Episode]) -> Seen:
    """Prepare a few frames, spread over the first of the episodes, as the policy does for its network."""
    episode = next(iter(episodes), None)
    if episode is None or not isinstance(policy, Planning):
        return {}
    steps = np.unique(np.linspace(0, len(episode) - 1, _FRAMES).astype(int))
    frames = policy.prepared({part.name: episode.images[part.name][steps] for part in policy.spaces.images})
    return {name: dict(zip(steps.tolist(), batch, strict=True)) for name, batch in frames.items()}


def frames_chart(seen: Seen) -> list[Chart]:
    """Draw a grid of frames for each of the policy's images."""
    if not seen:
        return []
    panels = []
    for name, frames in seen.items():
        figure = Figure((COLUMN, 2.75), layout="constrained")
        figure.suptitle(short(name), fontsize="medium")
        grid = figure.subplots(2, _FRAMES // 2).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, (step, frame) in zip(grid, frames.items(), strict=False):
            picture = frame if frame.shape[2] == 3 else frame[..., -1]  # the newest, where channels are a stack
            axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="none")
            axes.set_title(f"step {step}")
        panels.append(grid[0])
    sizes = ", ".join(dict.fromkeys("{} × {}".format(*frames[0].shape) for frames in seen.values()))
    return [Chart("frames", panels, f"Frames of one episode, as the network sees them: {sizes} pixels.")]

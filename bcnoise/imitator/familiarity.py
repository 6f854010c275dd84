"""A policy that has learnt from recordings knows an observation that lies far outside all of them."""

import numpy as np

from bcnoise.core.column_names import names_of_observations
from bcnoise.core.files import Json
from bcnoise.core.spaces import Array, Spaces

_FAR = 0.5  # of the width of a column's range, or of the typical column's if that is wider


class Familiarity:
    """This holds the limits of the columns that steer a policy. Angles have none."""

    def __init__(self, trained: tuple[Array, Array], limited: Array, spaces: Spaces, origin: Json) -> None:
        self._low, self._high = trained
        widths = self._high - self._low
        limited = limited & (widths > 0)
        typical = np.median(widths[limited]) if limited.any() else 0
        self._margin = np.where(limited, _FAR * np.maximum(widths, typical), np.inf)
        names = names_of_observations(spaces.recorded, origin.get("observation_columns"))
        self._names = [names[at] for at in spaces.columns] if spaces.whole else names
        self.has_warned = False

    def why_far(self, vectors: Array) -> str | None:
        """Name the value of an observation or a batch that lies farthest beyond its limits, if one does."""
        excess = np.maximum(self._low - vectors, vectors - self._high) / self._margin
        if excess.max(initial=0) <= 1:
            return None
        worst = np.unravel_index(np.argmax(excess), excess.shape)
        at = worst[-1]
        return (
            f"The observation lies far outside the recordings: {self._names[at]} is {vectors[worst]:.4g}, and was "
            f"between {self._low[at]:.4g} and {self._high[at]:.4g} in training. Check its units and the order of its "
            "values."
        )

"""Made-up episodes of an expert and an imitator."""

import numpy as np

from bcnoise.evaluation.intervals import Sample
from bcnoise.evaluation.verdict import Contest, Side


def contest(gaps, successes=None, **known):
    """The expert returns 100, and random actions from -100 to 100."""
    theirs, ours = successes or (None, None)
    expert = Side(Sample(np.full(len(gaps), 100.0)), theirs)
    return Contest(expert, Side(Sample(100.0 - gaps), ours), **{"random_returns": np.array([-100.0, 100])} | known)

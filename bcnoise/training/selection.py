"""A run's policy is its last checkpoint, or the one with the lowest loss on held-out episodes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.parallel import gather
from bcnoise.sim.workers import Workers
from bcnoise.training.sources import Sources

if TYPE_CHECKING:
    from bcnoise.training.fit import Fit  # which imports Lightning, and a study leaves that to its workers

IsAhead = Callable[[Sequence[Episode], Sequence[Episode]], bool]  # whether the first episodes are measurably better

COMPARED_EPISODES = 20
_OVERFITTED = 2  # times the lowest validation loss


def selected_checkpoint(fit: "Fit", sources: Sources, is_ahead: IsAhead, workers: Workers) -> str:
    """Return "last" or "best". A lower loss does not always act better, so `auto` tries both before it chooses."""
    asked = sources.settings.select
    if asked == "auto" and sources.env is None:
        asked = "best"
    best = fit.best
    if best is None or fit.best_policy is None:
        if asked == "best":
            warn("Nothing was held out to choose the best checkpoint by, so the policy is the last one.")
        return "last"
    if not best.latest_loss > _OVERFITTED * best.loss > 0:
        return "best" if asked == "best" else "last"
    overfitted = (
        f"Training overfitted: the loss on held-out episodes ended at {best.latest_loss / best.loss:.1f} times its "
        f"lowest, which was at update {best.update:,}."
    )
    if asked == "last":
        warn(f"{overfitted} The policy is the last checkpoint all the same. --select best takes the other.")
        return "last"
    if asked == "auto" and _acts_better(fit.policy, fit.best_policy, sources, is_ahead, workers):
        warn(f"{overfitted} The policy is the last checkpoint, which acts measurably better than that one.")
        return "last"
    warn(f"{overfitted} The policy is that best checkpoint. More episodes, or fewer --steps, may give a better one.")
    return "best"


def _acts_better(last: Imitator, best: Imitator, sources: Sources, is_ahead: IsAhead, workers: Workers) -> bool:
    plan = sources.plan("monitoring", COMPARED_EPISODES)
    assert plan is not None
    rollouts = [plan.guarded_rollout(given_everything(imitator)).unfilmed() for imitator in (last, best)]
    try:
        of_the_last, of_the_best = gather(rollouts, workers, "Choosing a checkpoint")
    except InputError:  # an overfitted imitator can break an environment; the evaluation names one that stays broken
        return False
    return is_ahead(of_the_last, of_the_best)

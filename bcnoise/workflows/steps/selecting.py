"""Which checkpoint becomes a run's policy: the last, or the one with the lowest loss on held-out episodes."""

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.evaluation.outcomes import SuccessChoice
from bcnoise.evaluation.verdict import Contest, Side
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import Network
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import gather
from bcnoise.sim.workers import Workers
from bcnoise.training.fit import Fit
from bcnoise.workflows.steps.demonstrations import Sources

COMPARED_EPISODES = 20
_OVERFITTED = 2  # times the lowest validation loss


def selected_checkpoint(fit: Fit, sources: Sources, workers: Workers) -> str:
    """Either "last" or "best". A lower loss does not always act better, so `auto` tries both before it chooses."""
    asked = sources.settings.select or "last"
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
    if asked == "auto" and _acts_better(fit.policy, fit.best_policy, sources, workers):
        warn(f"{overfitted} The policy is the last checkpoint, which acts measurably better than that one.")
        return "last"
    warn(f"{overfitted} The policy is that best checkpoint. More episodes, or fewer --steps, may give a better one.")
    return "best"


def _acts_better(last: Network, best: Network, sources: Sources, workers: Workers) -> bool:
    settings = sources.settings
    if sources.env is None:
        return False
    labeller = sources.expert.policy if sources.expert and settings.guard is not None else None
    rollouts = [
        Rollout(
            sources.env,
            given_everything(imitator),
            settings.seed,
            "monitoring",
            range(COMPARED_EPISODES),
            labeller=labeller,
            role="imitator",
            guard=settings.guard,
        ).unfilmed()
        for imitator in (last, best)
    ]
    try:
        groups = gather(rollouts, workers, "Choosing a checkpoint")
    except InputError:  # an overfitted imitator can break an environment; the evaluation names one that stays broken
        return False
    rule = SuccessChoice.of(sources.env, settings.success_return).rule_for([*groups[0], *groups[1]])
    return Contest(Side.of(groups[0], rule), Side.of(groups[1], rule)).measurably_behind

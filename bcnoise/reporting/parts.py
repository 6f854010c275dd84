"""The parts of one imitator's metrics that several of its texts draw on."""

from bcnoise.evaluation.results import Clean, Noisy, PolicyMetrics
from bcnoise.sim.conditions import all_in_words


def clean_of(metrics: PolicyMetrics) -> Clean:
    """With None for every quantity, if it was not measured."""
    return metrics.clean or Clean()


def noisy_of(metrics: PolicyMetrics) -> Noisy:
    return metrics.noisy or Noisy()


def own_conditions(metrics: PolicyMetrics) -> str:
    return all_in_words({name: getattr(metrics.conditions, name) for name in metrics.evaluation.run_conditions})

"""Cloning goes in rounds: it collects as the method says, and fits the imitator to all that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from lightning.pytorch import Callback

from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn_of_all
from bcnoise.core.seeds import generator
from bcnoise.datasets.store import Dataset
from bcnoise.sim.workers import Workers
from bcnoise.training.checkpoints import Checkpoint
from bcnoise.training.collecting import collect_round
from bcnoise.training.data import TrainingData, with_its_end_held_out
from bcnoise.training.fit import Fit, fit
from bcnoise.training.job import Job
from bcnoise.training.methods import method_for
from bcnoise.training.monitor import Monitor
from bcnoise.training.origins import Share
from bcnoise.training.rounds import Round, plan_rounds
from bcnoise.training.sources import Sources
from bcnoise.training.splits import split_episodes


@dataclass(frozen=True)
class Clone:
    """A clone holds the fit, the noise and the data of the last round."""

    fit: Fit
    noise: Noise
    data: TrainingData
    share: Share | None = None  # if the settings do not say what it has learnt from


def clone(
    sources: Sources,
    episodes: Dataset | list[Episode],
    workers: Workers,
    callbacks: Sequence[Callback] = (),
    monitor: Monitor | None = None,
    checkpoint: Checkpoint | None = None,
    held_out: Sequence[int] | None = None,
) -> Clone:
    """Fit an imitator to `episodes`, after collecting whatever they lack. It goes on from a `checkpoint` if given."""
    settings = sources.settings
    taught: Sequence[Episode] = episodes
    split = None
    if sources.lessons:
        taught = sources.lessons.view
        split = sources.lessons.split
        if len(taught) == 1 and held_out is None and sources.blueprint.start is None:
            taught = with_its_end_held_out(taught[0])
            split = None
        settings = settings.model_copy(update={"episodes": len(taught)})
    method = method_for(settings)
    plan = plan_rounds(method, held_out)
    blueprint = sources.blueprint
    job = Job(blueprint, settings.seed, callbacks, confined=sources.env is None, cores=workers.count)
    oracle = sources.oracle()

    def data_of(round_: Round) -> TrainingData:
        data = TrainingData.of(blueprint, taught, round_.fitted, settings.seed, split)
        data.ignore(blueprint.parked)
        if blueprint.start:
            data.go_on_from(blueprint.start)
        return data

    @cache
    def queried_in(number: int) -> Episode:
        """Return one round's queries. They follow from the seed, so a resumed run asks the same questions again."""
        assert oracle is not None
        training, _ = split or split_episodes(taught, plan[number].fitted, settings.seed)
        rng = generator(settings.seed, "queries", number)
        return oracle.labelled_near(taught, training, plan[number].queries, settings.query_scale, rng)

    noise = checkpoint.noise if checkpoint else settings.noise_at(settings.sigma)
    fitted = None
    for number in range(checkpoint.round if checkpoint else 0, len(plan)):
        current = plan[number]
        is_collected = checkpoint is not None and len(episodes) >= current.positions.stop
        if sources.demonstration and not is_collected:
            previous = fitted.policy if fitted else None
            noise = collect_round(method, sources.demonstration, plan[: number + 1], previous, episodes, workers)

        data = data_of(current)
        data.queried = [queried_in(so_far) for so_far in range(number + 1) if plan[so_far].queries]
        if number > 0 and not blueprint.can_be_rescaled:
            first = data_of(plan[0])
            data.inputs = first.inputs
            data.outputs = first.outputs

        if monitor and len(plan) > 1:
            monitor.begin_round(number, current, noise)
        observer = monitor.observer(number, noise) if monitor else None
        fitted = fit(data, job, current.updates, fitted, observer, checkpoint)
        checkpoint = None
    assert fitted is not None
    warn_of_all(data.warnings)
    return Clone(fitted, noise, data)

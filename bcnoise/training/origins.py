"""A trained policy records how it was made, so that its file is all that `eval` needs."""

from collections.abc import Sequence
from typing import NamedTuple

from bcnoise.config.settings import TrainSettings
from bcnoise.config.yaml_files import stored_settings
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.datasets.copies import MOST_SKETCHES, census, census_of, decode, encode
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.origin import Origin, Training
from bcnoise.imitator.policy import Imitator
from bcnoise.training.devices import device_for
from bcnoise.training.methods import method_for
from bcnoise.training.rounds import plan_rounds
from bcnoise.training.sources import Sources
from bcnoise.training.splits import split_episodes


class Share(NamedTuple):
    """A share is how many of a run's first episodes, and of its queries, one policy has learnt from."""

    episodes: int
    queries: int


def origin_of(
    imitator: Imitator,
    sources: Sources,
    episodes: Sequence[Episode],
    noise: Noise,
    updates: int,
    share: Share | None = None,
) -> Origin:
    """Record how an imitator was made. `episodes` are the run's dataset, or a study's run's, which are not stored.

    Without a `share`, it has learnt from what the settings plan for so many `updates`.
    """
    settings = sources.settings
    dataset = episodes if isinstance(episodes, Dataset) else None
    count, queries = share or _planned_share(settings, len(episodes), updates)
    counted = census_of(episodes, count) if dataset is None else census(dataset, count)
    lessons = sources.lessons
    training = Training(
        method=settings.method,
        noise=noise if sources.stored is None else sources.stored_noise,
        episodes=count,
        labels=(lessons.view.steps if lessons else counted.labels) + queries,
        queries=queries,
        seed=settings.seed,
        device=device_for(sources.blueprint, imitator.parameters),
    )
    if lessons is None:
        validation = split_episodes(episodes, count, settings.seed).validation
    else:  # an episode that is held out only in part has been trained on
        trained = set(lessons.episodes_among(lessons.split.training))
        validation = [at for at in lessons.episodes_among(lessons.split.validation) if at not in trained]
    held_out = (episodes[at] for at in validation)
    origin = Origin.model_validate(imitator.origin).replace(
        env=settings.env,
        expert=sources.expert_record,
        train=training,
        recipe=settings.recipe_record,
        settings={key: value for key, value in stored_settings(settings).items() if key != "workers"},
        trained_on=counted.digests,
        updates=updates,
        conditions=sources.conditions,
        observation_columns=None if dataset is None else dataset.observation_columns,
        sketches=counted.sketches,
        starts=counted.starts,
        used_starts=sources.env.used_starts if sources.env else None,
        validated_on=sorted({digest for episode in held_out for digest in (episode.identity, episode.content_digest)}),
    )
    if lessons:
        manifest = lessons.view.dataset.manifest
        tasks = list(imitator.window.tasks or lessons.view.task_counts)
        origin = origin.replace(
            findings=lessons.findings,
            action_names=manifest.action_names,
            fps=manifest.fps,
            tasks=tasks,
            colours=manifest.colours,
        )
    start = sources.blueprint.start
    return origin if start is None else _with_its_past(origin, Origin.model_validate(start.origin))


def _with_its_past(own: Origin, past: Origin) -> Origin:
    """Add the episodes that the policy's start had learnt from, so that no evaluation takes them for new ones."""
    trained = {digest for one in (own, past) for digest in set(one.trained_on) - set(one.validated_on)}
    sketches = {row.tobytes(): row for one in (own, past) for row in decode(one.sketches or "")}
    return own.replace(
        trained_on=sorted({*own.trained_on, *past.trained_on}),
        validated_on=sorted({*own.validated_on, *past.validated_on} - trained),
        sketches=encode(list(sketches.values())[:MOST_SKETCHES]),
        starts=own.starts or past.starts,
    )


def _planned_share(settings: TrainSettings, collected: int, updates: int) -> Share:
    rounds = plan_rounds(method_for(settings)) if settings.queries else []
    queries = sum(round_.queries for round_ in rounds if round_.updates.start < updates)
    return Share(min(collected, settings.episodes or 0), queries)

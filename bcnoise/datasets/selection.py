"""`data select` chooses episodes by their task, their success and their numbers."""

from bcnoise.config.settings import SelectSettings
from bcnoise.core.episodes import plain_task
from bcnoise.core.errors import InputError
from bcnoise.datasets.audit.view import count_tasks
from bcnoise.datasets.store import Dataset


def selected_positions(dataset: Dataset, settings: SelectSettings) -> list[int]:
    """Return the episodes that pass every flag, and refuse a flag that the dataset cannot answer."""
    if beyond := [number for number in settings.drop if number >= len(dataset)]:
        raise InputError(
            f"--drop {beyond[0]}: the episodes of {dataset.name} are numbered from 0 to {len(dataset) - 1}."
        )
    tasks = count_tasks(episode.task for episode in dataset)
    for name in settings.task:
        if plain_task(name) not in map(plain_task, tasks):
            known = f"Its tasks are {', '.join(map(repr, tasks))}." if tasks else "It names no tasks."
            raise InputError(f"{dataset.name} has no task {name!r}. {known}")
    wanted = set(map(plain_task, settings.task))
    dropped = set(settings.drop)
    positions = []
    for at, episode in enumerate(dataset):
        if at in dropped or (wanted and plain_task(episode.task or "") not in wanted):
            continue
        if settings.successful and episode.success is None:
            raise InputError(
                f"--successful needs a success flag, and episode {at} of {dataset.name} has none. "
                "Name the failures with --drop."
            )
        if episode.success or not settings.successful:
            positions.append(at)
    if not positions:
        raise InputError(f"No episode of {dataset.name} is left by these flags.")
    return positions

"""A round's episodes are collected as its method says. This needs no torch, which can be imported meanwhile."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import stream
from bcnoise.sim.workers import Workers
from bcnoise.training.methods import Method
from bcnoise.training.rounds import Round, Slot

Meanwhile = Callable[[], object] | None


def collect_round(
    method: Method,
    demonstration: Rollout,
    rounds: Sequence[Round],
    previous: Imitator | None,
    episodes: Dataset | list[Episode],
    workers: Workers,
    meanwhile: Meanwhile = None,
) -> Noise:
    """Collect what the last of these rounds lacks, and give its noise."""
    *earlier, current = rounds

    def first_episode() -> Episode:
        collect(episodes, demonstration, current.slots[len(episodes) : 1], workers)
        return episodes[0]

    if not earlier:
        rollout = method.first_round(demonstration, first_episode)
    elif previous is None:
        raise InputError("The run's dataset has lost episodes that it had trained on. Start anew with --config.")
    else:
        rollout = method.later_round(demonstration, given_everything(previous), earlier[-1].unseen(episodes))
    collect(episodes, rollout, current.slots[len(episodes) - current.positions.start :], workers, meanwhile)
    return rollout.noise


def collect(
    episodes: Dataset | list[Episode],
    template: Rollout,
    slots: Iterable[Slot],
    workers: Workers,
    meanwhile: Meanwhile = None,
) -> None:
    for block in stream(_rollouts(template, slots), workers, "Collecting", meanwhile):
        episodes.extend(block)


def _rollouts(template: Rollout, slots: Iterable[Slot]) -> list[Rollout]:
    silence = Noise(template.noise.law)
    return [
        replace(
            template,
            purpose=purpose,
            indices=[slot.index for slot in group],
            noise=template.noise if noisy else silence,
        )
        for (purpose, noisy), group in itertools.groupby(slots, lambda slot: (slot.purpose, slot.noisy))
    ]

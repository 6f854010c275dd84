"""Rounds of collecting and fitting. Plain cloning has one; DART and DAgger differ in what the next collects."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bcnoise.datasets.episode import Episode
from bcnoise.datasets.store import Dataset
from bcnoise.envs import Environment
from bcnoise.evaluation.samples import action_errors
from bcnoise.files import MIB, Json
from bcnoise.noise import Noise, fit_dart
from bcnoise.notices import warn_of_all
from bcnoise.policy import MLP, Actor
from bcnoise.processes import Workers
from bcnoise.rollout.loop import Rollout
from bcnoise.rollout.parallel import stream
from bcnoise.seeds import Purpose
from bcnoise.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.spaces import Spaces
from bcnoise.training.data import VALIDATION_SHARE, TrainingData
from bcnoise.training.fit import Observer, fit


@dataclass(frozen=True)
class Slot:
    """An episode that a round is to collect."""

    purpose: Purpose
    index: int
    noisy: bool


@dataclass(frozen=True)
class Round:
    positions: range  # of its episodes in the dataset
    updates: range
    slots: list[Slot]
    fitted: int  # how many of the dataset's episodes its fit is given

    def unseen(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """Its episodes that its imitator has not trained on."""
        return (episodes[at] for at in self.positions if at >= self.fitted or episodes[at].purpose == "validation")


@dataclass(frozen=True)
class Clone:
    imitator: MLP
    noise: Noise  # of the last round
    data: TrainingData


def plan_rounds(settings: TrainSettings, first_release: bool = False) -> list[Round]:
    """Episodes and updates are split evenly over the rounds. Whatever the method, a tenth is held out in all.

    DART fits its noise to the error on episodes that were not trained on. A round that has no validation episode
    leaves its last one for the next round to train on. The `first_release` held out one more instead, and its runs
    resume by that rule.
    """
    rounds, total = settings.round_count, settings.episodes or DEFAULT_EPISODES
    edges = [math.ceil(total * n / rounds) for n in range(rounds + 1)]
    indices: dict[Purpose, Iterator[int]] = {"training": itertools.count(), "validation": itertools.count()}
    plan = []
    for n, (start, stop) in enumerate(itertools.pairwise(edges)):
        size, fits_noise = stop - start, settings.method == "dart" and n < rounds - 1
        held_out = _held_out_among(stop) - _held_out_among(start)
        if first_release:
            held_out = min(max(round(VALIDATION_SHARE * size), int(n == 0 or fits_noise)), size - 1)
        clean = round(settings.clean_fraction * stop) - round(settings.clean_fraction * start)
        purposes: list[Purpose] = ["training" if at < size - held_out else "validation" for at in range(size)]
        slots = [Slot(purpose, next(indices[purpose]), at >= clean) for at, purpose in enumerate(purposes)]
        updates = range(settings.steps * n // rounds, settings.steps * (n + 1) // rounds)
        plan.append(Round(range(start, stop), updates, slots, stop - 1 if fits_noise and not held_out else stop))
    return plan


def _held_out_among(count: int) -> int:
    return 0 if count < 2 else max(round(VALIDATION_SHARE * count), 1)


def clone(
    settings: TrainSettings,
    spaces: Spaces,
    episodes: Dataset | list[Episode],
    source: tuple[Environment, Actor] | None,
    workers: Workers,
    observe: Callable[[Json], Observer] | None = None,
    checkpoint: Json | None = None,
    first_release: bool = False,
) -> Clone:
    """Fit an imitator to `episodes`, after collecting from `source` whatever they lack."""
    state: Json = checkpoint["bcnoise"] if checkpoint else {"round": 0}
    noise = Noise.from_json(state["noise"]) if checkpoint else Noise(settings.noise, settings.sigma)
    plan, imitator = plan_rounds(settings, first_release), None
    for number in range(state["round"], len(plan)):
        current = plan[number]
        if imitator is not None and settings.method == "dart":
            noise = fit_dart(action_errors(imitator, plan[number - 1].unseen(episodes)), settings.dart_prior)
        if source is not None:
            template = Rollout(*source, settings.seed, "training", (), noise)
            if imitator is not None and settings.method == "dagger":
                template = replace(template, actor=imitator, labeller=template.actor, role="imitator")
            missing = current.slots[len(episodes) - current.positions.start :]
            for block in stream(_rollouts(template, missing), workers, "Collecting"):
                episodes.extend(block)

        budget = settings.memory_budget * MIB
        data = TrainingData(episodes, current.fitted, spaces, settings.seed, budget)
        observer = observe({"round": number, "noise": noise.to_json()}) if observe else None
        imitator = fit(data, settings, settings.seed, current.updates, imitator, observer, checkpoint)
        checkpoint = None
    assert imitator is not None
    warn_of_all(data.doubts)
    return Clone(imitator, noise, data)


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

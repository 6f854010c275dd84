"""A learner carries out the rounds of a run with a target. Any of them can be had again, from its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from lightning.pytorch import Callback

from bcnoise.config.runs import Run
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import tell
from bcnoise.core.policy import Policy, action_errors
from bcnoise.core.seeds import Purpose, generator
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import gather
from bcnoise.sim.workers import Workers
from bcnoise.training.checkpoints import read_checkpoint
from bcnoise.training.cloning import Clone
from bcnoise.training.collecting import collect
from bcnoise.training.course import Course, Plan
from bcnoise.training.data import TrainingData
from bcnoise.training.fit import Fit, fit
from bcnoise.training.job import Job
from bcnoise.training.methods import fit_dart
from bcnoise.training.monitor import Monitor
from bcnoise.training.origins import Share
from bcnoise.training.rounds import Slot
from bcnoise.training.sources import Sources
from bcnoise.training.splits import split_episodes

_MOST_STRETCH = 4
_ONE_HELD_OUT_IN = 8  # of a later round's demonstrations


@dataclass(frozen=True)
class Lesson:
    """A lesson is a round's plan, once its episodes have been collected."""

    plan: Plan
    noise: Noise
    episodes: int  # the first of the dataset


@dataclass
class Learner:
    """A learner adds to the run's dataset, asks the queries and fits, as each round's plan says."""

    run: Run
    sources: Sources
    dataset: Dataset
    workers: Workers
    callbacks: Sequence[Callback]
    monitor: Monitor
    lessons: list[Lesson] = field(default_factory=list)
    _queried: dict[int, Episode] = field(default_factory=dict)
    _fits: dict[int, Fit] = field(default_factory=dict)

    def recall(self, course: Course) -> None:
        """Take up the rounds that an interrupted run had finished."""
        if course.rounds and len(self.dataset) < course.rounds[-1].stored:
            raise InputError("The run's dataset has lost episodes that it had trained on. Start anew with --config.")
        self.dataset.reopen()
        self.lessons = [Lesson(round_.plan, round_.noise, round_.trained_on) for round_ in course.rounds]

    def gather_for(self, plan: Plan, start: int) -> Lesson:
        """Collect a new round's episodes from the position `start` on, unless they are there, and ask its queries."""
        settings = self.sources.settings
        demonstration = self._demonstration
        if plan.noisy and plan.demonstrations and plan.after is not None:
            errors = action_errors(self.policy(plan.after), self._data(plan.after).held_out())
            demonstration = replace(demonstration, noise=fit_dart(errors, settings.dart_prior))
        slots = self._slots(start, plan.demonstrations)
        collect(self.dataset, demonstration, slots[len(self.dataset) - start :], self.workers)
        start += len(slots)
        if plan.retried:
            slots = [Slot("target", index, False) for index in plan.retried]
            labelled = self._labelled(self.policy(len(self.lessons) - 1))
            collect(self.dataset, labelled, slots[len(self.dataset) - start :], self.workers)

        self.lessons.append(Lesson(plan, demonstration.noise, start + len(plan.retried)))
        try:
            if plan.queries:
                self._queries(len(self.lessons) - 1)
        except InputError as error:
            tell(f"No more queries are asked, since the expert failed at a made-up observation. {error}")
            self.lessons[-1] = replace(self.lessons[-1], plan=plan.replace(queries=0, with_queries=False))
        return self.lessons[-1]

    def screen(self, number: int) -> list[Episode]:
        """Run a round's policy on a few new episodes. If the expert may label them, the next round trains on them."""
        lesson = self.lessons[number]
        first = sum(earlier.plan.screening for earlier in self.lessons[:number])
        indices = range(first, first + lesson.plan.screening)
        rollout = replace(self._labelled(self.policy(number)), purpose="screening", indices=indices)
        if not self.labels_own_states and rollout.guard is None:
            rollout = replace(rollout, labeller=None)
        (episodes,) = gather([rollout], self.workers, "Screening")
        if self.labels_own_states:
            self.dataset.extend(episodes[len(self.dataset) - lesson.episodes :])
        return episodes

    @property
    def labels_own_states(self) -> bool:
        return "own-states" in (self.sources.settings.remedies or ())

    def policy(self, number: int) -> Policy:
        return given_everything(self._fit(number).policy)

    def clone(self, number: int) -> Clone:
        lesson = self.lessons[number]
        queries = sum(self.lessons[asked].plan.queries for asked in self._asking_rounds(number))
        return Clone(self._fit(number), lesson.noise, self._data(number), Share(lesson.episodes, queries))

    @property
    def _demonstration(self) -> Rollout:
        assert self.sources.demonstration is not None
        return self.sources.demonstration

    def _labelled(self, imitator: Policy) -> Rollout:
        by_expert = self._demonstration
        guard = self.sources.settings.guard
        return replace(by_expert, actor=imitator, labeller=by_expert.actor, role="imitator", noise=Noise(), guard=guard)

    def _slots(self, start: int, count: int) -> list[Slot]:
        """Give each demonstration its position as its index. The first round holds out one, and later ones a few."""
        held_out = count // _ONE_HELD_OUT_IN if start else min(count - 1, 1)
        clean = round(self.sources.settings.clean_fraction * count)
        purposes: list[Purpose] = ["training" if at < count - held_out else "validation" for at in range(count)]
        return [Slot(purpose, start + at, at >= clean) for at, purpose in enumerate(purposes)]

    def _asking_rounds(self, number: int) -> list[int]:
        if not self.lessons[number].plan.with_queries:
            return []
        return [asked for asked in range(number + 1) if self.lessons[asked].plan.queries]

    def _queries(self, number: int) -> Episode:
        """Return one round's queries. They follow from the seed, so a resumed run asks the same questions again."""
        if number not in self._queried:
            settings = self.sources.settings
            lesson = self.lessons[number]
            oracle = self.sources.oracle()
            assert oracle is not None
            training, _ = split_episodes(self.dataset, lesson.episodes, settings.seed)
            rng = generator(settings.seed, "queries", number)
            count = lesson.plan.queries
            self._queried[number] = oracle.labelled_near(self.dataset, training, count, settings.query_scale, rng)
        return self._queried[number]

    def _data(self, number: int) -> TrainingData:
        settings = self.sources.settings
        blueprint = self.sources.blueprint
        count = self.lessons[number].episodes
        data = TrainingData.of(blueprint, self.dataset, count, settings.seed)
        if number > 0 and not blueprint.can_be_rescaled:
            first = self._fit(0).policy
            data.inputs = first.inputs
            data.outputs = first.outputs
        return data

    def _fit(self, number: int) -> Fit:
        if number not in self._fits:
            self._fits[number] = self._fitted_anew(number)
        return self._fits[number]

    def _fitted_anew(self, number: int) -> Fit:
        """Make a round's updates, or those that its checkpoint lacks."""
        lesson = self.lessons[number]
        plan = lesson.plan
        done = sum(earlier.plan.updates for earlier in self.lessons[:number])
        updates = range(done, done + plan.updates)
        blueprint = self.sources.blueprint
        blueprint = replace(blueprint, settings=blueprint.settings.model_copy(update={"hidden": tuple(plan.hidden)}))
        job = Job(blueprint, self.sources.settings.seed, self.callbacks, cores=self.workers.count)
        path = self.run.checkpoint_of(number)
        checkpoint = read_checkpoint(path) if path.exists() else None

        data = self._data(number)
        if checkpoint is None or checkpoint.updates < updates.stop:
            data.queried = [self._queries(asked) for asked in self._asking_rounds(number)]
        previous = None
        if checkpoint is None and plan.after is not None:
            previous = _ready_for(self._fit(plan.after), job, data)
        observer = replace(self.monitor.observer(number, lesson.noise), snapshots=(), checkpoint=path)
        # The last weights are the ones that are screened, so no other is kept.
        return replace(fit(data, job, updates, previous, observer, checkpoint), best=None, best_policy=None)


def _ready_for(previous: Fit, job: Job, data: TrainingData) -> Fit:
    """Widen the built-in network as the job says, and keep its first weights small under the new data's scaling.

    A column that was nearly constant may now vary a thousand times as much. To compute the same function, its weights
    would have to grow as much, and training would not bring them back.
    """
    policy = previous.policy
    if not job.blueprint.can_be_rescaled:
        return previous
    assert policy.dense is not None
    inputs = Scaling(policy.inputs.centre, np.maximum(policy.inputs.scale, data.inputs.scale / _MOST_STRETCH))
    encoder = policy.dense.widened(job.settings.hidden, job.seed)
    return replace(previous, policy=replace(policy, encoder=encoder, inputs=inputs))

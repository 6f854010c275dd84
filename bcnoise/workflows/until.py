"""`bcnoise train` with a target goes in rounds: it collects, fits and screens, and tests a policy that looks ready."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bcnoise.config.settings import MAX_EVALUATION_EPISODES, TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.formats import RUN_RECORD
from bcnoise.core.notices import warn, warn_of_all
from bcnoise.core.policy import Policy, action_errors
from bcnoise.core.progress import hidden_progress
from bcnoise.core.records import Interval
from bcnoise.datasets.copies import census
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice, returns_of
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import Until
from bcnoise.evaluation.samples import rmse
from bcnoise.evaluation.targets import RANDOM_EPISODES, ScoreTarget, SuccessTarget, Target, longest_test, shares_of
from bcnoise.evaluation.until import sum_up
from bcnoise.reporting.until_text import round_in_words, round_values, weak_expert
from bcnoise.sim.parallel import gather
from bcnoise.sim.plan import EpisodePlan, ExpertRuns
from bcnoise.sim.running import random_returns, run_until_decided
from bcnoise.training.cloning import Clone
from bcnoise.training.course import Course, Plan, Round, Test
from bcnoise.training.learner import Learner
from bcnoise.training.monitor import Values, values_of_a_round
from bcnoise.training.observing import unseen_by_the_imitator
from bcnoise.training.schedule import Schedule, is_to_be_undone

log = logging.getLogger(__name__)

_EPISODES_FOR_AN_ERROR = 8
_ONE_EPISODE = "every episode is the same one. Draw each start in reset, from self.np_random"


@dataclass(frozen=True)
class Tested:
    """A finished test has its episodes, which become the run's evaluation if it is the last."""

    record: Test
    plan: EpisodePlan
    reference: Reference
    own: Sequence[Episode]
    experts: ExpertRuns
    score: Interval | None


class Pursuit:
    """A pursuit runs the rounds and keeps their course in the run's record. `show` is given each round's values."""

    def __init__(self, learner: Learner, show: Callable[[Values, int], None]) -> None:
        self._learner = learner
        self._show = show
        self._sources = learner.sources
        self._settings = learner.sources.settings
        with reading(learner.run.record, RUN_RECORD.what):
            self._course = Course.model_validate(learner.run.read_record().course or {})
        self._schedule = Schedule(self._settings)
        self._settled: Target | None = None
        learner.recall(self._course)

    def run(self) -> tuple[Clone, Tested, Until]:
        """Go on until a test shows the target. If none does, the best policy gets one more, which is its evaluation."""
        for number in range(len(self._course.rounds)):
            self._announce(number)
        last = None
        with hidden_progress():
            while last is None and (plan := self._schedule.next_plan(self._course)):
                last = self._round(plan)
        kept = len(self._course.rounds) - 1 if last else self._course.best
        last = last or self._closing_test(kept)
        cloned = self._learner.clone(kept)
        warn_of_all(cloned.data.warnings)
        if self._course.expert_falls_short and not last.record.shown:
            warn(weak_expert(self._course.expert, self._settings.target))
        sources = self._sources
        assert sources.env is not None and sources.expert is not None
        unseen = unseen_by_the_imitator(
            sources.blueprint, sources.env.spaces, sources.expert.policy, sources.expert.reads
        )
        return cloned, last, sum_up(self._course, kept, last.record, last.score, self._settings, unseen)

    def _closing_test(self, number: int) -> Tested:
        try:
            return self._test(number, least=self._settings.eval_episodes)
        except InputError as error:
            run = self._learner.run
            self._learner.clone(number).fit.policy.save(run.kept("last"))
            error.add_note(f"That was in the last test. The best policy is saved as {run.kept('last')}.")
            raise

    def _round(self, plan: Plan) -> Tested | None:
        """Carry out one round, and return its test if that ends the run."""
        rounds = self._course.rounds
        number = len(rounds)
        start = rounds[-1].stored if rounds else 0
        lesson = self._learner.gather_for(plan, start)
        target = self._target
        round_ = self._screened(number, start)
        if plan.with_queries and not lesson.plan.with_queries:
            round_ = round_.replace(query_failed=True)

        tested = None
        looks_ready = target.is_worth_a_test(round_.screened) if round_.screened else not plan.screening
        if looks_ready and not self._course.expert_falls_short:
            try:
                tested = self._test(number)
                round_ = round_.replace(test=tested.record)
            except InputError as error:
                warn(f"The test of round {number + 1} could not be finished. {error}")
                round_ = round_.replace(screened=None)
        is_last = tested is not None and (tested.record.shown or tested.record.no_guarantee is not None)
        if not is_last and is_to_be_undone(round_, self._course):
            round_ = round_.replace(is_undone=True)
        self._course = self._course.replace(rounds=[*rounds, round_])
        self._announce(number)
        if is_last:  # which is not recorded, so that a resumed run has its test's episodes again
            return tested
        if number == 0:
            self._try_the_expert(target)
        self._learner.run.update_record(course=self._course.to_json())
        return None

    def _screened(self, number: int, start: int) -> Round:
        """Fit a round's policy, whose new episodes begin at `start`, and measure how it does."""
        learner = self._learner
        cloned = learner.clone(number)
        lesson = learner.lessons[number]
        if self._settings.snapshots:
            learner.monitor.save_snapshot(lesson.noise, cloned.fit.updates, cloned.fit.policy, cloned.share)
        try:
            screening = learner.screen(number)
        except InputError as error:  # a half-trained imitator can break an environment
            warn(f"The policy of round {number + 1} could not be screened. {error}")
            screening = []

        policy = learner.policy(number)
        labelled = screening if learner.labels_own_states else []
        trained = [learner.dataset[at] for at in cloned.data.training[-_EPISODES_FOR_AN_ERROR:]]
        new = [*cloned.data.held_out(), *labelled][-_EPISODES_FOR_AN_ERROR:]
        mean_action = np.array(cloned.data.facts.mean_action)
        collected = sum(len(learner.dataset[at]) for at in range(start, lesson.episodes))
        return Round(
            plan=lesson.plan,
            noise=lesson.noise,
            trained_on=lesson.episodes,
            stored=len(learner.dataset),
            episodes=lesson.episodes - start + len(screening),
            steps=collected + sum(map(len, screening)),
            labels=collected + sum(map(len, labelled)) + lesson.plan.queries,
            trained_rmse=rmse(action_errors(policy, trained)),
            new_rmse=rmse(action_errors(policy, new)) if new else None,
            mean_action_rmse=rmse([episode.labels - mean_action for episode in trained]),
            screened=self._target.screened(screening) if screening else None,
        )

    def _announce(self, number: int) -> None:
        round_ = self._course.rounds[number]
        is_a_rate = self._settings.until_success is not None
        log.info("%s", round_in_words(number, self._course.rounds, is_a_rate))
        actions = self._sources.blueprint.spaces.action_size
        values = values_of_a_round(number, round_.trained_on, round_.noise, actions) | round_values(round_)
        self._show(values, self._course.updates_before(number + 1))

    def _plan(self, test: int, episodes: int) -> EpisodePlan:
        """Return the episodes of a test, which no other has. Those with the number 0 are for no imitator."""
        plan = self._sources.plan("target", episodes)
        assert plan is not None
        return replace(plan, first=test * MAX_EVALUATION_EPISODES)

    @property
    def _target(self) -> Target:
        """Settle what the target means, once the first demonstrations show the task's flag and the expert's return."""
        if self._settled is None:
            plan = self._plan(0, RANDOM_EPISODES)
            demonstrations = self._learner.dataset[: self._learner.lessons[0].episodes]
            if not self._course.rounds:
                self._measure_the_scale(plan, demonstrations)
            self._settled = _target_of(self._settings, plan, demonstrations, self._course)
        return self._settled

    def _measure_the_scale(self, plan: EpisodePlan, demonstrations: Sequence[Episode]) -> None:
        workers = self._learner.workers
        clean = demonstrations
        if self._settings.until_score and self._settings.sigma:
            assert plan.expert is not None
            (clean,) = gather([plan.rollout(plan.expert, "expert")], workers, "Running the expert")
        found = random_returns(plan, workers)
        self._course = self._course.replace(
            random_returns=None if found is None else found.tolist(), expert_returns=returns_of(clean).values.tolist()
        )

    def _try_the_expert(self, target: Target) -> None:
        """Find out whether the target lies above what the expert itself does."""
        if isinstance(target, SuccessTarget):
            plan = self._plan(0, target.most_episodes // 4)
            assert plan.expert is not None
            rollout = plan.rollout(plan.expert, "expert").unfilmed()
            (episodes,) = run_until_decided([rollout], target.experts_deciding_count, self._learner.workers)
            self._course = self._course.replace(expert=target.screened(episodes))
            falls_short = target.is_refuted(episodes)
        else:
            falls_short = target.level > 1
        self._course = self._course.replace(expert_falls_short=falls_short)
        if falls_short:
            log.info("%s", weak_expert(self._course.expert, target.level))

    def _test(self, number: int, least: int = 0) -> Tested:
        """Run a round's policy on new episodes, until they show the target or there is little hope that they will."""
        learner = self._learner
        target = self._target
        test = self._course.tests + 1
        plan = self._plan(test, longest_test(self._settings))
        self._course = self._course.replace(tests=test)
        if not plan.env.independent:  # after an interruption it would have other episodes, and so a second chance
            recorded = learner.run.read_record().course or {}
            learner.run.update_record(course=recorded | {"tests": test})
        starts = census(learner.dataset, learner.lessons[number].episodes).starts
        reference = Reference.on(plan, self._settings, shares_of(test), [starts]).after_a_gate()
        delta = DELTA / shares_of(test)

        rollouts = [plan.guarded_rollout(learner.policy(number))]
        if target.runs_the_expert:
            assert isinstance(plan.expert, Policy)
            rollouts.append(plan.rollout(plan.expert, "expert"))
        deciding_count = partial(target.deciding_count, delta=delta, least=least)
        groups = run_until_decided(rollouts, deciding_count, learner.workers, target.stops(plan.episodes))

        own = groups[0]
        fault = next(filter(None, map(reference.sampling.fault, groups)), None)
        if isinstance(target, SuccessTarget):
            reference = replace(reference, rule=target.rule)
            if returns_of(own).identical and target.rule.met_by(own).all():
                fault = _ONE_EPISODE
        record = Test(
            estimate=target.tested(groups),
            shown=fault is None and target.is_shown(groups, delta),
            worst=[episode.index or 0 for episode in target.worst(groups)],
            no_guarantee=fault,
        )
        random = self._course.random_returns
        experts = ExpertRuns(
            groups[1] if target.runs_the_expert else (), random_returns=np.array(random) if random else None
        )
        score = target.interval(groups, delta) if isinstance(target, ScoreTarget) else None
        return Tested(record, replace(plan, episodes=len(own)), reference, own, experts, score)


def _target_of(settings: TrainSettings, plan: EpisodePlan, demonstrations: Sequence[Episode], course: Course) -> Target:
    if settings.until_success is not None:
        if rule := SuccessChoice.of(plan.env, settings.success_return).rule_for(demonstrations):
            return SuccessTarget(settings.until_success, rule)
        raise _refusal(
            f"--until-success needs to know what success is, and {plan.env.id} has no success flag or reward "
            "threshold. Give --success-key, --success-return or --success-when survival, or else --until-score."
        )
    assert settings.until_score is not None
    returns = np.array(course.expert_returns)
    random = course.random_returns
    if random is None:
        raise _refusal(f"A score needs random actions, which {plan.env.id} cannot take. Give --until-success.")
    if returns.mean() <= np.mean(random):
        raise _refusal("There is no score, since random actions return as much as the expert.")
    return ScoreTarget(settings.until_score, float(np.mean(random)), returns)


def _refusal(fault: str) -> InputError:
    error = InputError(fault)
    error.add_note("Nothing is trained yet, so start again when that is mended.")
    return error

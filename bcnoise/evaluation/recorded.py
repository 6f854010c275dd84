"""`eval --data` holds candidates against stored episodes, which certify them if they have noise draws."""

from dataclasses import dataclass, replace

from bcnoise import migrations
from bcnoise.config.settings import EvalSettings
from bcnoise.config.trust import names_module
from bcnoise.config.validation import flag
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn_of_all
from bcnoise.core.policy import Policy
from bcnoise.core.records import Finding
from bcnoise.core.success import judged
from bcnoise.datasets.audit import audit
from bcnoise.datasets.store import Dataset, open_dataset
from bcnoise.evaluation.bounds import premises_for
from bcnoise.evaluation.certifiable import certifiable_noise
from bcnoise.evaluation.held_out import Unseen, beside_holding_still, held_out_error
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.outcomes import SuccessChoice
from bcnoise.evaluation.recorded_conditions import conditions_of_episodes
from bcnoise.evaluation.reference import ExpertEpisodes, Reference
from bcnoise.evaluation.results import Heading
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.sampling import Sampling
from bcnoise.evaluation.unseen_episodes import after_replayed_starts, not_trained_on, seen_in_training
from bcnoise.evaluation.verdict import with_held_out
from bcnoise.experts.candidates import Candidate
from bcnoise.experts.checks import check_along
from bcnoise.experts.lineup import open_candidate, statistics_for
from bcnoise.experts.specs import Request
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.engines import ENGINES
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.info import NONE


@dataclass(frozen=True)
class Recorded:
    """The recorded episodes are the expert's side of an evaluation on stored data."""

    reference: Reference
    heading: Heading
    policies: list[Policy]  # of the candidates, fitted to the episodes
    unseen: Unseen
    findings: list[Finding]
    digests: set[str]  # of the recorded episodes, before any repair


def open_recorded(named: EvalSettings, settings: EvalSettings, candidates: list[Candidate]) -> Recorded:
    """Open the episodes and fit the candidates to them. `settings` are the `named` ones, filled in from the runs."""
    assert settings.data is not None
    dataset = open_dataset(settings.data)
    dataset.check_undamaged()
    policies = _fitted_to(dataset, candidates, settings)
    count = settings.episodes if "episodes" in named.model_fields_set else len(dataset)
    if count > len(dataset):
        raise InputError(f"--episodes is {count}, and {dataset.folder} has {len(dataset)}.")
    manifest = dataset.manifest
    warn_of_all(manifest.warnings)
    episodes = dataset[:count]

    if any(episode.noise_law or (episode.noise is not None and episode.noise.any()) for episode in episodes):
        reference, conditions = _to_certify(named, settings, candidates, dataset, episodes)
        unseen = Unseen(reference.episodes, manifest.action_names)
        findings: list[Finding] = []
        unchecked = _unchecked(dataset, conditions, candidates)
        evaluation = reference.record(None).replace(engine=manifest.engine, unchecked=unchecked)
    else:
        unseen, findings = _for_the_error_alone(named, candidates, dataset, episodes)
        side = ExpertEpisodes(unseen.episodes, floor=manifest.expert_scatter, circles=unseen.circles)
        reference = replace(Reference.for_errors(settings, Noise()), clean=side)
        conditions = manifest.conditions
        evaluation = reference.record(None)
    heading = Heading(
        env=manifest.env, expert=manifest.expert, conditions=conditions, gamma=settings.gamma, evaluation=evaluation
    )
    digests = {digest for episode in episodes for digest in (episode.identity, episode.content_digest)}
    policies = [check_along(policy, reference.episodes) for policy in policies]
    return Recorded(reference, heading, policies, unseen, findings, digests)


def with_error_on(recorded: Recorded, candidate: Candidate, measurement: Measurement) -> Measurement:
    """Add the candidate's held-out error on the episodes, and the verdict that follows from it."""
    origin = candidate.origin
    errors = measurement.clean.errors or measurement.noisy.errors
    held_out = held_out_error(errors, recorded.unseen, origin.mean_action)
    if candidate.imitator:
        held_out = beside_holding_still(held_out, candidate.imitator, recorded.unseen)
    was_chosen = origin.train is not None and origin.train.selected == "best"
    chose = was_chosen and not recorded.digests.isdisjoint(origin.validated_on)
    return replace(
        measurement, metrics=with_held_out(measurement.metrics, held_out.replace(chose_the_checkpoint=chose))
    )


def _fitted_to(dataset: Dataset, candidates: list[Candidate], settings: EvalSettings) -> list[Policy]:
    for candidate in candidates:
        if candidate.imitator:  # the first of these decides the order in which named columns are read
            spaces = candidate.imitator.spaces.recorded
            spaces.check_fit(candidate.name, dataset.spaces, dataset.folder)
            dataset.arrange_for(spaces, candidate.origin.observation_columns)
            dataset.arrange_actions_for(candidate.origin.action_names)
            break
    for candidate in candidates:
        own = candidate.origin.action_names or []
        read = dataset.manifest.action_names or []
        if own != read and sorted(own) == sorted(read):
            raise InputError(
                f"{candidate.name} has its actions in another order than the other policies. Evaluate it alone."
            )
    request = Request(dataset.spaces, None, str(dataset.folder), statistics_for(candidates, settings), role="policy")
    columns = None if dataset.spaces.keyed else dataset.observation_columns
    return [open_candidate(candidate, request, settings, columns).policy for candidate in candidates]


def _to_certify(
    named: EvalSettings, settings: EvalSettings, candidates: list[Candidate], dataset: Dataset, episodes: list[Episode]
) -> tuple[Reference, Conditions]:
    manifest = dataset.manifest
    if manifest.selected:
        raise InputError(
            f"Cannot certify from {dataset.folder}: `data select` chose its episodes, so they are no fair sample. "
            "Give the dataset that they were chosen from."
        )
    _check_same_expert(candidates, dataset)
    noise = certifiable_noise(dataset.folder, episodes, seen_in_training(candidates, dataset))
    for name, recorded in (("sigma", noise.sigma), ("noise", noise.law), ("sigma_scale", noise.scale or ())):
        if name in named.model_fields_set and getattr(settings, name) != recorded:
            raise InputError(f"{flag(name)} differs from the noise of {dataset.folder}, {noise}. Leave it out.")
    conditions = conditions_of_episodes(dataset, episodes, named, candidates)
    episodes = after_replayed_starts(episodes, candidates, dataset.folder)
    episodes, success = _with_their_success(settings, dataset, episodes, conditions.max_episode_steps)
    premises = premises_for(settings, manifest.env, conditions.max_episode_steps, success, len(candidates))
    has_copies = ENGINES.get(manifest.engine or "", Engine).has_copies
    sampling = Sampling(independent=manifest.used_starts is None and has_copies)
    noisy = ExpertEpisodes(episodes, Returns.of(episodes, settings.gamma), manifest.expert_scatter)
    return Reference(premises, noise, settings.alpha, noisy=noisy, sampling=sampling), conditions


def _for_the_error_alone(
    named: EvalSettings, candidates: list[Candidate], dataset: Dataset, episodes: list[Episode]
) -> tuple[Unseen, list[Finding]]:
    """Choose among recordings without noise draws, which certify nothing but show who predicts them best.

    They are repaired as for training, unless every candidate was trained as recorded.
    """
    if named.sigma or named.require_success:
        raise InputError(
            f"Cannot certify from {dataset.folder}: its episodes have no noise draws. Leave out --sigma and "
            "--require-success to compare errors, or run trials and give their outcomes to `bcnoise trials`."
        )
    new = {id(episode) for episode in not_trained_on(episodes, candidates, dataset)}
    as_recorded = all(one.imitator and migrations.trained_as_recorded(one.origin.settings) for one in candidates)
    audited = audit(dataset, len(episodes), as_recorded)
    view = audited.view.of_episodes(at for at, episode in enumerate(episodes) if id(episode) in new)
    if not view:
        raise InputError(f"The audit leaves out every episode of {dataset.folder} that no run has trained on.")
    # A few episodes may not wrap where a policy's own recordings did.
    circles = next(
        (one.imitator.window.acted for one in candidates if one.imitator and one.imitator.window.acted), view.acted
    )
    recordings = [piece.position for piece in view.pieces]
    return Unseen(list(view), dataset.manifest.action_names, circles, view.joints, recordings), audited.findings


def _with_their_success(
    settings: EvalSettings, dataset: Dataset, episodes: list[Episode], time_limit: int | None
) -> tuple[list[Episode], SuccessChoice]:
    """Settle what success is. Stored episodes have theirs by one key and one rule, so another is refused."""
    manifest = dataset.manifest
    key = settings.success_key
    recorded = manifest.success_when or manifest.suite_rule
    when = settings.success_when
    if not when and key is None and settings.success_return is None:
        when = manifest.success_when
    choice = SuccessChoice(key, when, settings.success_return, recorded, manifest.reward_threshold)
    if when == "survival":
        if any(episode.terminated is None for episode in episodes):
            raise InputError(f"Success is survival, and {dataset.folder} does not record which episodes terminated.")
        return [judged(episode, when, time_limit) for episode in episodes], choice
    if not choice.rule_for(episodes).by_flag:
        if names_module(manifest.env) and settings.success_return is None and key != NONE:
            migrations.warn_of_unread_flags(dataset.folder, manifest.id)
        return episodes, choice
    if all(episode.success is None for episode in episodes):
        raise InputError(f"Success is the flag {key or 'in info'}, and {dataset.folder} does not record it.")
    if key and episodes[0].index is not None and manifest.success_key != key:
        raise InputError(f"{dataset.folder} was not collected with --success-key {key}.")
    if when not in (None, recorded):
        raise InputError(f"{dataset.folder} records success by --success-when {recorded}, and not by {when}.")
    return episodes, choice


def _unchecked(dataset: Dataset, conditions: Conditions, candidates: list[Candidate]) -> list[str]:
    """List what a certificate from stored episodes assumes, and their file cannot show."""
    assumed = [
        f"that {one.name} was neither trained nor chosen on these episodes"
        for one in candidates
        if one.imitator is None
    ]
    if dataset[0].index is not None:
        return assumed
    assumed += [
        "that the recordings are all of the episodes that were run, under the conditions that the imitator will meet"
    ]
    if dataset.manifest.env is None and conditions.env:
        assumed.append(f"that they come from {conditions.env}")
    if dataset[0].executed is None:
        assumed.append("that each noise draw was added, with its recorded sign, to the action in its own row")
    return assumed


def _check_same_expert(candidates: list[Candidate], dataset: Dataset) -> None:
    recorded = dataset.manifest.expert
    for candidate in candidates:
        cloned = candidate.origin.expert
        if cloned and recorded and cloned.fingerprint != recorded.fingerprint:
            raise InputError(
                f"Cannot certify from {dataset.folder}: it has another actor, {recorded.spec}, than "
                f"the expert that {candidate.name} cloned. Collect episodes with that expert."
            )

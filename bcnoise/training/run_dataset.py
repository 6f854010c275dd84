"""The dataset of a training run is made when it starts, and known again when it resumes or is repeated.

A folder's name says nothing: once `data/` is cleared, the next run's dataset gets the same one.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from bcnoise import migrations
from bcnoise.config.folders import check_same_expert
from bcnoise.config.runs import Run, RunRecord
from bcnoise.config.settings import OF_THE_EXPERT, Provenance
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json, new_folder, relative_path
from bcnoise.core.formats import RUN_RECORD
from bcnoise.core.notices import warn
from bcnoise.core.seeds import derive_seed
from bcnoise.core.versions import library_versions
from bcnoise.datasets.checks import check_labelled_by
from bcnoise.datasets.copies import census
from bcnoise.datasets.manifest import MANIFEST
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.files import read_header
from bcnoise.sim.used_starts import UsedStarts
from bcnoise.training.methods import method_for
from bcnoise.training.rounds import plan_rounds
from bcnoise.training.selection import COMPARED_EPISODES
from bcnoise.training.sources import Sources

if TYPE_CHECKING:
    from bcnoise.training.checkpoints import Checkpoint  # which imports Lightning

log = logging.getLogger(__name__)


def dataset_of(run: Run, sources: Sources, checkpoint: Checkpoint | None) -> Dataset:
    """Return the stored dataset, the one that an interrupted run was collecting, or a new one."""
    run.snapshots.mkdir(exist_ok=True)
    record = run.read_record()
    resumed = record.dataset is not None
    if resumed:
        check_same_expert(run.folder, record.expert, sources.expert_record)
    start = sources.blueprint.start.fingerprint if sources.blueprint.start else None
    if resumed and record.start != start:
        error = InputError(f"{sources.settings.init} is no longer the policy that {run.folder} started from.")
        error.add_note("Restore it, or start anew with --config in place of --resume.")
        raise error
    dataset = sources.stored
    if dataset is not None:
        identity: str | None = census(dataset, sources.settings.episodes or 0).digest
        if resumed and not (record.dataset_id in (None, identity) and _has_snapshots_episodes(run, dataset)):
            raise _refusal(f"{dataset.name} no longer holds the episodes that {run.folder} was started on.")
    else:
        dataset = _own_dataset(run, record, sources, checkpoint) if resumed else None
        if dataset is None:
            dataset = Dataset.create(new_folder(None, "data", sources.name), sources.new_manifest())
            log.info("The demonstrations go to %s.", dataset.folder)
        elif sources.expert:
            check_labelled_by(sources.expert, dataset, run.folder)
        identity = dataset.manifest.id
    run.update_record(
        dataset=relative_path(dataset.folder, run.folder),
        further_datasets=[relative_path(folder, run.folder) for folder in dataset.folders[1:]],
        start=start,
        dataset_id=identity,
        expert=sources.expert_record,
        versions=library_versions(),
    )
    return dataset


def fingerprints_of(sources: Sources) -> Json:
    """Return what a run's config.yaml holds of its data or its expert, which the settings name only by a path."""
    if sources.stored is not None:
        count = sources.settings.episodes or 0
        source = " ".join(map(str, sources.settings.data or ()))
        return {"source": source, "episodes": count, "digest": census(sources.stored, count).digest}
    expert = sources.expert
    return {"source": expert.spec, "digest": expert.fingerprint} if expert else {}


def check_same_sources(provenance: Provenance, sources: Sources) -> None:
    """Refuse to repeat a run on other data or another expert, unless the user names them again."""
    stored = provenance.repeated
    now = fingerprints_of(sources)
    if not stored or "digest" not in stored or stored.get("source") != now.get("source"):  # the file may be edited
        return
    dataset = sources.stored
    if dataset is None:
        if stored["digest"] != now["digest"] and not provenance.flags & {"expert", "env", *OF_THE_EXPERT}:
            raise InputError(
                f"The expert {now['source']} is no longer the one that this run cloned. "
                "To clone it as it is now, name it with --expert."
            )
    elif "data" not in provenance.flags and stored["digest"] != census(dataset, stored.get("episodes", 0)).digest:
        raise InputError(
            f"{dataset.name} no longer holds the episodes that this run trained on. "
            "To train on what it holds now, name it with --data."
        )


def with_starts_reserved(run: Run, sources: Sources, dataset: Dataset, tested: int = 0) -> Sources:
    """Go past the starts that the dataset or an interrupted attempt took, and reserve those of the run.

    `tested` is the most episodes that the tests of a target can take.
    """
    if sources.env is None or sources.env.used_starts is None:
        return sources
    settings = sources.settings
    recorded = run.read_record().used_starts
    with reading(run.record, RUN_RECORD.what):
        attempted = UsedStarts.model_validate(recorded) if recorded else None
    collected = 0 if sources.stored is not None else settings.episodes or 0
    # The expert and an imitator each run with and without noise, and random actions once. One episode is for timing.
    monitored = (3 + 2 * settings.snapshots) * settings.monitor_episodes
    evaluated = 5 * settings.eval_episodes + 1
    env = sources.env.passing_over([attempted, dataset.manifest.used_starts])
    env = env.reserving(collected + monitored + 2 * COMPARED_EPISODES + evaluated + tested)
    assert env.used_starts is not None
    run.update_record(used_starts=env.used_starts.to_json())
    if sources.stored is None:
        dataset.note_used_starts(env.used_starts)
    return replace(sources, env=env)


def _own_dataset(run: Run, record: RunRecord, sources: Sources, checkpoint: Checkpoint | None) -> Dataset | None:
    """Open the dataset that the run was collecting, or return None if it is gone and can be collected again."""
    folder = (run.folder / str(record.dataset)).resolve()
    found = (folder / MANIFEST).exists()
    if found:
        dataset = Dataset(folder)
        if dataset.manifest.id == record.dataset_id and (dataset.manifest.id or _fits(run, dataset, sources)):
            return dataset
    fault = f"{folder} is now another run's dataset" if found else f"{folder} is missing"
    if record.course or (checkpoint and (checkpoint.round > 0 or not sources.repeatable)):
        raise _refusal(f"{fault}, and the episodes that {run.folder} has trained on cannot be collected again.")
    warn(f"{fault}, so the episodes of {run.folder} are collected again.")
    return None


def _fits(run: Run, dataset: Dataset, sources: Sources) -> bool:
    """Say whether a dataset without an id holds what this run would have collected."""
    settings = sources.settings
    manifest = dataset.manifest
    expected = sources.new_manifest()
    same_expert = manifest.expert and expected.expert and manifest.expert.fingerprint == expected.expert.fingerprint
    if not same_expert or manifest.conditions != expected.conditions:
        return False
    plan = plan_rounds(method_for(settings), run.read_record().held_out)
    planned = [
        (derive_seed(settings.seed, slot.purpose, slot.index), settings.noise_at(settings.sigma if slot.noisy else 0))
        for round_ in plan
        for slot in round_.slots
    ]
    if dataset.complete and len(dataset) < len(planned):
        return False
    as_planned = migrations.holds_what_was_planned(dataset, planned, plan[0].positions.stop, settings.method)
    return as_planned and _has_snapshots_episodes(run, dataset)


def _has_snapshots_episodes(run: Run, dataset: Dataset) -> bool:
    latest = max(run.snapshots.glob("*.safetensors"), default=None)
    return latest is None or migrations.holds_what_was_trained_on(dataset, read_header(latest)["origin"])


def _refusal(fault: str) -> InputError:
    error = InputError(fault)
    error.add_note("Restore the dataset, or start anew with --config in place of --resume.")
    return error

"""The dataset of a training run: made when it starts, known again when it resumes, and recorded in its policies.

A folder's name says nothing: once `data/` is cleared, the next run's dataset gets the same one.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from bcnoise.config.merging import Repeated
from bcnoise.config.yaml_files import CONFIG, read_config, stored_settings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json, library_versions, new_folder, relative_path
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.runs import Run
from bcnoise.core.seeds import derive_seed
from bcnoise.datasets.copies import census, census_of
from bcnoise.datasets.store import MANIFEST, Dataset
from bcnoise.imitator.files import Network, read_header
from bcnoise.imitator.origin import Origin, Training
from bcnoise.sim.used_starts import UsedStarts
from bcnoise.training.checkpoints import Checkpoint
from bcnoise.training.data import split_episodes
from bcnoise.training.devices import device_for
from bcnoise.training.rounds import plan_rounds
from bcnoise.workflows.steps.demonstrations import Sources
from bcnoise.workflows.steps.opening import check_same_expert
from bcnoise.workflows.steps.selecting import COMPARED_EPISODES

log = logging.getLogger(__name__)

# In run.json: the rule by which episodes are held out. The first release's is 1, and was not recorded.
HOLD_OUT = 2


def dataset_of(run: Run, sources: Sources, name: str, checkpoint: Checkpoint | None) -> Dataset:
    """The stored dataset, the one that an interrupted run was collecting, or a new one."""
    run.snapshots.mkdir(exist_ok=True)
    record = run.read_record() if run.record.exists() else {"hold_out": HOLD_OUT}
    expert = sources.expert_record.to_json() if sources.expert_record else None
    dataset = sources.stored
    resumed = "dataset" in record
    if resumed:
        check_same_expert(run.folder, record.get("expert"), expert)
    if dataset is not None:
        identity: str | None = census(dataset, sources.settings.episodes or 0).digest
        if resumed and not (record.get("dataset_id", identity) == identity and _has_snapshots_episodes(run, dataset)):
            raise _refusal(f"{dataset.folder} no longer holds the episodes that {run.folder} was started on.")
    else:
        dataset = _own_dataset(run, record, sources, checkpoint) if resumed else None
        if dataset is None:
            dataset = Dataset.create(new_folder(None, "data", name), sources.new_manifest())
            log.info("The demonstrations go to %s.", dataset.folder)
        identity = dataset.manifest.id
    where = {"dataset": relative_path(dataset.folder, run.folder), "dataset_id": identity}
    run.write_record(record | where | {"expert": expert, "versions": library_versions()})
    return dataset


def check_same_sources(repeated: Repeated, sources: Sources) -> None:
    """A stored run names its data and its expert by their paths, where others may lie by now."""
    run = Run(repeated.folder)
    if not run.record.exists():
        return
    record = run.read_record()
    dataset = sources.stored
    if dataset is not None and "data" not in repeated.overridden:
        count = read_config(run.folder / CONFIG).get("episodes") or len(dataset)
        digest = census(dataset, count).digest
        if record.get("dataset_id", digest) != digest or not _has_snapshots_episodes(run, dataset):
            raise InputError(
                f"{dataset.folder} no longer holds the episodes that {run.folder} trained on. "
                "To train on what it holds now, name it with --data."
            )
    cloned = (record.get("expert") or {}).get("fingerprint")
    expert = sources.expert
    chosen_anew = repeated.overridden & {"expert", "statistics", "env"}
    if dataset is None and expert and not chosen_anew and cloned not in (None, expert.fingerprint):
        raise InputError(
            f"The expert {expert.spec} is no longer the one that {run.folder} cloned. "
            "To clone it as it is now, name it with --expert."
        )


def with_new_starts(run: Run, sources: Sources, dataset: Dataset) -> Sources:
    """The sources past the starts that the dataset or an interrupted attempt took, with the run's own reserved."""
    if sources.env is None or sources.env.used_starts is None:
        return sources
    settings = sources.settings
    record = run.read_record()
    with reading(run.record, "a run's record"):
        attempted = UsedStarts.model_validate(record["used_starts"]) if "used_starts" in record else None
    collected = 0 if sources.stored is not None else settings.episodes or 0
    # The expert and an imitator each run with and without noise, and random actions once. One episode is for timing.
    monitored = (3 + 2 * settings.snapshots) * settings.monitor_episodes
    evaluated = 5 * settings.eval_episodes + 1
    env = sources.env.passing_over([attempted, dataset.manifest.used_starts])
    env = env.reserving(collected + monitored + 2 * COMPARED_EPISODES + evaluated)
    assert env.used_starts is not None
    run.write_record(record | {"used_starts": env.used_starts.to_json()})
    if sources.stored is None:
        dataset.note_used_starts(env.used_starts)
    return replace(sources, env=env)


def origin_of(imitator: Network, sources: Sources, episodes: Sequence[Episode], noise: Noise, updates: int) -> Origin:
    """`episodes` are the run's dataset, or those of a study's run, which are not stored."""
    settings = sources.settings
    dataset = episodes if isinstance(episodes, Dataset) else None
    count = min(len(episodes), settings.episodes or 0)
    counted = census_of(episodes, count) if dataset is None else census(dataset, count)
    rounds = plan_rounds(settings) if settings.queries else []
    queries = sum(round_.queries for round_ in rounds if round_.updates.start < updates)
    training = Training(
        method=settings.method,
        noise=noise if sources.stored is None else sources.stored_noise,
        episodes=count,
        labels=counted.labels + queries,
        queries=queries,
        seed=settings.seed,
        device=device_for(settings.accelerator),
    )
    held_out = (episodes[at] for at in split_episodes(episodes, count, settings.seed)[1])
    return Origin.model_validate(imitator.origin).replace(
        env=settings.env,
        expert=sources.expert_record,
        train=training,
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


def follows_first_release(run: Run) -> bool:
    return "hold_out" not in run.read_record()


def _own_dataset(run: Run, record: Json, sources: Sources, checkpoint: Checkpoint | None) -> Dataset | None:
    """None if its episodes are gone, and can be collected again."""
    folder = (run.folder / str(record["dataset"])).resolve()
    if found := (folder / MANIFEST).exists():
        dataset = Dataset(folder)
        if dataset.manifest.id == record.get("dataset_id") and (dataset.manifest.id or _fits(run, dataset, sources)):
            return dataset
    fault = f"{folder} is now another run's dataset" if found else f"{folder} is missing"
    if checkpoint and (checkpoint.round > 0 or not sources.repeatable):
        raise _refusal(f"{fault}, and the episodes that {run.folder} has trained on cannot be collected again.")
    warn(f"{fault}, so the episodes of {run.folder} are collected again.")
    return None


def _fits(run: Run, dataset: Dataset, sources: Sources) -> bool:
    """Datasets of the first release have no id, so they must hold what this run would have collected."""
    settings = sources.settings
    manifest = dataset.manifest
    expected = sources.new_manifest()
    plan = plan_rounds(settings, first_release=follows_first_release(run))
    slots = [slot for round_ in plan for slot in round_.slots]
    same_source = manifest.expert and expected.expert and manifest.expert.fingerprint == expected.expert.fingerprint
    if not same_source or manifest.conditions != expected.conditions:
        return False
    if len(dataset) > len(slots) or (dataset.complete and len(dataset) < len(slots)):
        return False
    for at, (episode, slot) in enumerate(zip(dataset, slots, strict=False)):
        later = at >= plan[0].positions.stop
        actor = "imitator" if later and settings.method == "dagger" else "expert"
        if (episode.seed, episode.actor) != (derive_seed(settings.seed, slot.purpose, slot.index), actor):
            return False
        fitted = settings.method == "dart" and (later or not settings.sigma)
        if not fitted and episode.noise_law != settings.noise_at(settings.sigma if slot.noisy else 0):
            return False
    return _has_snapshots_episodes(run, dataset)


def _has_snapshots_episodes(run: Run, dataset: Dataset) -> bool:
    latest = max(run.snapshots.glob("*.safetensors"), default=None)
    origin = {} if latest is None else read_header(latest)["origin"]
    if not origin or origin.get("sketches") is not None:  # then run.json has an id
        return True
    known = {digest for episode in dataset for digest in (episode.identity, episode.content_digest)}
    return set(origin.get("trained_on", ())) <= known


def _refusal(fault: str) -> InputError:
    error = InputError(fault)
    error.add_note("Restore the dataset, or start anew with --config in place of --resume.")
    return error

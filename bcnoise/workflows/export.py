"""`bcnoise export` converts a policy, checks the result against it, and only then writes."""

from functools import partial

from bcnoise.config.settings import ExportSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.config.validation import chosen_from
from bcnoise.core.errors import InputError
from bcnoise.core.files import new_folder, write_file
from bcnoise.core.stages import staged
from bcnoise.evaluation.measurement import footprint
from bcnoise.evaluation.recorded_conditions import training_conditions
from bcnoise.evaluation.summaries import PolicyExport
from bcnoise.experts.candidates import Candidate, open_candidates
from bcnoise.export.checking import made_up_episodes
from bcnoise.export.comparing import Comparison
from bcnoise.export.targets import TARGETS, Source
from bcnoise.imitator.own_code import Confirmed
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.timing import microseconds


def export(settings: ExportSettings) -> PolicyExport:
    candidate, *others = open_candidates([str(settings.run)], Confirmed.by(settings))
    if others:
        raise InputError(f"{settings.run} holds several policies: name one, such as {candidate.spec.text}.")
    candidate = candidate.for_task(settings.task)
    if candidate.imitator is None:
        raise InputError(f"{settings.run} is not a run or a policy file of bcnoise's, so it cannot be exported.")
    target = chosen_from(TARGETS, "format", settings.format)
    if target.suffix:  # a single file does one task, which must be named
        candidate.imitator.window.marks(candidate.imitator.task)
    out = settings.out
    file = out if out is not None and out.suffix.lower() == target.suffix and not out.is_dir() else None
    name = file.name if file else f"policy{target.suffix or ''}"

    episodes = made_up_episodes(candidate.imitator)
    converted = target.convert(Source(candidate.imitator, name, episodes, partial(_environment, candidate, settings)))
    comparison = Comparison(converted.policy, episodes)
    comparison.check_float32_suffices()
    difference = None if converted.actions is None else comparison.check_export(converted.actions, converted.cause)

    folder = file.parent if file else new_folder(out, "checkpoints", f"{settings.format}-{candidate.name}")
    folder.mkdir(parents=True, exist_ok=True)
    # The first file names the stage, since p.c and p.C have the same header.
    with staged(folder, next(iter(converted.files)), last=list(converted.files)[-1]) as stage:
        for one, content in converted.files.items():
            write_file(stage / one, content)
    running = converted.running
    return PolicyExport(
        target=settings.format,
        observations=0 if converted.actions is None else len(converted.actions),
        max_difference=difference,
        policy=footprint(running, microseconds(running, episodes)) if running else None,
        path=str(folder / name if target.suffix else folder),
    )


def _environment(candidate: Candidate, settings: ExportSettings) -> Environment | None:
    conditions, _ = training_conditions(candidate)
    stored = {"env": candidate.origin.env, "env_kwargs": conditions.env_kwargs}
    check_confirmed(candidate.spec.text, stored, settings.model_dump())
    env_id = settings.env or candidate.origin.env
    if env_id is None:
        return None
    engine = conditions.engine if env_id == conditions.env else None
    return open_environment(env_id, conditions.env_kwargs | settings.env_kwargs, engine=engine).with_flat_images()

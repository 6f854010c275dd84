"""What several commands do before their work: open the environment, and claim a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bcnoise.config.settings import Output, Simulation
from bcnoise.config.trust import command_line
from bcnoise.config.yaml_files import python_objects, stored_settings, write_config
from bcnoise.core.errors import InputError
from bcnoise.core.files import new_folder, working_in
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.runs import Run
from bcnoise.datasets.store import MANIFEST, Dataset, Manifest, new_manifest
from bcnoise.experts.checks import check_expert
from bcnoise.experts.loading import Expert, open_expert
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.info import InfoKeys


def environment_for(env_id: str, settings: Simulation, filmed: bool = False, camera: int | None = None) -> Environment:
    filmed = filmed or camera is not None
    env = open_environment(
        env_id, settings.env_kwargs, settings.max_episode_steps, settings.engine, settings.parallel_episodes, filmed
    )
    settings.check_sigma_scale(env.spaces.action_size)
    supervised = getattr(settings, "guard", None) is not None
    # One instance in all is how a real machine is driven.
    open_loop = not supervised and (not env.one_instance or getattr(settings, "open_loop", False))
    info_keys = InfoKeys(settings.success_key, settings.cost_key, settings.success_when)
    env = replace(env, info_keys=info_keys, open_loop=open_loop, supervised=supervised)
    if camera is not None:
        return env.with_camera(camera)
    resume = getattr(settings, "resume", None)
    return env.with_flat_images() if env.spaces.images and resume and _began_with_flat_images(resume) else env


def _began_with_flat_images(folder: Path) -> bool:
    """Whether the dataset of this interrupted command comes from a release that kept each pixel as a column."""
    run = Run(folder)
    if run.record.exists():
        folder /= str(run.read_record().get("dataset"))
    return (folder / MANIFEST).exists() and not Dataset(folder).spaces.images


def checked_expert(spec: str | None, env: Environment, settings: Simulation) -> tuple[Environment, Expert]:
    """Open the expert, and find out how the two can be run, before any long work."""
    named = getattr(settings, "model", None) or ()
    models = [named] if isinstance(named, str) else named  # an expert may be a run with the same model
    earlier = len(warnings_so_far())
    env, expert = check_expert(
        env, open_expert(spec, env, settings.statistics, models), settings.workers, settings.parallel_episodes == 1
    )
    return env, replace(expert, warnings=tuple(warnings_so_far()[earlier:]))


def manifest_for(env: Environment, expert: Expert, settings: Simulation) -> Manifest:
    about = settings.model_dump(include={"parallel_episodes", "statistics", "success_key", "cost_key"})
    if settings.sigma_scale and settings.noise == "uniform":
        about["format"] = 2
    about |= {"expert_scatter": expert.scatter, "warnings": list(expert.warnings), "camera": env.camera}
    about |= {"success_when": settings.success_when, "used_starts": env.used_starts}
    return new_manifest(env.spaces, env, expert.record).model_copy(update=about)


@contextmanager
def resumable_folder(command: str, settings: Output, parent: str, name: str) -> Iterator[Path]:
    """A new folder with the settings in it, or the one to resume. An error inside says how to resume."""
    resume: Path | None = getattr(settings, "resume", None)
    folder = resume or new_folder(settings.out, parent, name)
    with working_in(folder):
        if resume is None:
            write_config(folder, settings)
        try:
            yield folder
        except BaseException as error:
            if not hasattr(error, "__notes__"):
                again = command_line(command, "--resume", folder, settings)
                if objects := python_objects(stored_settings(settings)):
                    again = f"bcnoise.{command}(resume={str(folder)!r}, {', '.join(f'{name}=...' for name in objects)})"
                error.add_note(f"Finished work is saved. To go on: {again}")
            raise


def check_same_expert(folder: Path, stored: object, current: object) -> None:
    """Give experts' records, or lists of fingerprints."""
    if isinstance(stored, dict) and isinstance(current, dict):
        stored, current = ([record.get(key) for key in ("spec", "fingerprint")] for record in (stored, current))
    if stored != current:
        error = InputError(f"The expert has changed since {folder} was started, so the results would mix two.")
        error.add_note("Restore it, or start anew with --config and --expert in place of --resume.")
        raise error

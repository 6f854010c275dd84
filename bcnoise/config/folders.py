"""A command's folder holds its settings, with which it can be repeated or resumed."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bcnoise.config.settings import Output, Settings
from bcnoise.config.trust import code_flags
from bcnoise.config.yaml_files import CONFIG, python_objects, stored_settings, write_config
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, new_folder, working_in
from bcnoise.core.records import ExpertRecord


def repeating_command(command: str, folder: Path, settings: Settings) -> str:
    """Return the command line that repeats the work in `folder`."""
    return _command_line(command, "--config", folder / CONFIG, settings)


def _command_line(command: str, option: str, path: Path, settings: Settings) -> str:
    """Return the command that repeats (`--config`) or finishes (`--resume`) stored work."""
    words = [option, str(path), *code_flags(stored_settings(settings))]
    return f"bcnoise {command} {shlex.join(words)}"


@contextmanager
def resumable_folder(
    command: str, settings: Output, parent: str, name: str, fingerprints: Json | None = None
) -> Iterator[Path]:
    """Give a new folder with the settings in it, or the one to resume. An error inside says how to resume."""
    resume: Path | None = getattr(settings, "resume", None)
    folder = resume or new_folder(settings.out, parent, name)
    with working_in(folder):
        if resume is None:
            write_config(folder, settings, fingerprints)
        try:
            yield folder
        except BaseException as error:
            if not hasattr(error, "__notes__"):
                again = _command_line(command, "--resume", folder, settings)
                if objects := python_objects(stored_settings(settings)):
                    again = f"bcnoise.{command}(resume={str(folder)!r}, {', '.join(f'{name}=...' for name in objects)})"
                error.add_note(f"Finished work is saved. To go on: {again}")
            raise


def check_same_expert(folder: Path, stored: ExpertRecord | None, current: ExpertRecord | None) -> None:
    """Refuse to go on with another expert than the one that the work in `folder` was started with."""
    before = (stored.spec, stored.fingerprint) if stored else None
    now = (current.spec, current.fingerprint) if current else None
    check_same_fingerprints(folder, before, now)


def check_same_fingerprints(folder: Path, stored: object, current: object) -> None:
    if stored != current:
        raise changed_expert(folder)


def changed_expert(folder: Path) -> InputError:
    error = InputError(f"The expert has changed since {folder} was started, so the results would mix two.")
    error.add_note("Restore it, or start anew with --config and --expert in place of --resume.")
    return error

"""Flags, a configuration file and a stored command, merged into checked settings."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bcnoise.config.conflicts import (
    check_all_are_used,
    check_one_definition_of_success,
    with_one_definition_of_success,
    without_overruled_success,
)
from bcnoise.config.settings import Settings
from bcnoise.config.trust import check_c_files_named, check_confirmed
from bcnoise.config.validation import S, flag, validate
from bcnoise.config.yaml_files import CONFIG, read_config, read_stored_config
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json

# These change where the work is done, not what it is, so a resumed command may change them.
# Another choice of --statistics is another expert, which its fingerprint shows.
_PLACEMENT = {"workers", "parallel_episodes", "statistics", "scheduler", "accelerator", "resume"}
# A config.yaml beside one of these was stored by a command, perhaps a stranger's.
_STORED_BESIDE = ("run.json", "metrics.json", "policy.safetensors", "manifest.json", "tasks")


@dataclass(frozen=True)
class Repeated:
    """A stored command that `--config` runs again."""

    folder: Path
    overridden: set[str]  # the settings that the user gives anew


def repeated_by(flags: Mapping[str, Any]) -> Repeated | None:
    folder = _stored_folder(flags["config"]) if flags.get("config") else None
    return None if folder is None else Repeated(folder, {name for name, value in flags.items() if value is not None})


def resolve(model: type[S], flags: Mapping[str, Any]) -> S:
    """Flags override the file named by `config`. With `resume`, they must agree with the stored settings."""
    given = {name: value for name, value in flags.items() if value is not None}
    named = set(given)
    if config := given.pop("config", None):
        path = Path(config).expanduser()
        was_stored = _stored_folder(config) is not None
        written = read_stored_config(path) if was_stored else read_config(path)
        if was_stored:
            check_confirmed(path, written, given)
            written = with_one_definition_of_success(written)
        _check_keys(model, written, f" in {path}")
        check_c_files_named(path, written, given)
        # A stored file lists every setting, and a flag may choose another method than the one that a file was for.
        if not was_stored and not named & {"method", "methods", "queries", "vary"}:
            named |= written.keys()
        given = without_overruled_success(written, given) | given
    _check_keys(model, given, "")
    if given.get("resume"):
        return _resumed(model, given)
    settings = validate(model, given)
    check_one_definition_of_success(settings)
    check_all_are_used(settings, named)
    return settings


def _stored_folder(config: str | Path) -> Path | None:
    """The folder of the command that wrote this configuration file, if one did."""
    path = Path(config).expanduser()
    was_stored = path.name == CONFIG and any((path.parent / name).exists() for name in _STORED_BESIDE)
    return path.parent if was_stored else None


def _resumed(model: type[S], given: Json) -> S:
    path = Path(given["resume"]).expanduser() / CONFIG
    stored = read_stored_config(path)
    _check_keys(model, stored, f" in {path}, which may belong to another command")
    check_confirmed(path, stored, given)
    settings = validate(model, stored | {name: given[name] for name in _PLACEMENT & given.keys()})
    asked = validate(model, stored | given)
    for name in given.keys() - {"out"}:
        if _comparable(name, getattr(asked, name)) != _comparable(name, getattr(settings, name)):
            raise InputError(
                f"{flag(name)} is {stored.get(name)} in {path} and cannot change on --resume. "
                "Leave it out, or start anew with --config."
            )
    return settings


def _comparable(name: str, value: Any) -> Any:
    """Settings are stored with the successor of a retired id, and with absolute paths."""
    if isinstance(value, tuple):
        return [_comparable(name, item) for item in value]
    if name == "env" and value:
        return re.sub(r"-v\d+$", "", value)
    return Path(value).resolve() if name in ("expert", "data") and value else value


def _check_keys(model: type[Settings], values: Json, where: str) -> None:
    for key in values:
        if key not in model.model_fields:
            close = difflib.get_close_matches(key, model.model_fields, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "See --help for the settings."
            raise InputError(f"Unknown setting {key!r}{where}. {advice}")

"""Flags, a configuration file and a stored command, merged into checked settings."""

import difflib
import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from bcnoise.config_file import CONFIG, read_config, stored_settings
from bcnoise.errors import InputError, UnconfirmedCodeError
from bcnoise.files import Json
from bcnoise.settings import EnvironmentArguments, Settings

S = TypeVar("S", bound=Settings)

POSITIONAL = ("runs", "run", "source", "dataset")

# These change where the work is done, not what it is, so a resumed command may change them.
# Another choice of --statistics is another expert, which its fingerprint shows.
_PLACEMENT = {"workers", "parallel_episodes", "statistics", "scheduler", "accelerator", "resume"}
# A config.yaml beside one of these was stored by a command, perhaps a stranger's.
_STORED_BESIDE = ("run.json", "metrics.json", "policy.safetensors", "manifest.json", "tasks")


def flag(name: str) -> str:
    return name if name in POSITIONAL else "--" + name.replace("_", "-")


def names_code(spec: object) -> bool:
    """Whether an expert spec has the form `module:name`, and is not a path that starts with a drive."""
    if not isinstance(spec, str) or re.match(r"hf:|[A-Za-z]:/", spec):
        return False
    return bool(re.fullmatch(r"[^:/]+:[^\\]+", spec))


def names_module(env_id: object) -> bool:
    return isinstance(env_id, str) and ":" in env_id


def names_path(key: str, value: object) -> bool:
    """Whether an environment's argument could make it open a file, reach an address or import code."""
    if isinstance(value, dict):
        return any(names_path(str(name), inner) for name, inner in value.items())
    if isinstance(value, list):
        return any(names_path(key, inner) for inner in value)
    if not isinstance(value, str) or not value:
        return False
    by_key = re.search(r"path|file|dir(ectory)?(?![a-z])|folder|ur[li](?![a-z])", key.lower())
    return bool(by_key or re.search(r"[/\\:]|^[~.]\D|\.[A-Za-z]\w*$", value))


def code_flags(values: Mapping[str, Any]) -> list[str]:
    """The flags that repeat the `module:` names, and the arguments that name a path, among `values`."""
    words = []
    for name, is_code in (("env", names_module), ("expert", names_code)):
        specs = values.get(name)
        specs = specs if isinstance(specs, list | tuple) else [specs]
        if any(map(is_code, specs)):
            words += [flag(name), *map(str, specs)]
    if names_path("", values.get("env_kwargs")):
        words += [flag("env_kwargs"), json.dumps(values["env_kwargs"])]
    return words


def check_confirmed(source: Path, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse to take a `module:` name, or an argument that names a path, from a stored file."""
    named = validate(EnvironmentArguments, {"env_kwargs": given.get("env_kwargs")}).env_kwargs
    arguments = validate(EnvironmentArguments, {"env_kwargs": stored.get("env_kwargs")}).env_kwargs
    unconfirmed = {name: stored.get(name) for name in ("env", "expert") if given.get(name) is None}
    if any(names_path(key, value) for key, value in arguments.items() if key not in named):
        unconfirmed["env_kwargs"] = arguments | named
    if flags := code_flags(unconfirmed):
        raise UnconfirmedCodeError(source, flags)


def resolve(model: type[S], flags: Mapping[str, Any]) -> S:
    """Flags override the file named by `config`. With `resume`, they must agree with the stored settings."""
    given = {name: value for name, value in flags.items() if value is not None}
    if config := given.pop("config", None):
        path = Path(config).expanduser()
        written = read_config(path)
        if path.name == CONFIG and any((path.parent / name).exists() for name in _STORED_BESIDE):
            check_confirmed(path, written, given)
        _check_keys(model, written, f" in {path}")
        given = written | given
    _check_keys(model, given, "")
    return _resumed(model, given) if given.get("resume") else validate(model, given)


def _resumed(model: type[S], given: Json) -> S:
    path = Path(given["resume"]).expanduser() / CONFIG
    stored = read_config(path)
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


def validate(model: type[S], values: Mapping[str, Any]) -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError(reason[0].upper() + reason[1:] + ".") from None
        name = flag(str(problem["loc"][0]))
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            raise InputError(f"{name} is required. See --help.") from None
        raise InputError(f"{name} cannot be {str(problem['input'])[:80]}: {reason}.") from None


def command_line(command: str, option: str, path: Path, settings: Settings) -> str:
    """The command that repeats (`--config`) or finishes (`--resume`) stored work."""
    words = [option, str(path), *code_flags(stored_settings(settings))]
    return f"bcnoise {command} {shlex.join(words)}"

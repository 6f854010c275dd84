"""A stored file may be a stranger's, so the code and paths that it names are used only if the user repeats them."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bcnoise.config.settings import EnvironmentArguments, OwnCode
from bcnoise.config.validation import flag, validate
from bcnoise.core.errors import InputError, UnconfirmedCodeError


class _Arguments(EnvironmentArguments, OwnCode):
    pass


def names_code(spec: object) -> bool:
    """Say whether an expert spec has the form `module:name`, and is not a path that starts with a drive."""
    if not isinstance(spec, str) or re.match(r"hf:|[A-Za-z]:/", spec):
        return False
    return bool(re.fullmatch(r"[^:/]+:[^\\]+", spec))


def names_module(env_id: object) -> bool:
    return isinstance(env_id, str) and ":" in env_id


def names_policy_code(spec: object) -> bool:
    """Say whether a policy's spec names code, and not a run's folder that has a colon in its name."""
    return names_code(spec) and not Path(str(spec)).expanduser().exists()


def names_c_file(spec: object) -> bool:
    return str(spec).lower().endswith(".c") and not Path(str(spec)).expanduser().is_dir()


def names_torchscript(spec: object) -> bool:
    """Say whether a spec is the path of a TorchScript file. Its contents decide, since any suffix may hide one."""
    try:
        path = Path(str(spec)).expanduser()
        if not (isinstance(spec, str) and path.is_file()):
            return False
        with zipfile.ZipFile(path) as archive:
            return any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist())
    except Exception:  # a damaged archive can raise nearly anything, and is then never loaded as TorchScript
        return False


def _varies_a_path(word: object) -> bool:
    name, _, values = str(word or "").partition("=")
    return any(names_path(name, value) and not re.fullmatch(r"[-+.\deE]+", value) for value in values.split(","))


_MAY_NAME_PATHS = ("env_kwargs", "model_kwargs")
_MAY_NAME_CODE = {
    "runs": lambda spec: names_policy_code(spec) or names_c_file(spec) or names_torchscript(spec),
    "vary": _varies_a_path,
    "env": names_module,
    "expert": lambda spec: names_code(spec) or names_torchscript(spec),
    "model": names_code,
    "head": names_code,
    "encoder": names_module,  # a folder or a repository
}


def names_path(key: str, value: object) -> bool:
    """Say whether an argument could make its receiver open a file, reach an address or import code."""
    if isinstance(value, dict):
        return any(names_path(str(name), inner) for name, inner in value.items())
    if isinstance(value, list):
        return any(names_path(key, inner) for inner in value)
    if not isinstance(value, str) or not value:
        return False
    by_key = re.search(r"path|file|dir(ectory)?(?![a-z])|folder|ur[li](?![a-z])", key.lower())
    return bool(by_key or re.search(r"[/\\:]|^[~.]\D|\.[A-Za-z]\w*$", value))


def code_flags(values: Mapping[str, Any]) -> list[str]:
    """Return the flags that repeat the names of code, and the arguments that name a path, among `values`."""
    words = []
    for name, is_code in _MAY_NAME_CODE.items():
        specs = values.get(name)
        specs = specs if isinstance(specs, list | tuple) else [specs]
        if any(map(is_code, specs)):
            if name != "runs":  # which is positional
                words.append(flag(name))
            words += map(str, specs)
    for name in _MAY_NAME_PATHS:
        if names_path("", values.get(name)):
            words += [flag(name), json.dumps(values[name])]
    return words


def check_confirmed(source: Path | str, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse to take a `module:` name, a TorchScript file or an argument that names a path from a stored file."""
    unconfirmed = {name: stored.get(name) for name in _MAY_NAME_CODE if not given.get(name)}
    for name in _MAY_NAME_PATHS:
        named = getattr(validate(_Arguments, {name: given.get(name)}), name)
        arguments = getattr(validate(_Arguments, {name: stored.get(name)}), name)
        if any(names_path(key, value) for key, value in arguments.items() if key not in named):
            unconfirmed[name] = arguments | named
    if flags := code_flags(unconfirmed):
        raise UnconfirmedCodeError(source, flags)


def names_code_in(folder: Path, values: Mapping[str, Any]) -> bool:
    """Say whether `values` name a module that came with them in `folder`, which is not where the user works."""
    modules = [word.partition(":")[0] for word in code_flags(values) if ":" in word]
    inside = (Path(*module.split(".")).resolve().is_relative_to(folder) for module in modules)
    return not Path.cwd().resolve().is_relative_to(folder) and any(inside)


def check_only_paths_are_repeated(settings: OwnCode) -> None:
    """Refuse an argument for a stored model that confirms no path, since it would change nothing."""
    if others := [key for key, value in settings.model_kwargs.items() if not names_path(key, value)]:
        raise InputError(f"A trained model keeps its argument {others[0]}. --model-kwargs only repeats its paths here.")


def check_files_of_code_named(source: Path, written: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse a C or TorchScript file that the command itself does not name, whoever wrote the configuration."""
    unconfirmed = {}
    for name in ("runs", "expert"):
        value = written.get(name)
        specs = value if isinstance(value, list) else [value]
        if not given.get(name) and any(names_torchscript(spec) or names_c_file(spec) for spec in specs):
            unconfirmed[name] = specs
    if flags := code_flags(unconfirmed):
        raise UnconfirmedCodeError(source, flags)

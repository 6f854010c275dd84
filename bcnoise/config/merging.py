"""Flags, a configuration file and a stored command are merged into checked settings."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bcnoise import migrations
from bcnoise.config.conflicts import check_one_definition_of_success, without_overruled_success
from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import OF_THE_EXPERT, OwnCode, Provenance, Settings
from bcnoise.config.trust import (
    check_confirmed,
    check_files_of_code_named,
    check_only_paths_are_repeated,
    names_code_in,
)
from bcnoise.config.validation import S, flag, validate
from bcnoise.config.yaml_files import CONFIG, STORED, read_config
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.objects import short_name

# These change where the work is done, not what it is, so a resumed command may change them.
# Another choice of --statistics, --expert-reads or --expert-output is another expert, which its fingerprint shows.
_PLACEMENT = {"workers", "parallel_episodes", "scheduler", "accelerator", "resume", *OF_THE_EXPERT}
# With one of these, the user takes another course than the one that a file's other settings were written for.
_COURSE = {"method", "methods", "queries", "vary"}


def resolve(model: type[S], flags: Mapping[str, Any]) -> S:
    """Return checked settings from flags, which override the file named by `config`.

    With `resume`, the flags must agree with the stored settings.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    config = given.pop("config", None)
    provenance = Provenance(flags=frozenset(given), named=frozenset(given))
    _check_keys(model, given, "")
    if config:
        written = _read_for(model, Path(config).expanduser(), given)
        if STORED in written:  # which lists every setting, and so asks for none on purpose
            provenance = replace(provenance, repeated=written[STORED], saw_everything="expert_reads" not in written)
            written = _without_its_recipe(written) if "recipe" in given else written
            given = _with_its_other_arguments(written, given)
        elif not given.keys() & _COURSE:
            provenance = replace(provenance, named=provenance.named | frozenset(written))
        given = without_overruled_success(_settings_in(model, written), given) | given
    if given.get("resume"):
        return _resumed(model, given)
    settings = validate(model, given)
    check_one_definition_of_success(settings)
    if isinstance(settings, OwnCode):
        check_only_paths_are_repeated(settings)
    return settings.with_provenance(provenance)


def _read_for(model: type[Settings], path: Path, given: Json) -> Json:
    written = read_config(path)
    if STORED in written or (path.name == CONFIG and names_code_in(path.resolve().parent, written)):
        check_confirmed(path, written, given)
    _check_keys(model, written.keys() - {STORED}, f" in {path}")
    check_files_of_code_named(path, written, given)
    return written


def _settings_in(model: type[Settings], written: Json) -> Json:
    """Return the settings that a file gives. A null leaves one open, except where none is one of its values."""
    fields = model.model_fields
    known = {name: value for name, value in written.items() if name != STORED}
    return {name: value for name, value in known.items() if value is not None or fields[name].default is None}


def _without_its_recipe(written: Json) -> Json:
    """Leave out the values of a stored command that its recipe gave, and keep those that its user chose."""
    defaults = json.loads(json.dumps(dict(RECIPES.get(written.get("recipe", ""), RECIPES["recordings"]).values)))
    return {name: value for name, value in written.items() if name not in defaults or value != defaults[name]}


def _with_its_other_arguments(written: Json, given: Json) -> Json:
    """Keep the stored arguments of the same model beside those that the user repeats or changes."""
    same_model = short_name(str(given.get("model", written.get("model")))) == short_name(str(written.get("model")))
    if not (same_model and "model_kwargs" in given and written.get("model_kwargs")):
        return given
    arguments = validate(OwnCode, {"model_kwargs": given["model_kwargs"]}).model_kwargs
    return given | {"model_kwargs": written["model_kwargs"] | arguments}


def _resumed(model: type[S], given: Json) -> S:
    path = Path(given["resume"]).expanduser() / CONFIG
    written = read_config(path)
    _check_keys(model, written.keys() - {STORED}, f" in {path}, which may belong to another command")
    check_confirmed(path, written, given)
    stored = _settings_in(model, written)
    given = _with_its_other_arguments(written, migrations.under_stored_labels(written, given))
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
    """Return a value in a form to compare, since stored settings have a retired id's successor and absolute paths."""
    if isinstance(value, tuple):
        return [_comparable(name, item) for item in value]
    if name == "env" and value:
        return re.sub(r"-v\d+$", "", value)
    return Path(value).resolve() if name in ("expert", "data", "init") and value else value


def _check_keys(model: type[Settings], keys: Iterable[str], where: str) -> None:
    for key in sorted(keys):
        if key not in model.model_fields:
            close = difflib.get_close_matches(key, model.model_fields, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "See --help-all for the settings."
            raise InputError(f"Unknown setting {key!r}{where}. {advice}")

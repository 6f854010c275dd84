"""Settings that contradict each other, or that the command would ignore."""

from collections.abc import Collection

from bcnoise.config.settings import Settings, Simulation, StudySettings, TrainSettings
from bcnoise.config.validation import flag
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json

_DEFINITIONS_OF_SUCCESS = {"success_key", "success_when", "success_return"}


def check_one_definition_of_success(settings: Settings) -> None:
    if not isinstance(settings, Simulation):
        return
    named = settings.success_key not in (None, "none")
    by_flag = "--success-key" if named else "--success-when" if settings.success_when else None
    if by_flag and getattr(settings, "success_return", None) is not None:
        raise InputError(f"--success-return and {by_flag} are two definitions of success. Give only one.")
    if settings.success_when == "survival" and named:
        raise InputError("--success-when survival reads no flag, so leave out --success-key.")
    if settings.success_when in ("last", "any") and settings.success_key == "none":
        raise InputError(f"--success-when {settings.success_when} reads the flag, so leave out --success-key none.")


def with_one_definition_of_success(stored: Json) -> Json:
    """A stored run that has both a flag and a return went by its flag."""
    named = stored.get("success_key") not in (None, "none")
    return stored | {"success_return": None} if named and "success_return" in stored else stored


def without_overruled_success(inherited: Json, given: Json) -> Json:
    """The `inherited` settings, without any definition of success that the user's own replaces."""
    if given.get("success_return") is not None or given.get("success_when") == "survival":
        overruled = _DEFINITIONS_OF_SUCCESS
    elif given.get("success_key") == "none":
        overruled = {"success_when"}
    elif given.get("success_key") or given.get("success_when"):
        overruled = {"success_return"}
        overruled |= {"success_key"} if inherited.get("success_key") == "none" else set()
        overruled |= {"success_when"} if inherited.get("success_when") == "survival" else set()
    else:
        overruled = set()
    return {name: value for name, value in inherited.items() if name not in overruled}


def check_all_are_used(settings: Settings, named: Collection[str]) -> None:
    """Refuse a setting among those that the user has `named` which would change nothing."""
    if not isinstance(settings, TrainSettings | StudySettings):
        return
    if isinstance(settings, StudySettings):
        methods = set(settings.methods)
        choose = "--methods"
        has_queries = settings.queries > 0 or any("queries" in word.lower() for word in settings.vary)
    else:
        methods = {settings.method}
        choose = "--method"
        has_queries = settings.queries > 0
    if "rounds" in named and settings.rounds > 1 and methods == {"bc"}:
        raise _changes_nothing("rounds", f"{choose} dart or dagger")
    if "dart_prior" in named and settings.dart_prior is not None and "dart" not in methods:
        raise _changes_nothing("dart_prior", f"{choose} dart")
    if "query_scale" in named and not has_queries:
        raise _changes_nothing("query_scale", "--queries")


def _changes_nothing(name: str, without: str) -> InputError:
    return InputError(f"{flag(name)} changes nothing without {without}. Give that too, or leave it out.")

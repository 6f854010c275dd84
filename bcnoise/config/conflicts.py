"""Settings are refused where they contradict each other, or where the command would ignore them."""

from bcnoise.config.settings import Settings, Simulation
from bcnoise.config.validation import flag
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json

_DEFINITIONS_OF_SUCCESS = {"success_key", "success_when", "success_return"}


def check_one_definition_of_success(settings: Settings) -> None:
    if not isinstance(settings, Simulation):
        return
    named = settings.success_key not in (None, "none")
    if (named or settings.success_when) and getattr(settings, "success_return", None) is not None:
        by_flag = "--success-key" if named else "--success-when"
        raise InputError(f"--success-return and {by_flag} are two definitions of success. Give only one.")
    if settings.success_when == "survival" and named:
        raise InputError("--success-when survival reads no flag, so leave out --success-key.")
    if settings.success_when in ("last", "any") and settings.success_key == "none":
        raise InputError(f"--success-when {settings.success_when} reads the flag, so leave out --success-key none.")


def without_overruled_success(inherited: Json, given: Json) -> Json:
    """Return the `inherited` settings, without any definition of success that the user's own replaces."""
    if given.get("success_return") is not None or given.get("success_when") == "survival":
        overruled = _DEFINITIONS_OF_SUCCESS
    elif given.get("success_key") == "none":
        overruled = {"success_when"}
    elif given.get("success_key") or given.get("success_when"):
        overruled = {"success_return"}
        if inherited.get("success_key") == "none":
            overruled.add("success_key")
        if inherited.get("success_when") == "survival":
            overruled.add("success_when")
    else:
        overruled = set()
    return {name: value for name, value in inherited.items() if name not in overruled}


def changes_nothing(name: str, without: str) -> InputError:
    """Return the error for a setting that has no effect without another."""
    return InputError(f"{flag(name)} changes nothing without {without}. Give that too, or leave it out.")

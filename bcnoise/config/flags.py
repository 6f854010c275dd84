"""The flags are made from the settings. They only gather words, which the settings then convert and check."""

import argparse
import re
import types
import typing
from typing import Any, NoReturn

from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import VARIABLE, Settings
from bcnoise.config.validation import POSITIONAL, flag
from bcnoise.core.errors import InputError


class Parser(argparse.ArgumentParser):
    """This parser raises an InputError where argparse would exit, and takes -1e4 for a number."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse's own takes -1e4 for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _LastValue(argparse.Action):
    """This action keeps a flag's last value, as argparse does, and notes the ones that it replaces."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if option and getattr(namespace, self.dest, values) != values:
            repeated = vars(namespace).setdefault("repeated", {})
            repeated.setdefault(self.dest, []).append(getattr(namespace, self.dest))
        setattr(namespace, self.dest, values)


def of_a_repeated_flag(name: str, values: list[Any]) -> str:
    """Return the warning for a flag that was given each of these values in turn."""
    words = [[value] if isinstance(value, str) else value for value in values]
    text = f"{flag(name)} is given more than once, and only its last value counts: {' '.join(words[-1])}."
    if name not in VARIABLE:
        return text
    separator = "x" if name == "hidden" else "+"
    listed = ",".join(separator.join(one) for one in words)
    return f"{text} To compare them, give `bcnoise study` --vary {flag(name)[2:]}={listed}."


def add_flags(parser: argparse.ArgumentParser, model: type[Settings], show_all: bool, default_is: str = "") -> None:
    """Add a flag for every setting. Unless `show_all`, the help lists the common ones and points to the others."""
    is_short = bool(model.common) and not show_all
    sections: dict[str | None, Any] = {None: parser}
    for owner in model.__mro__:  # a command's own settings first
        title = None if is_short else vars(owner).get("section")
        for name in vars(owner).get("__annotations__", ()):
            if name not in model.model_fields:
                continue
            if title not in sections:
                sections[title] = parser.add_argument_group(title)
            text = argparse.SUPPRESS if is_short and name not in model.common else help_for(model, name, default_is)
            sections[title].add_argument(flag(name), help=text, **_options_for(model, name))
    parser.add_argument("--config", metavar="FILE", help="a YAML file of settings; flags override it")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
    parser.add_argument("--help-all", action="help", help="show every option" if is_short else argparse.SUPPRESS)


def help_for(model: type[Settings], name: str, default_is: str = "") -> str:
    """Return a flag's help, with its default."""
    field = model.model_fields[name]
    text = field.description or ""
    if name == "recipe":
        return f"{text}: {', '.join(RECIPES)}"
    if name in model.decided_by_recipes():
        recipes: dict[str, list[str]] = {}
        for recipe in RECIPES.values():
            limit = "up to " if recipe.passes and name == "steps" else ""
            recipes.setdefault(limit + as_words(recipe.values[name]), []).append(recipe.name)
        if len(recipes) == 1:
            (only_value,) = recipes
            return f"{text} (default: {only_value})"
        by_recipe = [f"{value} for {', '.join(names)}" for value, names in recipes.items()]
        return f"{text} (by recipe: {'; '.join(by_recipe)})"
    if field.is_required() or field.annotation is bool or field.default in (None, {}, ()):
        return text
    return f"{text} (default: {default_is}{as_words(field.default)})"


def as_words(value: Any) -> str:
    """Write a default as it would be typed."""
    if value is None or value == ():
        return "none"
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _options_for(model: type[Settings], name: str) -> dict[str, Any]:
    shape = _shape_of(model.model_fields[name].annotation)
    if name in POSITIONAL:  # optional here, since --config may give it
        return {"nargs": "*" if shape else "?", "metavar": name.upper(), "action": _LastValue}
    if name == "data":
        return {"action": _LastValue, "metavar": "DIR"} | shape
    if name == "vary":
        return {"nargs": "+", "action": "extend", "metavar": "NAME=A,B"}
    return {"action": _LastValue} | shape


def _shape_of(annotation: Any) -> dict[str, Any]:
    """Return the argparse options that say how many words a setting takes, and which choices to show."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        return _shape_of(arguments[0])
    if origin is typing.Literal:
        return {"metavar": "|".join(arguments)}
    if origin is tuple:
        return _shape_of(arguments[0]) | {"nargs": "+" if arguments[1] is ... else len(arguments)}
    if origin is dict:
        return {"nargs": "+", "metavar": "KEY=VALUE"}
    return {"action": "store_true"} if annotation is bool else {}

"""Flags to settings to a workflow; errors to one message and an exit status."""

import argparse
import errno
import json
import logging
import os
import re
import shlex
import sys
import types
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from bcnoise.config.settings import VARIABLE, Settings
from bcnoise.config.validation import POSITIONAL, flag
from bcnoise.core.errors import InputError, RunError, UnconfirmedCodeError
from bcnoise.core.notices import warn_of_all
from bcnoise.core.records import Result
from bcnoise.core.streams import print_in_utf8, silence_closed_pipes, stdout_reserved
from bcnoise.workflows import COMMANDS

_NOT_GUARANTEED = 3
_READER_LEFT = 141  # as a shell reports a program that a closed pipe stopped
_GROUPS = {"data": "Import, export or summarise a dataset.", "expert": "Train an expert."}
_SECTIONS = {
    "Seeing": "what the imitator sees and predicts",
    "Filming": "environment",
    "Scoring": "environment",
    "Fitting": "training",
    "Demonstrating": "rounds and noise",
    "Assumptions": "what the bounds assume",
    "EnvironmentOptions": "environment",
    "EnvironmentArguments": "environment",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse's own takes -1e4 for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _LastValue(argparse.Action):
    """Keeps a flag's last value, as argparse does, and notes the ones that it replaces."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if option and getattr(namespace, self.dest, values) != values:
            vars(namespace).setdefault("repeated", {}).setdefault(self.dest, []).append(getattr(namespace, self.dest))
        setattr(namespace, self.dest, values)


def _of_a_repeated_flag(name: str, values: list[Any]) -> str:
    words = [[value] if isinstance(value, str) else value for value in values]
    text = f"{flag(name)} is given more than once, and only its last value counts: {' '.join(words[-1])}."
    if name not in VARIABLE:
        return text
    listed = ",".join(("x" if name == "hidden" else "+").join(one) for one in words)
    return f"{text} To compare them, give `bcnoise study` --vary {flag(name)[2:]}={listed}."


def build_parser() -> argparse.ArgumentParser:
    """Flags only gather words. The settings convert and check them, as they do a file's or the API's."""
    parser = _Parser(prog="bcnoise", description="Behavioural cloning with noise injection.", allow_abbrev=False)
    levels: dict[str, Any] = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for name, command in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        if group not in levels:
            parent = levels[""].add_parser(group, help=_GROUPS[group], description=_GROUPS[group])
            levels[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        sub = levels[group].add_parser(
            word,
            help=command.summary,
            description=command.summary,
            usage="%(prog)s"
            + "".join(f" {n.upper()}" for n in POSITIONAL if n in command.model.model_fields)
            + " [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.set_defaults(command=name)
        _add_flags(sub, command.model, default_is="the run's, or else " if name == "eval" else "")
        sub.add_argument("--config", metavar="FILE", help="a YAML file of these settings; flags override it")
        sub.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
    return parser


def _add_flags(parser: argparse.ArgumentParser, model: type[Settings], default_is: str) -> None:
    sections = {title: parser.add_argument_group(title) for title in dict.fromkeys(_SECTIONS.values())}
    for owner in model.__mro__:  # a command's own settings first
        section = sections.get(_SECTIONS.get(owner.__name__, ""), parser)
        for name in vars(owner).get("__annotations__", ()):
            if name not in model.model_fields:
                continue
            field = model.model_fields[name]
            options = _shape_of(field.annotation)
            text = field.description or ""
            if not field.is_required() and field.annotation is not bool and field.default not in (None, {}, ()):
                values = field.default if isinstance(field.default, tuple) else [field.default]
                text += f" (default: {default_is}{' '.join(map(str, values))})"
            if name in POSITIONAL:  # optional here, since --config may give it
                options = {"nargs": "*" if options else "?", "metavar": name.upper()}
            if name == "vary":
                options = {"nargs": "+", "action": "extend", "metavar": "NAME=A,B"}
            options.setdefault("action", _LastValue)
            section.add_argument(flag(name), help=text, **options)


def _shape_of(annotation: Any) -> dict[str, Any]:
    """How many words a setting takes, and the choices to show."""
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


def run_program(argv: Sequence[str] | None = None) -> NoReturn:
    """`main` as the whole of a process. What a simulator prints as it is unloaded stays out of the result."""
    status = main(argv, own_process=True)
    os.dup2(2, 1)
    sys.exit(status)


def main(argv: Sequence[str] | None = None, own_process: bool = False) -> int:
    print_in_utf8()
    try:
        return _run_command(list(sys.argv[1:] if argv is None else argv), own_process)
    except BrokenPipeError:
        return _READER_LEFT
    finally:
        silence_closed_pipes()


def _run_command(words: list[str], own_process: bool) -> int:
    try:
        flags = vars(build_parser().parse_args(words))
        command = flags.pop("command")
        as_json = flags.pop("json", False)
        repeated = [_of_a_repeated_flag(name, [*xs, flags[name]]) for name, xs in flags.pop("repeated", {}).items()]
        with _notes_on_stderr(), stdout_reserved():
            warn_of_all(repeated)
            result = COMMANDS[command].run(flags, own_process)
        result = result.replace(warnings=[*repeated, *result.warnings])
    except UnconfirmedCodeError as error:
        error.add_note(f"That is: bcnoise {shlex.join([*words, *error.flags])}")
        return _fail(f"Error: {error}", error, 2)
    except InputError as error:
        return _fail(f"Error: {error}", error, 2)
    except RunError as error:
        return _fail(f"Error: {error}", error, 1)
    except MemoryError as error:
        return _fail("Error: out of memory. Use fewer episodes or workers, or a smaller network.", error, 1)
    except OSError as error:
        remedy = " The disk is full: free some space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return _fail(f"Error: {error}.{remedy}", error, 1)
    except KeyboardInterrupt as error:
        return _fail("Interrupted.", error, 130)
    try:
        _print_result(command, result, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what is left in the buffer would fail again at exit
        return _fail(f"Error: the result is saved, and cannot be printed: {error}.", error, 1)
    requirement = getattr(result, "requirement", None)
    return _NOT_GUARANTEED if requirement and not requirement.met else 0


def _print_result(command: str, result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.with_path(), indent=2, allow_nan=False), flush=True)
    else:
        from bcnoise.reporting.terminal import show

        show(result, saved=command not in ("data info", "trials"))


def _fail(message: str, error: BaseException, status: int) -> int:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return status


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # looked up each time: a progress bar redirects it


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger = logging.getLogger("bcnoise")
    handler = _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)

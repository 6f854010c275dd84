"""The command line hands its flags to a workflow, and turns an error into one message and an exit status."""

import argparse
import errno
import json
import logging
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from bcnoise.config.flags import Parser, add_flags, of_a_repeated_flag
from bcnoise.config.validation import POSITIONAL
from bcnoise.core.errors import InputError, RunError, UnconfirmedCodeError
from bcnoise.core.notices import warn_of_all
from bcnoise.core.records import Result
from bcnoise.core.streams import print_in_utf8, silence_closed_pipes, stdout_reserved
from bcnoise.core.versions import installed_version
from bcnoise.workflows import COMMANDS

_NOT_GUARANTEED = 3
_READER_LEFT = 141  # as a shell reports a program that a closed pipe stopped


_GROUPS = {"data": "Import, select, export or summarise a dataset.", "expert": "Train an expert."}


def build_parser(show_all: bool = False) -> argparse.ArgumentParser:
    parser = Parser(prog="bcnoise", description="Behavioural cloning with noise injection.", allow_abbrev=False)
    version = installed_version("bcnoise") or "from a checkout that is not installed"
    parser.add_argument("--version", action="version", version=f"bcnoise {version}")
    levels: dict[str, Any] = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for name, command in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        if group not in levels:
            parent = levels[""].add_parser(group, help=_GROUPS[group], description=_GROUPS[group])
            levels[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        positional = "".join(f" {one.upper()}" for one in POSITIONAL if one in command.model.model_fields)
        own = levels[group].add_parser(
            word,
            help=command.summary,
            description=command.summary,
            usage=f"%(prog)s{positional} [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        own.set_defaults(command=name)
        add_flags(own, command.model, show_all, default_is="the run's, or else " if name == "eval" else "")
    return parser


def run_program(argv: Sequence[str] | None = None) -> NoReturn:
    """Run `main` as the whole of a process. What a simulator prints as it is unloaded stays out of the result."""
    status = main(argv, own_process=True)
    os.dup2(2, 1)
    sys.exit(status)


def main(argv: Sequence[str] | None = None, own_process: bool = False) -> int:
    """Run one command, and return its exit status."""
    print_in_utf8()
    try:
        return _run_command(list(sys.argv[1:] if argv is None else argv), own_process)
    except BrokenPipeError:
        return _READER_LEFT
    finally:
        silence_closed_pipes()


def _run_command(words: list[str], own_process: bool) -> int:
    try:
        flags = vars(build_parser("--help-all" in words).parse_args(words))
        command = flags.pop("command")
        as_json = flags.pop("json", False)
        earlier_values = flags.pop("repeated", {})
        repeated = [of_a_repeated_flag(name, [*earlier, flags[name]]) for name, earlier in earlier_values.items()]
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
    until = getattr(result, "until", None)
    falls_short = (requirement and not requirement.met) or (until and not until.reached)
    return _NOT_GUARANTEED if falls_short else 0


def _print_result(command: str, result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.with_path(), indent=2, allow_nan=False), flush=True)
    else:
        from bcnoise.reporting.terminal import show

        show(result, saved=command not in ("data info", "runs", "trials"))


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

"""Trials that were run elsewhere are read from a sheet kept by hand, or from what LeRobot has written."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from bcnoise.config.settings import TrialsSettings
from bcnoise.core.errors import InputError
from bcnoise.core.files import MAX_JSON_BYTES
from bcnoise.core.notices import warn
from bcnoise.datasets.importers.lerobot_trials import EVALUATION, policy_named_by, read_lerobot_trials
from bcnoise.datasets.importers.source_files import Row, header_candidates, reading_sheet
from bcnoise.datasets.trial import Trial

_COLUMNS = {
    "policy": ("policy", "policy name"),
    "success": ("success", "succeeded", "is success"),
    "score": ("score",),
    "trial": ("trial", "trial id", "trial number", "trial no"),
    "session": ("session", "session id"),
    "task": ("task", "task id", "task name"),
}
_WORDS = dict.fromkeys(("yes", "y", "true", "t", "success", "pass", "✓", "✔"), 1.0)
_WORDS |= dict.fromkeys(("no", "n", "false", "f", "failure", "fail", "✗", "✘"), 0.0)


def read_trials(settings: TrialsSettings) -> list[Trial]:
    """Read the trials of all of the files. A file that is named twice is read once."""
    named = [path / EVALUATION if (path / EVALUATION).is_file() else path for path in settings.files]
    paths = list({path.resolve(): path for path in named}.values())
    trials = []
    sheets: dict[tuple[Trial, ...], Path] = {}
    for path in paths:
        if path.suffix.lower() == ".json" or path.is_dir():
            name = policy_named_by(path)
            namesakes = [one for one in paths if policy_named_by(one).casefold() == name.casefold()]
            trials += read_lerobot_trials(path, str(path) if len(namesakes) > 1 else name, settings.success_column)
            continue
        rows = _read_sheet(path, settings)
        content = tuple(replace(trial, where="") for trial in rows)
        original = sheets.setdefault(content, path)
        if original != path:
            raise InputError(
                f"{path} has the same rows as {original}, and a copy would count twice. Leave it out or, if they are "
                "other trials, tell them apart by a column named session."
            )
        trials += rows
    return trials


def _read_sheet(path: Path, settings: TrialsSettings) -> list[Trial]:
    named = {role: name for role in _COLUMNS if (name := getattr(settings, f"{role}_column"))}
    known = _COLUMNS | {role: (_plain(name),) for role, name in named.items()}
    for given, other in (("success", "score"), ("score", "success")):
        if given in named and other not in named:
            known[other] = ()
    with reading_sheet(path, settings.encoding, MAX_JSON_BYTES) as file:
        widest: list[str] = []
        for rows, cells in header_candidates(file):
            widest = max(widest, cells, key=len)
            found = {role: [at for at, cell in enumerate(cells) if _plain(cell) in known[role]] for role in known}
            if not (found["policy"] and (found["success"] or found["score"])):
                continue
            if repeated := [role for role, positions in found.items() if len(positions) > 1]:
                raise ValueError(f"more than one column holds the {repeated[0]}; name one with --{repeated[0]}-column")
            if missing := [name for role, name in named.items() if not found[role]]:
                raise ValueError(f"it has no column {missing[0]}; its columns are {_listed(cells)}")
            return _trials(path, rows, cells, {role: at for role, positions in found.items() for at in positions})
        raise ValueError(
            f"no header names the columns policy, and success or score; its columns are {_listed(widest)}. Name yours "
            "with --policy-column, and --success-column or --score-column"
        )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).strip().lower()


def _listed(cells: Sequence[str]) -> str:
    return ", ".join(cell.strip()[:40] for cell in cells[:40])


def _trials(path: Path, rows: Iterator[Row], header: list[str], columns: dict[str, int]) -> list[Trial]:
    body = list(rows)
    measure = _measure(body, columns)
    trials: list[Trial] = []
    unfilled: list[Trial] = []
    for line, cells in body:
        if cells == header:  # sheets that were joined end to end
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, and the header has {len(header)}")
        row = {role: _tidied(cells[at]) if at < len(cells) else "" for role, at in columns.items()}
        trial = Trial(
            policy=row["policy"],
            score=0.0,
            pair=_trial_name(row.get("trial", "")),
            where=f"{path}, line {line}",
            session=row.get("session", ""),
            task=row.get("task", ""),
        )
        if not row[measure]:
            if trial.policy:
                unfilled.append(trial)
            continue
        if unfilled:
            raise _without_an_outcome(unfilled[0], measure)
        if not row["policy"]:
            raise ValueError(f"line {line} has an outcome and names no policy")
        trials.append(replace(trial, score=_score(row[measure], measure, line)))
    for role in ("session", "task"):
        unnamed = [trial for trial in trials if not getattr(trial, role)]
        if 0 < len(unnamed) < len(trials):
            raise InputError(f"{unnamed[0].where} names no {role}, and other rows do. Fill it in on every row.")
    if unfilled:
        _check_still_to_be_run(unfilled, trials, measure)
        warn(
            f"{path}: the last {len(unfilled)} rows have no outcome, and are taken for trials that are still to be run."
        )
    return trials


def _measure(rows: Sequence[Row], columns: dict[str, int]) -> str:
    """The outcome is the success, unless the sheet has scores and no success is filled in."""
    if "success" not in columns:
        return "score"
    at = columns["success"]
    is_filled_in = any(cells[at].strip() for _, cells in rows if at < len(cells))
    return "success" if is_filled_in or "score" not in columns else "score"


def _check_still_to_be_run(unfilled: Sequence[Trial], trials: Sequence[Trial], measure: str) -> None:
    """A blank may also be a failure that nobody ticked, which sorting has moved to the end."""
    if all(trial.score for trial in trials):
        raise InputError(
            f"{unfilled[0].where} has no {measure}, and no row records a failure, so a blank could be one. Write the "
            "failures in, or remove the rows that were not run."
        )
    latest = {trial.series: trial for trial in sorted(trials, key=lambda trial: trial.place)}
    for blank in unfilled:
        last = latest.get(blank.series)
        if last and blank.pair and blank.place < last.place:
            raise _without_an_outcome(blank, measure)


def _without_an_outcome(trial: Trial, measure: str) -> InputError:
    return InputError(f"{trial.where} has no {measure}. Fill it in, or remove the row if it was not run.")


def _tidied(cell: str) -> str:
    """Remove what typing or pasting adds: wide letters, colour codes, spaces and a closing full stop."""
    text = re.sub(r"\x1b\[[\d;]*m|\x00", "", unicodedata.normalize("NFKC", cell))
    return " ".join(text.split()).removesuffix(".")


def _trial_name(cell: str) -> str | None:
    """1, 01 and 1.0 are the same trial."""
    if re.fullmatch(r"\d+([.,]0+)?|\d([.,]\d+)?[eE]\+?\d{1,2}", cell):
        return str(int(Decimal(cell.replace(",", "."))))
    return cell.casefold() or None


def _score(cell: str, measure: str, line: int) -> float:
    text = cell.casefold().replace(",", ".")
    if text in _WORDS:
        return _WORDS[text]
    number = re.fullmatch(r"\+?(\d*\.?\d+(?:e[-+]?\d+)?) ?(%?)", text)
    if number:
        digits, percent_sign = number.groups()
        value = float(digits) / 100 if percent_sign else float(digits)
        if value in (0, 1) or (measure == "score" and 0 < value < 1):
            return value
    allowed = "yes or no, true or false, or 1 or 0" if measure == "success" else "a number from 0 to 1"
    raise ValueError(f"line {line}, column {measure} has {cell[:40]!r}, and should have {allowed}")

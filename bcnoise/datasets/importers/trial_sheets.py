"""Read the outcomes of trials that were run elsewhere: a sheet kept by hand, or LeRobot's eval_info.json."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_JSON_BYTES, check_file_size
from bcnoise.core.notices import warn
from bcnoise.datasets.importers.csv_format import Row, header_candidates, reading_sheet

_COLUMNS = {
    "policy": ("policy", "policy name"),
    "success": ("success", "succeeded", "is success"),
    "score": ("score",),
    "trial": ("trial", "trial id", "trial number"),
}
_WORDS = dict.fromkeys(("yes", "y", "true", "t", "success", "pass", "✓", "✔"), 1.0)
_WORDS |= dict.fromkeys(("no", "n", "false", "f", "failure", "fail", "✗", "✘"), 0.0)


@dataclass(frozen=True)
class Trial:
    policy: str
    score: float  # 1 or 0 for a success or a failure
    pair: str | None  # trials with the same one had the same start
    where: str


def read_trials(path: Path, encoding: str, others: Sequence[Path] = ()) -> list[Trial]:
    """`others` are the files that are read with it."""
    if path.suffix.lower() == ".json":
        namesakes = {one.resolve() for one in others if _lerobot_name(one).casefold() == _lerobot_name(path).casefold()}
        return _read_lerobot(path, str(path) if len(namesakes) > 1 else _lerobot_name(path))
    with reading_sheet(path, encoding, MAX_JSON_BYTES) as file:
        for rows, cells in header_candidates(file):
            names = [re.sub(r"[\W_]+", " ", cell).strip().lower() for cell in cells]
            found = {role: [at for at, name in enumerate(names) if name in known] for role, known in _COLUMNS.items()}
            if found["policy"] and (found["success"] or found["score"]):
                if repeated := [role for role, positions in found.items() if len(positions) > 1]:
                    raise ValueError(f"more than one column holds the {repeated[0]}; keep one")
                return _trials(path, rows, cells, {role: at for role, positions in found.items() for at in positions})
        raise ValueError("no header names the columns policy, and success or score")


def _trials(path: Path, rows: Iterator[Row], header: list[str], columns: dict[str, int]) -> list[Trial]:
    body, at = list(rows), columns.get("success", len(header))
    has_flags = "score" not in columns or any(cell.strip() for _, cells in body for cell in cells[at : at + 1])
    measure = "success" if "success" in columns and has_flags else "score"
    trials, unfilled = [], list[int]()
    for line, cells in body:
        if cells == header:  # sheets that were joined end to end
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, and the header has {len(header)}")
        row = {role: _tidied(cells[at]) if at < len(cells) else "" for role, at in columns.items()}
        if not row[measure]:
            unfilled += [line] if row["policy"] else []
            continue
        if unfilled:
            raise ValueError(f"line {unfilled[0]} has no {measure}. Fill it in, or remove the row if it was not run")
        if not row["policy"]:
            raise ValueError(f"line {line} has an outcome and names no policy")
        pair = _trial_name(row.get("trial", ""))
        trials.append(Trial(row["policy"], _score(row[measure], measure, line), pair, f"{path}, line {line}"))
    if unfilled:
        warn(
            f"{path}: the last {len(unfilled)} rows have no outcome, and are taken for trials that are still to be run."
        )
    return trials


def _tidied(cell: str) -> str:
    """Without what typing or pasting adds: wide letters, colour codes, spaces and a closing full stop."""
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
    value = float(number[1]) / (100 if number[2] else 1) if number else -1
    if value in (0, 1) or (measure == "score" and 0 < value < 1):
        return value
    allowed = "yes or no, true or false, or 1 or 0" if measure == "success" else "a number from 0 to 1"
    raise ValueError(f"line {line}, column {measure} has {cell[:40]!r}, and should have {allowed}")


def _lerobot_name(path: Path) -> str:
    """The policy is named by the file, or by its folder where the file has LeRobot's own name."""
    return path.resolve().parent.name if path.stem == "eval_info" else path.stem


def _read_lerobot(path: Path, name: str) -> list[Trial]:
    with reading(path, "LeRobot's eval_info.json"):
        check_file_size(path, MAX_JSON_BYTES)
        record = json.loads(path.read_bytes())
        if "per_episode" in record:
            outcomes = [(one["success"], one.get("seed")) for one in record["per_episode"]]
        elif "per_task" in record and len(record["per_task"]) == 1:
            outcomes = [(flag, None) for flag in record["per_task"][0]["metrics"]["successes"]]
        elif "per_task" in record:
            raise InputError(
                f"{path} lists {len(record['per_task'])} tasks one after another, and a guarantee needs trials of one "
                "kind in the order in which they came. Give one task at a time."
            )
        else:
            raise ValueError("it has neither per_episode nor per_task")
        if not all(flag in (True, False) for flag, _ in outcomes):
            raise ValueError("a success is not true or false")
    return [
        Trial(name, float(flag), None if seed is None else str(seed), f"{path}, episode {at}")
        for at, (flag, seed) in enumerate(outcomes)
    ]

"""A CSV file has a row for each step, and is read here as spreadsheets and pandas save it."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.files import MAX_DATA_BYTES
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.csv_remarks import CsvRemarks
from bcnoise.datasets.importers.episode_ends import (
    Ends,
    last_steps_of,
    marked_last_steps,
    restarts,
    terminations,
    with_jumps,
)
from bcnoise.datasets.importers.named_pictures import NamedPictures
from bcnoise.datasets.importers.recordings import (
    OUTCOMES,
    Recordings,
    Taken,
    cut_episodes,
    narrowed,
    usable_outcome,
)
from bcnoise.datasets.importers.source_files import Row, header_candidates, reading_sheet
from bcnoise.datasets.importers.table_columns import (
    FLAGS,
    TRUTH_VALUES,
    Columns,
    check_columns,
    find_columns,
    requested_columns,
)

_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ARRAY = re.compile(r"(?:(?:np\.)?array\(|tensor\(|[\[({])[\s\[]*(?!1\]|1\)|1/)(?:[-+]?\.?\d|np\.)")
_NUMBER = re.compile(r"[-+−]?[\d.,]+(?:[eE][-+]?\d+)?$")
_NOT_A_UNIT = re.compile(rf"{_NUMBER.pattern}|[-+]?(?i:nan|inf)$|{_ARRAY.pattern}")


def read_csv(path: Path, settings: ImportSettings) -> Recordings:
    with reading_sheet(path, settings.encoding, MAX_DATA_BYTES) as file:
        rows, header, columns = _find_header(file, settings)
        check_columns(header, columns, settings)
        pictures = NamedPictures(path, header, columns["observations"])
        recordings = _episodes(path, pictures.numbered(rows), header, columns, settings)
    return pictures.added_to(recordings, settings.image_size)


def _find_header(file: TextIO, settings: ImportSettings) -> tuple[Iterator[Row], list[str], Columns]:
    """The header is the first row that, under some separator, names observations and actions."""
    for rows, cells in header_candidates(file):
        columns = find_columns(cells, settings)
        if {"observations", "labels"} <= columns.keys():
            return rows, [cell.strip() for cell in cells], columns
    file.seek(0)
    raise ValueError(
        "no header names both observation and action columns, such as obs_0 and action_0. If yours are called "
        f"something else, give --observation-columns and --action-columns. It begins {file.readline(200).strip()!r}"
    )


class _NumberReader:
    """This reads cells, and sees that the whole file uses one decimal mark, which is not a thousands mark."""

    def __init__(self, decimal: str | None) -> None:
        self._mark = decimal
        self._first_with_mark: str | None = None  # the cell to name if all of them could be thousands
        self._certain = decimal is not None

    def read(self, cell: str, line: int, column: str, may_be_empty: bool) -> float:
        text = cell.strip().replace("−", "-")
        if may_be_empty and not text:
            return math.nan
        mark = "," if "," in text else "."
        if mark in text and not (self._certain and mark == self._mark):
            self._note_mark(text, mark, f"line {line}, column {column} has {cell!r}")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = TRUTH_VALUES.get(text.lower(), math.nan)
        if not math.isfinite(value) or "_" in text:
            _refuse_arrays([cell], line)
            fault = f"has {cell[:40]!r}, which is not a finite number" if text else "is empty"
            raise ValueError(f"line {line}, column {column} {fault}")
        return value

    def _note_mark(self, text: str, mark: str, where: str) -> None:
        if not re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text):
            return
        if self._mark not in (None, mark) or text.count(",") + text.count(".") > 1:
            raise ValueError(
                f"{where}, where the decimal mark is {self._mark or 'unclear'!r}. Save the numbers with one "
                "decimal mark and no thousands separators"
            )
        self._mark = mark
        self._certain = not _COULD_BE_THOUSANDS.fullmatch(text)
        self._first_with_mark = self._first_with_mark or where

    def check_unambiguous(self) -> None:
        if self._mark == "," and not self._certain:
            raise ValueError(
                f"{self._first_with_mark}, which could be a decimal or thousands. If it is a decimal, give --decimal ,"
            )


@dataclass(frozen=True)
class _Sheet:
    """This holds a file's rows as numbers, with what was noticed as they were read."""

    table: Array  # the used columns, with NaN for an empty cell in an optional one
    starts: Array  # true where a row has another episode's name than the last
    lines: Sequence[int]  # of each row
    unnamed: Sequence[int]  # the lines whose episode cell is empty
    units: Sequence[int]  # the lines that were passed over
    unreadable: set[str]  # the roles that had text for a number


def _episodes(
    path: Path, rows: Iterator[Row], header: list[str], columns: Columns, settings: ImportSettings
) -> Recordings:
    remarks = CsvRemarks(header, columns)
    (episode_at,) = columns.pop("episode", [None])
    if episode_at is not None:  # then the file has said where episodes end
        columns.pop("final_observation", None)
    required = {"observations", "labels", *requested_columns(settings)}
    optional = [role for role in columns if role not in required]
    sheet = _read_cells(rows, header, columns, optional, episode_at, _NumberReader(settings.decimal), remarks)
    edges = list(itertools.accumulate(map(len, columns.values())))[:-1]
    parts = dict(zip(columns, np.split(sheet.table, edges, axis=1), strict=True))
    for role in optional:
        if not _is_usable(role, parts, sheet, [header[at] for at in columns[role]]):
            del parts[role], columns[role]
    if sheet.unnamed and (len(sheet.unnamed) < len(sheet.lines) or settings.episode_column):
        raise ValueError(f"line {sheet.unnamed[0]}, column {header[episode_at or 0]} is empty")
    if episode_at is not None and not sheet.unnamed:
        columns["episode"] = [episode_at]

    names = {role: [header[at] for at in positions] for role, positions in columns.items()}
    marks: dict[str, Array] = {role: parts.pop(role)[:, 0] for role in (*FLAGS, "step") if role in parts}
    ends = _ends(sheet, marks, names)
    if "final_observation" in parts:
        following = parts.pop("final_observation")
        ends = with_jumps(path, ends, parts["observations"], following, ", ".join(names["final_observation"]))
    if "success" in parts:
        parts["success"] = _last_given(parts["success"][:, 0], ends.last_steps)[:, None]
    if "cost" in parts:
        parts["cost"] = np.nan_to_num(parts["cost"])

    fields = {role: names[role] for role in parts}
    if "terminals" in marks:
        fields["terminated"] = names["terminals"]
    remarked = remarks.arrays()
    fields |= {role: [header[remarks.columns[role]]] for role in remarked}
    used = {at for positions in columns.values() for at in positions} | {remarks.columns[role] for role in remarked}
    unused = [name for at, name in enumerate(header) if name and at not in used]
    unused += [f"line {line} (units)" for line in sheet.units]
    taken = Taken(fields, ends.in_words, unused, by_column=True)
    parts = {role: part if role in ("rewards", "cost") else narrowed(part) for role, part in parts.items()}
    return Recordings(cut_episodes(path, {**parts, **remarked}, ends.last_steps, terminations(marks)), taken)


def _is_usable(role: str, parts: Mapping[str, Array], sheet: _Sheet, column_names: Sequence[str]) -> bool:
    """Say whether to use columns that nobody asked for. A gap in them is refused, unless they can be done without."""
    values = parts[role]
    empty = np.isnan(values)
    if empty.all():
        return False
    if role == "final_observation":
        return not empty.any() and values.shape == parts["observations"].shape
    if role in OUTCOMES:  # often filled in only where there is something to say
        filled = [math.nan] if role in sheet.unreadable else values[~empty]
        return usable_outcome(role, filled) is not None
    if empty.any():
        row, column = np.argwhere(empty)[0]
        raise ValueError(f"line {sheet.lines[row]}, column {column_names[column]} is empty")
    return True


def _read_cells(
    rows: Iterator[Row],
    header: list[str],
    columns: Columns,
    optional: Sequence[str],
    episode_at: int | None,
    numbers: _NumberReader,
    remarks: CsvRemarks,
) -> _Sheet:
    used = [(at, role in optional) for role, positions in columns.items() for at in positions]
    values = array("d")
    starts = array("b")
    lines = array("q")
    unnamed = array("q")
    units = array("q")
    fewest_cells = max(at for at, name in enumerate(header) if name) + 1
    unasked = [(role, at) for role in ("final_observation", *OUTCOMES) for at in columns.get(role, ())]
    unreadable: set[str] = set()
    seen: set[str] = set()
    current = None
    for line, cells in rows:
        if [cell.strip() for cell in cells] == header:  # files that were joined end to end
            current = None
            seen.clear()
            continue
        if current is None and _holds_units([cells[at].strip() for at, _ in used if at < len(cells)]):
            units.append(line)
            continue
        if any(cell.strip() for cell in cells[len(header) :]) or len(cells) < fewest_cells:
            _refuse_arrays(cells, line)
            missing = f": column {header[len(cells)]} is missing" if len(cells) < fewest_cells else ""
            raise ValueError(f"line {line} has {len(cells)} cells, and the header has {len(header)}{missing}")
        for role, at in unasked:  # text there must not stop the import
            if (text := cells[at].strip()) and not (_NUMBER.match(text) or text.lower() in TRUTH_VALUES):
                cells[at] = ""
                unreadable.add(role)
        values.extend([numbers.read(cells[at], line, header[at], may_be_empty) for at, may_be_empty in used])
        name = "all" if episode_at is None else _episode_name(cells[episode_at])
        if not name:
            unnamed.append(line)
            name = current or ""
        if name != current and name in seen:
            raise ValueError(f"line {line} returns to episode {name}. Sort the rows by episode, and then by time")
        starts.append(name != current)
        lines.append(line)
        remarks.add(cells)
        seen.add(name)
        current = name
    numbers.check_unambiguous()
    if not lines:
        raise ValueError("it has a header and no rows")
    table = np.frombuffer(values).reshape(len(lines), -1)
    return _Sheet(table, np.array(starts, bool), lines, unnamed, units, unreadable)


def _last_given(flags: Array, last_steps: Array) -> Array:
    """Return, for each row, the latest flag that its episode has filled in, or else 0."""
    known = ~np.isnan(flags) | np.roll(last_steps, 1)
    latest = np.maximum.accumulate(np.where(known, np.arange(len(flags)), 0))
    return np.asarray(np.nan_to_num(flags[latest]))


def _holds_units(cells: list[str]) -> bool:
    """A logger's row under the header has words, and no number but the 1 of a quantity without a unit."""
    words = [cell for cell in cells if cell not in ("", "1")]
    return bool(words) and not any(_NOT_A_UNIT.match(word) or word.lower() in TRUTH_VALUES for word in words)


def _refuse_arrays(cells: Sequence[str], line: int) -> None:
    found = next((cell.strip() for cell in cells if _ARRAY.match(cell.strip())), None)
    if found and not re.fullmatch(r"\([\d.]+\)", found):  # that is an accountant's negative number
        raise ValueError(
            f"line {line} has a whole array in a cell, {found[:40]!r}. Give each number a column of its own, such as "
            "obs_0, obs_1 and action_0, or save the arrays with numpy.savez('demos.npz', observations=..., "
            "actions=..., episode=...) and import that"
        )


def _episode_name(cell: str) -> str:
    """Drop the decimal zeros that a spreadsheet adds, so that 1 and 1.0 are the same episode."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell.strip())


def _ends(sheet: _Sheet, marks: Mapping[str, Array], names: Mapping[str, list[str]]) -> Ends:
    """An episode ends where its name changes, a flag is set or, without names, the step count starts over."""
    flags = {role: values for role, values in marks.items() if role != "step"}
    last_steps = last_steps_of(flags, marked_last_steps("starts", sheet.starts))
    if "step" in marks:
        goes_back, disordered = restarts(marks["step"], last_steps, has_episode_names="episode" in names)
        if disordered is not None:
            line = sheet.lines[disordered]
            raise ValueError(f"the step on line {line} goes back in time. Sort each episode's rows by step")
        last_steps |= goes_back
    found_by = [names["episode"][0]] if "episode" in names else []
    found_by += [names[role][0] for role, values in marks.items() if values.any()]
    return Ends(last_steps, found_by)

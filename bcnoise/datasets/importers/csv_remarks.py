"""A CSV file's remarks on its steps are read apart from its numbers, since they may be text or have gaps."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.remarks import find_remarks, moment_in, number_in
from bcnoise.datasets.importers.table_columns import TRUTH_VALUES, Columns


class CsvRemarks:
    """These are the remarks in the columns that have no other use."""

    def __init__(self, header: Sequence[str], columns: Columns) -> None:
        used = {at for positions in columns.values() for at in positions}
        free = {name: at for at, name in reversed(list(enumerate(header))) if at not in used}
        self.columns = {role: free[name] for role, name in find_remarks(reversed(free)).items()}
        self._values = {role: array("d") for role in self.columns}
        self._tasks: dict[str, int] = {}

    def add(self, cells: Sequence[str]) -> None:
        for role, at in self.columns.items():
            text = cells[at].strip()
            if role == "task":
                self._values[role].append(self._tasks.setdefault(text, len(self._tasks)))
            else:
                self._values[role].append(moment_in(text) if role == "times" else _flag(text))

    def arrays(self) -> Mapping[str, Array]:
        """Return each remark that some row has, with a value for each row."""
        arrays = {role: np.frombuffer(values) for role, values in self._values.items()}
        arrays = {role: values for role, values in arrays.items() if role != "times" or np.isfinite(values).any()}
        if "task" in arrays:
            arrays["task"] = np.array(list(self._tasks), object)[arrays["task"].astype(int)]
        return arrays


def _flag(text: str) -> float:
    """A flag is often filled in only where it is set."""
    return TRUTH_VALUES.get(text.lower(), number_in(text)) if text else 0

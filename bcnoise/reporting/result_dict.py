"""This is what the commands of the Python API return."""

from typing import Any, Self

import yaml

from bcnoise.core.records import Result


class ResultDict(dict[str, Any]):
    """The dict that `--json` prints. In a notebook it shows as the tables that the command prints."""

    _record: Result | None = None  # a copy that a library makes through the constructor has none

    @classmethod
    def of(cls, record: Result) -> Self:
        result = cls(record.with_path())
        result._record = record
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a pickle of it opens without bcnoise

    def _repr_html_(self) -> str | None:
        from bcnoise.reporting.notebook import as_html

        return as_html(self._record) if self._record else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from bcnoise.reporting.terminal import as_text

        printer.text(as_text(self._record) if self._record else repr(self))


for _dumper in (yaml.SafeDumper, yaml.Dumper):  # they know a dict by its exact type
    _dumper.add_representer(ResultDict, _dumper.represent_dict)

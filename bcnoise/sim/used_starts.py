"""An environment that ignores its seed needs a count of the starts that earlier work took from it.

One that seeds itself once gives the same sequence of starts in every command, so its first ones are not new.
"""

from typing import Annotated

from pydantic import Field

from bcnoise.core.records import Record

_MOST_STARTS = 10**8


class UsedStarts(Record):
    """This record identifies a sequence of starts, and says how far into it earlier work has gone."""

    opening: tuple[str, ...]  # the digests of its first starts, by which the same sequence is known again
    count: Annotated[int, Field(ge=0, le=_MOST_STARTS)] = 0  # no more than this many were taken after those

    def and_further(self, count: int) -> "UsedStarts":
        """Return the record with `count` more starts used."""
        return self.replace(count=min(self.count + count, _MOST_STARTS))

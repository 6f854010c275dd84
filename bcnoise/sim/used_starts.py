"""The starts that earlier work took from an environment that ignores its seed.

One that seeds itself once gives the same sequence of starts in every command, so its first ones are not new.
"""

from typing import Annotated

from pydantic import Field

from bcnoise.core.records import Record

_MOST_STARTS = 10**8


class UsedStarts(Record):
    opening: tuple[str, ...]  # the digests of its first starts, by which the same sequence is known again
    count: Annotated[int, Field(ge=0, le=_MOST_STARTS)] = 0  # no more than this many were taken after those

    def and_further(self, count: int) -> "UsedStarts":
        return self.replace(count=min(self.count + count, _MOST_STARTS))

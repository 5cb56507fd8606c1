"""What every command returns, whatever the front end and the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from storage.domain.codes import NOTES, Code
from storage.domain.errors import Notice

if TYPE_CHECKING:
    import polars as pl

SIMULATED = Notice(Code.SIMULATED, "These prices are simulated. Don't base a decision on them.")
# The exit status of a collection or an import that stored some things and not others.
IN_PART = 4


@dataclass(frozen=True)
class Answer:
    """A command's result: rows for programs, and sentences and a table for people."""

    as_of: int
    simulated: bool
    rows: pl.DataFrame
    notices: Sequence[Notice] = ()
    summary: str = ""  # the opening sentences
    table: Iterable[str] = ()  # all that a terminal shows; a generator, so that JSON and CSV don't pay for it
    draw: Callable[[], None] | None = None  # writes the picture that was asked for
    document: str | None = None  # printed instead of everything else, unless JSON is asked for
    exit_status: int = 0
    error: Notice | None = None  # why there is no answer, or only part of one
    advised_region: str | None = None
    later_rows: Iterable[pl.DataFrame] = ()  # those after `rows`, made as they are written

    @property
    def warnings(self) -> list[Notice]:
        """Each notice once, after the label of simulated prices. Doubts come before mere notes."""
        label = [SIMULATED] if self.simulated else []
        return sorted(dict.fromkeys([*label, *self.notices]), key=lambda notice: notice.code in NOTES)

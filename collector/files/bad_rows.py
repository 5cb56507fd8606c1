"""Counts the rows of a file that break a rule, and words what is wrong with the first few."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from collector.files.context import Chunk

_EXAMPLES = 3


class Rule(NamedTuple):
    """Something that can be wrong with a row."""

    kind: str
    breaks: pl.Series  # for each row
    cells: pl.Series  # to quote, or without a `field`, each row's whole complaint
    field: str | None = None

    def summary(self) -> str:
        """What is wrong with all the rows that break it."""
        return f"the {self.field} {self.kind}" if self.field else self.kind

    def complaint(self, at: int) -> str:
        """A sentence about one row."""
        cell = self.cells[at]
        if self.field is None:
            words = str(cell)
        elif cell is None:
            words = f"the {self.field} (empty) {self.kind}"
        else:
            words = f"the {self.field} {str(cell)[:60]!r} {self.kind}"
        return words if words.endswith("?") else f"{words}."


class Example(NamedTuple):
    """One bad row."""

    place: str
    complaint: str

    def __str__(self) -> str:
        return f"At {self.place}: {self.complaint}"


class BadRows:
    """The bad rows of one file, so far."""

    def __init__(self) -> None:
        self._kinds: Counter[str] = Counter()
        self.examples: list[Example] = []

    @property
    def count(self) -> int:
        return self._kinds.total()

    def check(self, chunk: Chunk, rules: Iterable[Rule], wanted: pl.Series) -> pl.Series:
        """Which rows are good. A bad one is counted if it is wanted, under the first rule that it breaks."""
        good = pl.repeat(True, chunk.rows.height, eager=True)
        found: list[tuple[int, str]] = []
        for rule in rules:
            if not rule.breaks.any():
                continue
            breaks = rule.breaks.fill_null(False)
            bad = (breaks & good & wanted).arg_true()
            good &= ~breaks
            if bad.len():
                self._kinds[rule.summary()] += bad.len()
                found += [(at, rule.complaint(at)) for at in bad.head(_EXAMPLES)]
        room = _EXAMPLES - len(self.examples)
        self.examples += [Example(chunk.place_of(at), complaint) for at, complaint in sorted(found)[:room]]
        return good

    def details(self) -> str:
        """How many there are of each kind, and the examples."""
        kinds = "; ".join(f"{count:,}: {kind}" for kind, count in self._kinds.most_common())
        return f"({kinds}). {' '.join(map(str, self.examples))}"

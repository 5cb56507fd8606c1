"""What a report says, as plain text and figures. The templates lay it out, and escape it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from spotcast.pages.chart import Chart
from spotcast.render.tables import Column
from spotcast.render.text import Tip, sentences

T = TypeVar("T")


def for_readers(words: Iterable[str]) -> str:
    """A paragraph without the sentences that say what to type, since a reader has no command line."""
    return sentences(*(each for each in words if not isinstance(each, Tip)))


class Figure(NamedTuple):
    """A number that stands out, with what it is above it and a remark below."""

    label: str
    value: str
    remark: str = ""


class Bar(NamedTuple):
    """One of a few amounts that are drawn to the same scale."""

    label: str
    value: str
    share: float  # of the longest


class Banner(NamedTuple):
    """What a reader must know of the prices before trusting any figure."""

    title: str
    text: str
    is_warning: bool
    is_about_all: bool  # and not only about what was left out


class Grid(NamedTuple):
    """A table, with its cells spelt out."""

    columns: Sequence[Column[Any]]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, rows: Sequence[T], columns: Sequence[Column[T]]) -> "Grid | None":
        """None where there are no rows."""
        if not rows:
            return None
        return cls(columns, [[column.cell(row) for column in columns] for row in rows])


class Part(NamedTuple):
    """One topic: its sentences, its table, and small print."""

    text: str
    grid: Grid | None = None
    caption: str = ""


@dataclass(frozen=True)
class Spend:
    """What the jobs cost in a month."""

    month: str
    figures: Sequence[Figure]
    bars: Sequence[Bar]
    jobs: Part
    moves: Part | None
    warnings: Sequence[str]


@dataclass(frozen=True)
class PlanSection:
    """What a plan costs in all."""

    figures: Sequence[Figure]
    ways: Part
    items: Part  # of the way that is advised
    warnings: Sequence[str]


@dataclass(frozen=True)
class TypeSection:
    """All about one instance type."""

    name: str
    hardware: str
    advice: str  # its first sentence
    reasons: str  # the rest
    figures: Sequence[Figure]
    chart: Chart | None
    forecast: str
    regions: Part
    hours: Part
    spikes: Part
    commitments: Part
    warnings: Sequence[str]


@dataclass(frozen=True)
class Page:
    """A whole report."""

    as_of: str
    about: str  # the job that is priced, and the limits
    banners: Sequence[Banner]
    spend: Spend | None
    plan: PlanSection | None
    side_by_side: Part | None
    types: Sequence[TypeSection]
    warnings: Sequence[str]

    @property
    def mark(self) -> str:
        """The banners in a few words, for whatever may be seen without them: a chart, or a printed page."""
        return " · ".join(banner.title for banner in self.banners if banner.is_about_all)

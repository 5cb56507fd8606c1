"""What a page says, as plain text and figures. The templates lay it out, and escape it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

from spotcast.pages.chart import Chart
from spotcast.pages.form import Form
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


class Amount(NamedTuple):
    """A sum of money, and what it is for."""

    value: str
    remark: str


class Decision(NamedTuple):
    """One thing to do, what it costs and what it saves."""

    subject: str
    section: str  # where its details are: "spend", "plan" or a type's name
    action: str
    cost: Amount
    saving: Amount | None


class Status(NamedTuple):
    """How the budget or a job stands."""

    text: str
    is_trouble: bool = False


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
    decision: Decision
    warnings: Sequence[str]


@dataclass(frozen=True)
class TypeSection:
    """All about one instance type."""

    name: str
    hardware: str
    decision: Decision
    to_commit: Decision | None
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
class AdviceSection:
    """The answer to a question, for one type or for all that have the hardware."""

    name: str
    hardware: str
    advice: str  # its first sentence
    reasons: str  # the rest
    figures: Sequence[Figure]
    alternatives: Part
    chart: Chart | None
    forecast: str


@dataclass(frozen=True)
class Page:
    """A whole report."""

    template: ClassVar[str] = "report.html"

    as_of: str
    about: str  # the job that is priced, and the limits
    banners: Sequence[Banner]
    statuses: Sequence[Status]
    decisions: Sequence[Decision]
    spend: Spend | None
    plan: PlanSection | None
    side_by_side: Part | None
    types: Sequence[TypeSection]
    warnings: Sequence[str]
    form: Form | None = None  # on the daemon's page, and not in a file


@dataclass(frozen=True)
class AskPage:
    """A question, and its answer unless the form has errors."""

    template: ClassVar[str] = "ask.html"

    form: Form
    banners: Sequence[Banner] = ()
    warnings: Sequence[str] = ()
    as_of: str = ""
    sections: Sequence[AdviceSection] = ()
    legend: str = ""
    document: str = ""
    launchers: Mapping[str, str] = field(default_factory=dict)  # the query that gives each one's document
    command: str = ""
    query: str = ""
    is_real: bool = True  # and not simulated


@dataclass(frozen=True)
class Waiting:
    """Stands in for a page that can't be had just now."""

    template: ClassVar[str] = "waiting.html"

    reason: str
    banners: Sequence[Banner] = ()

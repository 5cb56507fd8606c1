"""What is asked of a collection, and what came of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from storage.domain.clouds import DEFAULT_PROVIDER, traits
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice
from storage.domain.limits import Limits
from storage.domain.products import LINUX
from storage.domain.requirements import Requirement
from storage.domain.times import DAY

# How far back a collection reaches by default. It is all the history that AWS keeps.
RETENTION = 90 * DAY

# Called with the work done and the work in all.
Progress = Callable[[float, float], None]
# Clears the terminal of any progress bar for as long as its block runs, so that a question can be asked there.
BorrowTerminal = Callable[[], AbstractContextManager[None]]


class NoRegion(BadInput):
    """The limits leave no region to collect."""

    def __init__(self) -> None:
        super().__init__("No enabled region passes --region, --exclude-region, --area and the config file's limits.")


def no_progress(done: float, total: float) -> None:
    """A Progress that shows nothing."""


@dataclass(frozen=True)
class Scoring:
    """What to get placement scores for. It comes from the settings, not from a query, so that it seldom changes."""

    patterns: tuple[str, ...] = ()
    nodes: int = 1
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class Access:
    """The settings that say how to reach each source."""

    timeout: float = 30  # seconds, for each call
    advisor_url: str | None = None
    scoring: Scoring = field(default_factory=Scoring)
    public: bool = False  # whether the default cloud's prices come from the public catalogue, and not an account
    public_url: str = ""
    public_history_url: str | None = None
    azure_prices_url: str = ""
    gcp_compute_url: str = ""
    gcp_project: str | None = None
    own_usage: bool = False  # whether to read the account's own launches and interruptions
    is_query: bool = False  # someone is waiting for an answer, so a long backfill gets less time
    terminal: BorrowTerminal | None = None  # None where nobody is there to type an MFA code


@dataclass(frozen=True)
class CollectRequest:
    """What to collect."""

    patterns: tuple[str, ...] = ()  # of instance types; none means those with accelerators
    limits: Limits = field(default_factory=Limits)
    product: str = LINUX
    since: int = RETENTION  # seconds before now
    providers: tuple[str, ...] = (DEFAULT_PROVIDER,)
    is_routine: bool = False  # nobody is waiting for it, so a costly source may skip it after a recent poll
    requirement: Requirement | None = None  # narrows the patterns' types, or with no patterns all types
    sagemaker: tuple[str, ...] = ()  # patterns that begin with `ml.`, whose prices are SageMaker's

    def for_poll_of(self, provider: str) -> "CollectRequest":
        """A poll asks by name, so a requirement becomes the names of the types that our tables say meet it."""
        if self.patterns or not self.requirement:
            return self
        names = self.requirement.select(traits(provider).known_types)
        return replace(self, patterns=tuple(name.lower() for name in names))

    @property
    def subject(self) -> str:
        """The name under which a poll for this request is stored, so that the same request can be recognised."""
        limits = [str(replace(layer, origin="in")) for layer in self.limits.layers if layer.origin]
        return " ".join([self.product, *sorted(self.patterns), *limits]).strip()

    @property
    def public_subject(self) -> str:
        """The same for the public catalogue, which is asked by requirement too."""
        return f"{self.subject} {self.requirement or ''}".strip()


@dataclass
class RegionResult:
    """How collecting one region went. `region` is empty where a whole provider failed."""

    provider: str
    region: str
    records: int = 0
    new_records: int = 0
    error: str | None = None
    listed: bool = False  # whether it answered any listing of prices


@dataclass
class Report:
    """How a collection went."""

    regions: list[RegionResult]
    notices: list[Notice]

    @property
    def failed(self) -> list[RegionResult]:
        """The regions that failed."""
        return [result for result in self.regions if result.error]

    @property
    def failed_wholly(self) -> bool:
        """Whether some region failed, and none listed any prices."""
        return bool(self.failed) and not any(result.listed for result in self.regions)

    def include(self, other: "Report") -> None:
        """Adds a later collection's results. A region that both tried has one row."""
        ours = {(result.provider, result.region): result for result in self.regions}
        for theirs in other.regions:
            if result := ours.get((theirs.provider, theirs.region)):
                result.records += theirs.records
                result.new_records += theirs.new_records
                result.error = result.error or theirs.error
            else:
                self.regions.append(theirs)
        self.notices = list(dict.fromkeys([*self.notices, *other.notices]))

    def check_types(self, request: CollectRequest) -> None:
        """Raises BadInput if none of the types that were asked for exists."""
        unknown = [notice for notice in self.notices if notice.code == Code.UNKNOWN_TYPE]
        if unknown and len(unknown) == len(request.patterns):
            raise BadInput(" ".join(notice.message for notice in unknown), unknown[-1].hint)

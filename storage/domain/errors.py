"""What users are told when something is wrong: errors end a command, notices go with its answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum, auto

from storage.domain.codes import Code


class Remedy(Enum):
    """What a user can do about a problem. The front end words it, since only it knows its flags and commands."""

    CHOOSE_DATABASE = auto()
    IMPORT_FILE = auto()
    IMPORT_INSTEAD = auto()
    RESTORE_BACKUP = auto()

    # Which pools a query is about
    NAME_PROVIDER = auto()  # value: the provider
    CHOOSE_PRODUCT = auto()
    NAME_TYPES = auto()  # value: how many a report takes
    EASE_REQUIREMENT = auto()
    COLLECT_SPECS = auto()
    ALLOW_LOCAL_ZONES = auto()
    ALLOW_LOCAL_ZONES_OR_NAME_PROVIDER = auto()  # value: the provider

    # Old or missing prices
    COLLECT = auto()
    RETRY_COLLECTION = auto()
    COLLECT_RESERVED_RATES = auto()  # value: the cloud's title
    ALLOW_OLDER_PRICES = auto()
    ANSWER_AS_OF = auto()  # value: the time
    ASK_WHERE_TO_START = auto()
    ALLOW_OLDER_PRICES_OR_ASK_WHERE_TO_START = auto()

    # Limits on capacity. The value is the limit in force.
    RAISE_MAX_INTERRUPTION = auto()
    MIND_MISSING_BANDS = auto()
    LOWER_MIN_SCORE = auto()
    MIND_MISSING_SCORES = auto()

    # The job
    MOVE_DEADLINE = auto()
    ASK_FOR_BLOCKS = auto()
    SAVE_MORE_OFTEN = auto()
    SCORE_MORE_NODES = auto()
    GET_EVIDENCE = auto()
    GIVE_NODES = auto()
    GIVE_THROUGHPUT = auto()
    CHECK_THROUGHPUT = auto()

    # Backtests
    GET_MORE_HISTORY = auto()
    SHORTEN_HISTORY = auto()


@dataclass(frozen=True)
class Hint:
    """A remedy, and the one fact that its wording needs, such as a time or a provider."""

    remedy: Remedy
    value: str = ""


@dataclass(frozen=True)
class Notice:
    """A warning that goes with an answer. Programs go by its `code` and `subject`, and never by its words."""

    code: Code
    message: str
    hint: Hint | None = None
    subject: str = ""  # the pattern or provider that it is about, where other code needs to know


class SpotcastError(Exception):
    """Ends a command. The message names the cause, and it or the hint the way out."""

    exit_status = 1

    def __init__(self, message: str, hint: Hint | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class BadInput(SpotcastError):
    """The user's arguments, settings or files are wrong."""

    exit_status = 2

    def __init__(self, message: str, hint: Hint | None = None, option: str = "") -> None:
        super().__init__(message, hint)
        self.option = option  # the one to change, so that a form can point at its field


class NoCredentials(SpotcastError):
    """A cloud can't be asked, because no credentials for it were found."""


class Busy(SpotcastError):
    """Another process has the database for now."""


class NoAnswer(SpotcastError):
    """The question is sound, but the stored prices can't answer it. It carries the warnings gathered so far."""

    exit_status = 3

    def __init__(self, code: Code, message: str, notices: Sequence[Notice] = (), hint: Hint | None = None) -> None:
        super().__init__(message, hint)
        self.reason = Notice(code, message, hint)
        self.notices = list(notices)

    @classmethod
    def from_notices(cls, notices: Sequence[Notice]) -> "NoAnswer":
        """The last notice is the reason, and the others stay warnings."""
        error = cls(notices[-1].code, notices[-1].message, notices[:-1], notices[-1].hint)
        error.reason = notices[-1]
        return error


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no choice is close."""
    close = get_close_matches(word, sorted(set(choices)), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def source_unavailable(part: str, regions: Sequence[str], cause: str) -> Notice:
    """The warning that an optional part of a collection failed."""
    where = f" for {some_of(regions)}" if any(regions) else ""
    return Notice(Code.SOURCE_UNAVAILABLE, f"No new {part}{where}: {cause}.")


def plural(number: int, noun: str) -> str:
    """A count with its noun: 1 pool, 1,200 pools."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def some_of(names: Iterable[str], most: int = 6) -> str:
    """The first few names in order, and how many more there are."""
    ordered = sorted(set(names))
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more

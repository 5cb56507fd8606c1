"""Text for people: paragraphs, places, and words that came from outside."""

import re
from collections.abc import Mapping
from typing import Any, Self

from storage.domain.regions import zone_label

Row = Mapping[str, Any]

# Control characters other than the line feed, Unicode's own line breaks, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_BREAK_BETWEEN_SENTENCES = re.compile(r"(?<=[.:])\n+")


class Prose(str):
    """A paragraph. It is wrapped to fit the terminal, which a table is not.

    It may quote a name from a user's file, so its only line breaks are those between its arguments.
    """

    lead: int  # the length of its first sentence, which a terminal shows in bold where it is the answer

    def __new__(cls, *lines: str) -> Self:
        prose = super().__new__(cls, "\n".join(map(one_line, lines)))
        prose.lead = len(one_line(lines[0].first if isinstance(lines[0], Sentences) else lines[0]))
        return prose


class Sentences(str):
    """Text that knows its first sentence."""

    first: str


class Tip(str):
    """A sentence that says what to type. A page for someone with no command line leaves it out."""


def printable(text: str) -> str:
    """Escapes what could steer a terminal or reorder text. Line feeds stay, so this is for text that we laid out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def one_line(text: str) -> str:
    """Printable text that starts no new line, so that a name in it can't pass for a row, an error or a log entry."""
    if text.isprintable():  # nearly all is, and a table can have millions of cells
        return text
    return printable(_BREAK_BETWEEN_SENTENCES.sub(" ", text)).replace("\n", r"\n")


def place(row: Row) -> str:
    """Where a row's pool is, as in "us-east-2b (use2-az2)"."""
    return zone_label(row["region"], row["availability_zone"], row["availability_zone_id"])


def sentences(*parts: str) -> Sentences:
    """Joins those that are not empty."""
    kept = [part for part in parts if part] or [""]
    joined = Sentences(" ".join(kept))
    joined.first = kept[0].first if isinstance(kept[0], Sentences) else kept[0]
    return joined

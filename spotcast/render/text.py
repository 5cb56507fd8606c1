"""Text for people: paragraphs, places, and words that came from outside."""

import re
from collections.abc import Mapping
from typing import Any, Self

from storage.domain.regions import zone_label

Row = Mapping[str, Any]

# Control characters other than the line feed, Unicode's own line breaks, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_BREAK_BETWEEN_SENTENCES = re.compile(r"(?<=[.:])\n+")
# A break between whole sentences, before no label such as "Error:".
_BREAK_IN_LIST = re.compile(r"(?<=[.:])\n(?![A-Za-z]+:)(?=\w.*\.$)", re.MULTILINE)


class Prose(str):
    """A paragraph. It is wrapped to fit the terminal, which a table is not.

    It may quote a name from a user's file, so it keeps no line break but those of a list of sentences.
    """

    def __new__(cls, text: str) -> Self:
        return super().__new__(cls, "\n".join(map(one_line, _BREAK_IN_LIST.split(text))))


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


def sentences(*parts: str) -> str:
    """Joins those that are not empty."""
    return " ".join(part for part in parts if part)

"""Turns bytes into text with plain line ends, and hands it out in blocks that know their line number."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile
from typing import Any, NamedTuple

from collector.files.context import LONGEST_LINE, MIB, NotPrices, Refused
from storage.domain.text import encoding_of

_NOT_TEXT = "it is not text, nor a format that we know"
# In characters. A piece is read at once, the head shows the format, and a block is parsed at once.
PIECE_SIZE, HEAD_SIZE, BLOCK_SIZE = 16_384, MIB, 16 * MIB


class Block(NamedTuple):
    """Some consecutive lines of a file."""

    first_line: int
    text: str


class Text:
    """A file's text, to be read once. Its `head` can be looked at beforehand."""

    def __init__(self, pieces: Iterable[str]) -> None:
        rest = dropwhile(lambda piece: piece.text.isspace(), _numbered(pieces))
        first, size = [], 0
        while size < HEAD_SIZE and (piece := next(rest, None)):
            first.append(piece)
            size += len(piece.text)
        self.head = _joined(first or [Block(1, "")])
        self.pieces = chain(first, rest)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text."""
        for piece in self.pieces:
            check_line_length(piece)
            yield from enumerate(piece.text.removesuffix("\n").split("\n"), piece.first_line)

    def blocks(self, most_lines: int) -> Iterator[Block]:
        """Whole lines, in blocks of about `most_lines` at most. A quoted cell of several lines stays in one block."""
        held: list[Block] = []
        size = quotes = 0
        for piece in self.pieces:
            if held:
                fullness = max(size / BLOCK_SIZE, (piece.first_line - held[0].first_line) / most_lines)
                # A quote that stays open for a whole further block is a stray one.
                if fullness >= 2 or (fullness >= 1 and quotes % 2 == 0):
                    yield _joined(held)
                    held, size, quotes = [], 0, 0
            check_line_length(piece)
            held.append(piece)
            size += len(piece.text)
            if '"' in piece.text:
                quotes += piece.text.count('"')
        if held:
            yield _joined(held)


def decode(stream: "io.BufferedReader[Any]") -> Iterator[str]:
    """The stream's text, in pieces that end with a line unless that line is over the limit."""
    encoding = encoding_of(_sample(stream))
    if encoding is None:
        raise NotPrices(_NOT_TEXT)
    # A stray byte in a column that is ignored does no harm. In one that counts, its mark makes the row a bad one.
    reader = io.TextIOWrapper(stream, encoding, errors="replace")
    while piece := reader.read(PIECE_SIZE):
        # Files that were joined keep their byte order marks in the middle.
        yield (piece + reader.readline(LONGEST_LINE)).replace("\ufeff", "")


def _sample(stream: "io.BufferedReader[Any]") -> bytes:
    """The start of a stream. That of a long one is cut where a character ends, in any of the encodings."""
    start = stream.peek()
    end = len(start)
    if end >= HEAD_SIZE:
        while end > 0 and not start[end - 1 : end].isascii():
            end -= 4
    return start[:end]


def check_is_text(text: Text) -> None:
    """Refuses an empty or binary file."""
    start = text.head.text[:512]
    if not start:
        raise NotPrices("it is empty, as a failed export leaves a file")
    if sum(character < "\t" for character in start) > len(start) / 10:
        raise NotPrices(_NOT_TEXT)


def _numbered(pieces: Iterable[str]) -> Iterator[Block]:
    line = 1
    for piece in pieces:
        yield Block(line, piece)
        line += piece.count("\n")


def _joined(pieces: list[Block]) -> Block:
    return Block(pieces[0].first_line, "".join(piece.text for piece in pieces))


def check_line_length(piece: Block) -> None:
    """A piece, like the head, is short but for its last line, so only that can be over the limit."""
    start = piece.text.rfind("\n", 0, -1) + 1
    if len(piece.text) - start > LONGEST_LINE:
        line = piece.first_line + piece.text.count("\n", 0, start)
        raise Refused(f"the line is over {LONGEST_LINE // MIB} MiB, which is the limit. Is it a table?", f"line {line}")

"""Text in any usual encoding, as UTF-8 with plain line ends."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from collector.files import reading
from collector.files.reading import MIB, NotPrices, Refused
from collector.files.unpacking import Content

PIECE_BYTES = 16 * MIB
_MOST_LINES = 400_000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Block(NamedTuple):
    first_line: int
    text: bytes  # whole lines


def _encoding(head: bytes) -> str:
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name
    for name, text, zeros in (("utf-16-le", head[::2], head[1::2]), ("utf-16-be", head[1::2], head[::2])):
        if zeros.count(0) > 0.8 * len(zeros) and 0 not in text:
            return name
    if sum(byte < 9 for byte in head) > len(head) / 10:
        raise NotPrices("it is not text, nor a format that we know")
    return "utf-8"


def _as_windows_would(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows", _as_windows_would)


def pieces(content: Content) -> Iterator[bytes]:
    encoding = _encoding(content.head)
    decoder = codecs.getincrementaldecoder(encoding)("windows" if encoding == "utf-8" else "replace")
    after_return = False
    while True:
        raw = content.read(PIECE_BYTES)
        is_plain = encoding == "utf-8" and raw.isascii() and not decoder.getstate()[0]
        # Files that were joined keep their marks in the middle.
        piece = raw if is_plain else decoder.decode(raw, final=not raw).replace("\ufeff", "").encode()
        if after_return:
            piece = piece.removeprefix(b"\n")
        after_return = piece.endswith(b"\r")
        yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece
        if not raw:
            return


def blocks(text: Iterable[bytes], quoted: bool) -> Iterator[Block]:
    """With `quoted`, a block doesn't end between a cell's quotes."""
    line, rest = 1, b""
    for piece in text:
        rest += piece
        codes = np.frombuffer(rest, np.uint8)
        ends = np.flatnonzero(codes == ord("\n")) + 1
        too_long = np.flatnonzero(np.diff(ends, prepend=0, append=len(rest)) > reading.LONGEST_LINE)
        if len(too_long):
            message = f"the line is over {reading.LONGEST_LINE // MIB} MiB, which is the limit. Is it a price file?"
            raise Refused(message, f"line {line + too_long[0]}")
        if quoted and b'"' in rest:
            outside = ends[np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0]
            # A quote that stays open for longer than any cell is a stray one.
            if len(rest) - outside.max(initial=0) <= reading.LONGEST_LINE:
                ends = outside
        start = 0
        for end in [*ends[_MOST_LINES::_MOST_LINES], *ends[-1:]]:
            if rest[start:end].strip():
                yield Block(line, rest[start:end])
            line += rest.count(b"\n", start, end)
            start = end
        rest = rest[start:]
    if rest.strip():
        yield Block(line, rest + b"\n")

"""Looks through compression and archives, told apart by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from collector.files import reading
from collector.files.reading import MIB, NotPrices, Refused
from collector.files.sources import Opened, is_clutter
from collector.report import Progress

_HEAD = 512
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9]1AY": bz2.open,
    # pzstd begins with a skippable frame.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_DAMAGE = (OSError, EOFError, HTTPException, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class Member(NamedTuple):
    path: str  # within the archives, or empty
    content: "Content | Refused"


class _Meter:
    """Holds one source to the limits on unpacking, and reports how much of it has been read."""

    def __init__(self, size: int | None, progress: Progress) -> None:
        self._size, self._progress = size, progress
        self.packed = self.unpacked = 0

    def count_packed(self, count: int) -> None:
        self.packed += count
        if self._size and not count and self.packed < self._size:
            raise Refused(f"it ended after {self.packed:,} of {self._size:,} bytes. Download it again.")
        if self._size:
            self._progress(min(self.packed, self._size), self._size)

    def count_unpacked(self, count: int) -> None:
        self.unpacked += count
        self.check(self.unpacked)

    def check(self, unpacked: int) -> None:
        if unpacked > reading.LARGEST_UNPACKED:
            raise Refused(f"it unpacks to over {reading.LARGEST_UNPACKED >> 30} GiB, which is the limit. Split it.")
        if unpacked > max(reading.RATIO_COUNTS_FROM, reading.HIGHEST_PACKING_RATIO * (self._size or self.packed)):
            ratio = reading.HIGHEST_PACKING_RATIO
            raise Refused(f"it unpacks to over {ratio:,} times its size. If it is sound, unpack it first.")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise Refused(f"it is damaged or cut short ({cause}). Copy or download it again.") from error


class Content(io.RawIOBase):
    """A stream whose first bytes can be seen beforehand."""

    def __init__(self, stream: IO[bytes], count: Callable[[int], None], scratch: Path, on_disk: bool = False) -> None:
        self._stream, self._count, self._scratch, self._on_disk = stream, count, scratch, on_disk
        self._ahead = b""
        while len(self._ahead) < _HEAD and (more := self._pull(_HEAD)):
            self._ahead += more
        self.head = self._ahead

    def _pull(self, size: int) -> bytes:
        with _explained():
            data = self._stream.read(size)
        self._count(len(data))
        return data

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        """At most `size` bytes, and fewer only at the end."""
        pieces, self._ahead = [self._ahead[:size]], self._ahead[size:]
        while (size := size - len(pieces[-1])) > 0 and (more := self._pull(size)):
            pieces.append(more)
        return b"".join(pieces)

    @contextmanager
    def seekable_file(self) -> Iterator[IO[bytes]]:
        """For formats that keep their index at the end."""
        if self._on_disk:
            self._stream.seek(0)
            yield self._stream
            return
        with tempfile.TemporaryFile(dir=self._scratch) as copy:
            shutil.copyfileobj(self, copy, MIB)
            copy.seek(0)
            yield copy


def members(opened: Opened, scratch: Path, progress: Progress) -> Iterator[Member]:
    """The files inside. Each must be read before the next is asked for."""
    meter = _Meter(opened.size, progress)
    on_disk = bool(opened.size) and opened.stream.seekable()

    def inner(stream: IO[bytes]) -> Content:
        return Content(stream, meter.count_unpacked, scratch)

    def unpack(path: str, open_content: Callable[[], Content], depth: int) -> Iterator[Member]:
        try:
            if depth > reading.DEEPEST_PACKING:
                raise Refused(f"it is packed more than {reading.DEEPEST_PACKING} layers deep. Unpack it first.")
            content = open_content()
            decompress = next((use for magic, use in _DECOMPRESSORS.items() if re.match(magic, content.head)), None)
            if decompress:
                yield from unpack(path, lambda: inner(decompress(content)), depth + 1)  # type: ignore[arg-type]
                return
            is_zip = content.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
            if not is_zip and content.head[257:262] != b"ustar":
                yield Member(path, content)
                return
            for name, open_entry in _zip_entries(content, meter) if is_zip else _tar_entries(content):
                if not any(map(is_clutter, name.split("/"))):
                    yield from unpack(f"{path}/{name}", lambda: inner(open_entry()), depth + 1)  # noqa: B023
                meter.check(meter.unpacked)
        except Refused as refusal:
            yield Member(path, refusal)

    return unpack("", lambda: Content(opened.stream, meter.count_packed, scratch, on_disk), 0)


def _zip_entries(content: Content, meter: _Meter) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    def open_entry(entry: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(entry)
        except (RuntimeError, NotImplementedError, zipfile.BadZipFile) as error:
            raise Refused("it has a password, is damaged, or is packed in a rare way. Unpack it first.") from error

    with content.seekable_file() as file, _explained(), zipfile.ZipFile(file) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise NotPrices("it is a workbook or document; save it as CSV")
        meter.check(meter.unpacked + sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if not entry.is_dir():
                yield entry.filename, lambda: open_entry(entry)  # noqa: B023


def _tar_entries(content: Content) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    with _explained(), tarfile.open(fileobj=content, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and (stream := archive.extractfile(entry)):
                yield entry.name.removeprefix("./"), lambda: stream

"""Looks through compression and archives, told apart by their first bytes, and holds them to the size limits."""

import io
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from xopen import xopen

from collector.files import context
from collector.files.context import MIB, NotPrices, Refused
from collector.files.sources.inputs import Opened, is_clutter
from collector.report import Progress

_Opener = Callable[[], Any]  # returns a binary stream
ZIP_START = b"PK\x03\x04"
# xopen doesn't know the skippable frame that pzstd begins with.
_PZSTD_START = rb"[\x50-\x5f]\x2a\x4d\x18"


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except Refused:
        raise
    except Exception as error:  # each decompressor has errors of its own, with no common base
        cause = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise Refused(f"it is damaged or cut short ({cause}). Copy or download it again.") from error


class _Counted(io.RawIOBase):
    """Passes a stream on, and reports the size of each read."""

    def __init__(self, stream: IO[bytes], count: Callable[[int], None]) -> None:
        self._stream, self._count = stream, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _refusing_damage():
            data = self._stream.read(len(buffer))
        self._count(len(data))
        buffer[: len(data)] = data
        return len(data)


class Content(io.BufferedReader):
    """The bytes of one file or layer of packing. `peek()` shows the first MiB."""

    def __init__(self, stream: IO[bytes], count: Callable[[int], None], scratch: Path, on_disk: bool = False) -> None:
        super().__init__(_Counted(stream, count), MIB)
        self._stream, self._scratch, self.on_disk = stream, scratch, on_disk

    @contextmanager
    def seekable_file(self) -> Iterator[IO[bytes]]:
        """For zip and Parquet, which keep their index at the end."""
        if self.on_disk:
            self._stream.seek(0)
            yield self._stream
            return
        with tempfile.TemporaryFile(dir=self._scratch) as copy:
            shutil.copyfileobj(self, copy, MIB)
            copy.seek(0)
            yield copy


class Member(NamedTuple):
    """One unpacked file, or the reason why it can't be unpacked."""

    path: str  # within the archives, or empty
    content: Content | Refused


def members(opened: Opened, scratch: Path, progress: Progress) -> Iterator[Member]:
    """The files inside, or the file itself if it is not packed. Each must be read before the next is asked for."""
    return _Unpacker(opened.size, scratch, progress).unpack("", lambda: opened.stream, 0)


class _Unpacker:
    """Unpacks one input file, and counts its bytes over all layers."""

    def __init__(self, size: int | None, scratch: Path, progress: Progress) -> None:
        self._size, self._scratch, self._progress = size, scratch, progress
        self._packed = self._unpacked = 0

    def unpack(self, path: str, open_stream: _Opener, depth: int) -> Iterator[Member]:
        try:
            if depth > context.DEEPEST_PACKING:
                raise Refused(f"it is packed more than {context.DEEPEST_PACKING} layers deep. Unpack it first.")
            stream = open_stream()
            if depth == 0:
                content = Content(stream, self._count_packed, self._scratch, bool(self._size) and stream.seekable())
            else:
                content = Content(stream, self._count_unpacked, self._scratch)
            start = content.peek()
            if start.startswith((ZIP_START, b"PK\x05\x06")):
                yield from self._unpack_zip(path, content, depth)
            elif start[257:262] == b"ustar":
                yield from self._unpack_all(path, _tar_entries(content), depth)
            else:
                inner = xopen(content, "rb", threads=0, format="zst" if re.match(_PZSTD_START, start) else None)
                if inner is content:
                    yield Member(path, content)
                else:
                    yield from self.unpack(path, lambda: inner, depth + 1)
        except Refused as refusal:
            yield Member(path, refusal)

    def _unpack_all(self, path: str, entries: Iterable[tuple[str, _Opener]], depth: int) -> Iterator[Member]:
        for name, open_entry in entries:
            if not any(map(is_clutter, name.split("/"))):
                yield from self.unpack(f"{path}/{name}", open_entry, depth + 1)
            self._check_size(self._unpacked)

    def _unpack_zip(self, path: str, content: Content, depth: int) -> Iterator[Member]:
        """A workbook is a zip too, and stays whole."""
        with content.seekable_file() as file:
            with _refusing_damage():
                archive = zipfile.ZipFile(file)
            size = sum(entry.file_size for entry in archive.infolist())
            self._check_size(self._unpacked + size)
            if "xl/workbook.xml" in archive.namelist():
                if size > context.LARGEST_WORKBOOK:
                    limit = f"{context.LARGEST_WORKBOOK // MIB} MiB"
                    raise Refused(f"the workbook unpacks to over {limit}, which is the limit. Save the sheet as CSV.")
                file.seek(0)
                yield Member(path, Content(file, lambda _: None, self._scratch))
            elif {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise NotPrices("it is a document, or another kind of workbook; save it as CSV or .xlsx")
            else:
                files = [entry for entry in archive.infolist() if not entry.is_dir()]
                entries = [(entry.filename, partial(_open_zip_entry, archive, entry)) for entry in files]
                yield from self._unpack_all(path, entries, depth)

    def _count_packed(self, count: int) -> None:
        self._packed += count
        if not self._size:
            return
        if count == 0 and self._packed < self._size:
            raise Refused(f"it ended after {self._packed:,} of {self._size:,} bytes. Download it again.")
        self._progress(min(self._packed, self._size), self._size)

    def _count_unpacked(self, count: int) -> None:
        self._unpacked += count
        self._check_size(self._unpacked)

    def _check_size(self, unpacked: int) -> None:
        if unpacked > context.LARGEST_UNPACKED:
            raise Refused(f"it unpacks to over {context.LARGEST_UNPACKED >> 30} GiB, which is the limit. Split it.")
        ratio = context.HIGHEST_PACKING_RATIO
        if unpacked > max(context.RATIO_COUNTS_FROM, ratio * (self._size or self._packed)):
            raise Refused(f"it unpacks to over {ratio:,} times its size. If you trust it, unpack it first.")


def _open_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except (RuntimeError, NotImplementedError, zipfile.BadZipFile) as error:
        raise Refused("it has a password, is damaged, or is packed in a rare way. Unpack it first.") from error


def _tar_entries(content: Content) -> Iterator[tuple[str, _Opener]]:
    with _refusing_damage(), tarfile.open(fileobj=content, mode="r|") as archive:
        for entry in archive:
            if entry.isfile():
                yield entry.name.removeprefix("./"), partial(archive.extractfile, entry)

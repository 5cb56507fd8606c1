"""From the words on the command line to open streams: files, folders, globs, stdin and URLs."""

import glob
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import urlsplit

from collector.files.context import Refused
from storage.domain.limits import is_glob
from storage.domain.provenance import companion_path

_TIMEOUT_SECONDS = 60
_CLUTTER = r"\.|~\$|__MACOSX|Thumbs\.db|_(?:SUCCESS|committed|started|metadata|common_|delta_log)"


class Opened(NamedTuple):
    """A stream, and its length in bytes where that is known."""

    stream: IO[bytes]
    size: int | None


@dataclass(frozen=True)
class Part:
    """One file on disk, download or pipe, not opened yet."""

    name: str
    open: Callable[[], AbstractContextManager[Opened]]


@dataclass(frozen=True)
class InputFile:
    """What is imported or refused as a whole."""

    name: str
    parts: list[Part]  # several for a partitioned data set, which is imported as one file
    was_named: bool = True  # and not merely found in a folder
    is_on_disk: bool = True


def is_clutter(name: str) -> bool:
    """Whether it is one of the files that operating systems and Spark leave beside data."""
    return name not in (".", "..") and bool(re.match(_CLUTTER, name))


def find_inputs(word: str) -> list[InputFile]:
    """The files that one word of the command line stands for."""
    if word == "-":
        return [InputFile("stdin", [Part("stdin", _open_stdin)], is_on_disk=False)]
    if re.match(r"https?://", word, re.IGNORECASE):
        # The query and the user's name can hold secrets.
        name = re.sub(r"//[^/]*@", "//", re.split("[?#]", word)[0])
        return [InputFile(name, [Part(name, partial(_open_url, word))], is_on_disk=False)]
    if word.startswith("s3://"):
        raise Refused("S3 is not read directly. Use `aws s3 cp s3://... - | forecast import -`.")
    path = os.path.expanduser(word)  # noqa: PTH111 (never raises)
    if is_glob(path) and not os.path.lexists(path):
        matches = sorted(glob.glob(path, recursive=True))  # noqa: PTH207 (takes absolute patterns)
        if not matches:
            raise Refused("no file matches this pattern. Check its folder and spelling.")
        # With **, a file can match both by itself and through its folder.
        by_name = {file.name: file for match in matches for file in _files_at(Path(match), was_named=False)}
        return list(by_name.values())
    # An export of a store without prices is only its availability file.
    if not os.path.lexists(path) and os.path.lexists(companion := companion_path(Path(path))):
        return [file_on_disk(companion)]
    files = list(_files_at(Path(path), was_named=True))
    if not files:
        raise Refused("the folder holds no files.")
    return files


def file_on_disk(path: Path, was_named: bool = True) -> InputFile:
    """One file, whether or not it exists."""
    return InputFile(str(path), [Part(str(path), partial(_open_file, path))], was_named)


def _entries(folder: Path) -> list[Path]:
    try:
        # A link to a folder could lead in a circle, and a pipe could block for ever.
        return sorted(
            path
            for path in folder.iterdir()
            if not is_clutter(path.name) and (path.is_file() or (path.is_dir() and not path.is_symlink()))
        )
    except OSError as error:
        raise Refused(f"can't list {folder}: {error.strerror}. Check its permissions.") from error


def _files_at(path: Path, was_named: bool) -> Iterator[InputFile]:
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        yield file_on_disk(path, was_named)
        return
    entries = _entries(path)
    inside = [file for entry in entries for file in _files_at(entry, was_named=False)]
    is_partitioned = all(entry.is_dir() and "=" in entry.name for entry in entries)
    if inside and is_partitioned:
        yield InputFile(str(path), [part for file in inside for part in file.parts], was_named)
    else:
        yield from inside


def _open_stdin() -> AbstractContextManager[Opened]:
    if sys.stdin is None or sys.stdin.isatty():
        raise Refused("nothing is piped in. Name a file, or pipe one to `forecast import -`.")
    return nullcontext(Opened(sys.stdin.buffer, None))


@contextmanager
def _open_file(path: Path) -> Iterator[Opened]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise Refused(f"{error.strerror}. Check its name and permissions.") from error
    with stream:
        yield Opened(stream, os.fstat(stream.fileno()).st_size or None)


@contextmanager
def _open_url(url: str) -> Iterator[Opened]:
    try:
        if urlsplit(url).username:
            raise Refused("an address can't hold a password. Download the file, or pipe it to `forecast import -`.")
        request = urllib.request.Request(url, headers={"User-Agent": "spotcast"})
        reply = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        raise Refused(f"the server answered HTTP {error.code}. Check the address.") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", type(error).__name__)
        raise Refused(f"can't download it: {cause}. Check the address and the network.") from error
    with reply:
        yield Opened(reply, reply.length)

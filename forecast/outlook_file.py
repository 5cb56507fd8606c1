"""The published outlook: a private cache, which is rebuilt whenever it is in doubt.

A SHA-256 digest of the rest, a line of JSON, then the frames as Arrow IPC.
"""

import hashlib
import io
import json
from pathlib import Path

import polars as pl

from forecast.outlook import Outlook
from storage.files import replace_file

# Raise it with any change to the outlook's columns, or to the models that fill them.
VERSION = 4
_DIGEST_BYTES = 32


def publish(outlook: Outlook, path: Path) -> None:
    facts = {name: value for name, value in vars(outlook).items() if not isinstance(value, pl.DataFrame)}
    frames = {name: value.write_ipc(None).getvalue() for name, value in vars(outlook).items() if name not in facts}
    header = {"version": VERSION, "facts": facts, "sizes": {name: len(frame) for name, frame in frames.items()}}
    body = b"".join([json.dumps(header).encode(), b"\n", *frames.values()])
    replace_file(path, hashlib.sha256(body).digest() + body)


def load(path: Path, fingerprint: str | None) -> Outlook | None:
    """None if it is missing, damaged, of another version, or not built from the store that has `fingerprint`."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    stream = io.BytesIO(content)
    if stream.read(_DIGEST_BYTES) != hashlib.sha256(memoryview(content)[_DIGEST_BYTES:]).digest():
        return None
    header = json.loads(stream.readline())
    if header["version"] != VERSION or fingerprint not in (None, header["facts"]["fingerprint"]):
        return None
    frames = {name: pl.read_ipc(stream.read(size)) for name, size in header["sizes"].items()}
    return Outlook(**(header["facts"] | frames))

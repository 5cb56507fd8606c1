"""The published outlook: a private cache, which is rebuilt whenever it is in doubt.

A line of JSON and then frames as Arrow IPC, each after its checksum. The pools are in blocks of types, so that
a query about one type reads a small part of the file.
"""

import json
import zlib
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO

import polars as pl

from forecast.outlook.state import Outlook
from storage.db.engine.files import StoreFiles, replace_file
from storage.domain.instance_types import family, select_types

# Raise it with any change to the outlook's columns, or to the models that fill them, shipped ones included.
VERSION = 31
_CHECKSUM_CHARACTERS = 8
_BLOCK_POOLS = 500
_KIND = ["provider", "instance_type", "product"]


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def with_checksum(content: bytes) -> bytes:
    """The content, after its checksum."""
    return _checksum(content) + content


def verified(part: bytes) -> bytes:
    """Undoes `with_checksum`. Raises ValueError if the content has changed since."""
    content = part[_CHECKSUM_CHARACTERS:]
    if _checksum(content) != part[:_CHECKSUM_CHARACTERS]:
        raise ValueError("the cache is damaged")
    return content


def publish(outlook: Outlook, path: Path, like: Path) -> None:
    """Writes the outlook's file, which readers see whole or not at all. It is no more open than the file `like`."""
    facts = {name: value for name, value in vars(outlook).items() if not isinstance(value, pl.DataFrame)}
    frames = {name: value for name, value in vars(outlook).items() if name not in facts}
    pools = frames.pop("pools").with_row_index("position")
    pools = pools.with_columns(block=pl.col("position").min().over("instance_type") // _BLOCK_POOLS)
    # A pool of each type and of each zone tells a query what else there is.
    place = pl.struct("region", "availability_zone", "availability_zone_id")
    frames["sample"] = pools.filter(pl.struct(_KIND).is_first_distinct() | place.is_first_distinct())
    frames |= {f"block {block}": rows for (block,), rows in pools.group_by("block")}
    parts = {name: with_checksum(frame.write_ipc(None).getvalue()) for name, frame in frames.items()}
    header = {"version": VERSION, "facts": facts, "sizes": {name: len(part) for name, part in parts.items()}}
    replace_file(path, b"".join([with_checksum(json.dumps(header).encode() + b"\n"), *parts.values()]), like)


def find(files: StoreFiles, sign_in: str, fingerprint: str | None, patterns: Sequence[str] = ()) -> Outlook | None:
    """The newest outlook of the account that `sign_in` leads to. See `load`."""
    outlooks = (load(path, fingerprint, patterns, sign_in) for path in files.outlooks())
    return next(filter(None, outlooks), None)


def load(path: Path, fingerprint: str | None, patterns: Sequence[str] = (), sign_in: str = "") -> Outlook | None:
    """Reads the outlook. None if it is missing, damaged, of another version, or from a store without `fingerprint`.

    With `patterns`, it has every pool of those types, and only a sample of the others.
    One that was built for an account is given only for a `sign_in` of that account.
    """
    try:
        with path.open("rb") as file:
            return _read(file, fingerprint, patterns, sign_in)
    except (OSError, ValueError):
        return None


def _read(file: IO[bytes], fingerprint: str | None, patterns: Sequence[str], sign_in: str) -> Outlook | None:
    header = json.loads(verified(file.readline()))
    if header["version"] != VERSION or fingerprint not in (None, header["facts"]["fingerprint"]):
        return None
    if header["facts"]["sign_ins"] and sign_in not in header["facts"]["sign_ins"]:
        return None
    sizes = header["sizes"]
    starts = dict(zip(sizes, accumulate(sizes.values(), initial=file.tell()), strict=False))

    def frame(name: str) -> pl.DataFrame:
        file.seek(starts[name])
        return pl.read_ipc(verified(file.read(sizes[name])))

    frames = {name: frame(name) for name in sizes if not name.startswith("block")}
    sample = frames.pop("sample")
    blocks = _blocks_needed(sample, patterns)
    pools = pl.concat([sample.filter(~pl.col("block").is_in(blocks)), *(frame(f"block {n}") for n in blocks)])
    return Outlook(pools.sort("position").drop("position", "block"), **(header["facts"] | frames))


def _blocks_needed(sample: pl.DataFrame, patterns: Sequence[str]) -> list[int]:
    if not patterns:
        return sample["block"].unique().to_list()
    names = []
    for of_product in sample.partition_by("product"):
        known = dict(of_product.select("instance_type", "accelerator").iter_rows())
        # With each type's family, in which a larger size may be cheaper.
        families = set(map(family, select_types(patterns, known)))
        names += [name for name in known if family(name) in families]
    return sample.filter(pl.col("instance_type").is_in(names))["block"].unique().to_list()

"""Finds the availability file that was exported beside a price file, so that importing one brings both."""

import os
from pathlib import Path

from collector.files.sources.inputs import InputFile, file_on_disk
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.provenance import companion_path


def find_due(prices: list[InputFile], read: list[str], exported: list[str]) -> tuple[list[InputFile], list[Notice]]:
    """The companions of these `prices` that are on disk and not `read` yet, and a warning for each that is missing.

    `exported` names the availability files of exports among those that were read.
    """
    paths = {file.name: (file, companion_path(Path(file.name))) for file in prices}
    seen = set(map(os.path.realpath, read))
    # In an archive, under another name or through a pipe, it can't be told by its path.
    came_otherwise = set(map(os.path.realpath, exported)) - {os.path.realpath(path) for _, path in paths.values()}
    found, notices = [], []
    for name, (file, path) in paths.items():
        if os.path.realpath(path) in seen:
            continue
        if file.is_on_disk and os.path.isfile(path):  # noqa: PTH113 (never raises)
            seen.add(os.path.realpath(path))
            found.append(file_on_disk(path))
        elif not came_otherwise:
            message = (
                f"{name} was exported together with an availability file, which is missing. "
                f"Import that too: its name is like {path.name if file.is_on_disk else 'prices.availability.parquet'}."
            )
            notices.append(Notice(Code.AVAILABILITY_MISSING, message))
    return found, notices

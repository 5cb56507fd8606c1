"""Answers `forecast backup`."""

import polars as pl

from spotcast.commands.backup import Request
from spotcast.render.answer import Answer
from spotcast.service.service import Service
from storage.db.maintenance.backup import back_up
from storage.domain import times
from storage.domain.errors import BadInput, plural


def run(request: Request, service: Service) -> Answer:
    """Makes the copy, and gives its name and size."""
    if request.file.is_dir():
        raise BadInput(f"{request.file} is a folder. Give the name of a new file.")
    with service.bar("Copying"):
        contents = back_up(service.store.database, request.file)
    size = request.file.stat().st_size
    summary = f"Wrote {request.file} ({size / 1e6:,.1f} MB), and read back its {plural(contents.records, 'record')}."
    rows = pl.DataFrame({"file": str(request.file), "bytes": size, "records": contents.records})
    return Answer(times.now(), contents.simulated, rows, summary=summary, table=[summary])

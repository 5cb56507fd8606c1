"""Answers `forecast restore`."""

import polars as pl

from spotcast.commands.restore import Request
from spotcast.render.answer import Answer
from spotcast.render.numbers import moment
from spotcast.service.service import Service
from storage.db.maintenance.backup import restore
from storage.domain import times
from storage.domain.errors import plural


def run(request: Request, service: Service) -> Answer:
    """Restores the backup, and says what it holds and where the old database is."""
    now = times.now()
    with service.bar("Restoring"):
        restored = restore(service.store.database, request.file, service.demo, now)

    contents, kept = restored.contents, restored.kept
    summary = (
        f"Restored {plural(contents.records, 'record')} of {plural(contents.pools, 'pool')} "
        f"to {service.files.database}."
    )
    if contents.last_record_at is not None:
        summary += f" The newest is from {moment(contents.last_record_at, request.tz)}."
    if kept:
        summary += f" What was there is kept as {kept}."
    row = {
        "file": str(request.file),
        "database": str(service.files.database),
        "records": contents.records,
        "pools": contents.pools,
        "last_record_at": contents.last_record_at,
        "kept": str(kept) if kept else None,
    }
    rows = pl.DataFrame([row], schema_overrides={"last_record_at": pl.Int64, "kept": pl.String})
    return Answer(now, contents.simulated, rows, summary=summary, table=[summary])

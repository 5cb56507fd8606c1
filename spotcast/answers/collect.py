"""Answers `forecast collect`."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import polars as pl

from spotcast.commands.collect import Request
from spotcast.render.answer import IN_PART, Answer
from spotcast.render.numbers import count
from spotcast.render.tables import PROVIDER_AND_REGION, Column, grid, number_column
from spotcast.render.text import Prose
from spotcast.service.public_prices import source_note
from spotcast.service.service import Service, collection_request
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural


def run(request: Request, service: Service) -> Answer:
    """Collects, and gives a row for each region. A region that fails costs only itself."""
    wanted = replace(collection_request(request.scope), since=request.period_until(times.now(), request.since))
    report = service.collect(wanted)
    report.check_types(wanted)
    if not report.failed_wholly:
        trained = service.train()
        if service.published():  # nothing new came, or a query was quicker
            service.refit(trained=trained)
    schema = {
        "provider": pl.String,
        "region": pl.String,
        "records": pl.Int64,
        "new_records": pl.Int64,
        "error": pl.String,
    }
    rows = pl.DataFrame(map(asdict, report.regions), schema)
    summary = f"Stored {plural(int(rows['new_records'].sum()), 'new record')}."
    notices = [*request.notices, *report.notices]
    if service.public:
        held = service.store.holdings()
        collected = held.coverage.join(rows, ["provider", "region"], "semi")
        notices += source_note(collected, held.attempts, times.now())
    answer = Answer(times.now(), service.demo, rows, notices, summary, _table(rows, summary))
    if not report.failed:
        return answer
    failed = f"Collecting failed in {len(report.failed)} of {len(report.regions)} regions."
    if report.failed_wholly:
        return replace(answer, exit_status=1, error=Notice(Code.COLLECTION_FAILED, failed))
    return replace(
        answer, exit_status=IN_PART, error=Notice(Code.COLLECTION_FAILED, f"{failed} Everything else was stored.")
    )


def _table(rows: pl.DataFrame, summary: str) -> Iterator[str]:
    columns = [
        PROVIDER_AND_REGION,
        number_column("Read", "records", count),
        number_column("New", "new_records", count),
        Column("Result", lambda row: "failed" if row["error"] else "ok", is_number=False),
    ]
    yield Prose(summary)
    yield grid(rows, columns)

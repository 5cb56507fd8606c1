"""Getting prices in, and saying what is stored."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl

from collector.files.reader import read_price_file
from collector.report import Request
from spotcast.answer import Answer
from spotcast.service import Service
from storage import times
from storage.frames import POOL_FIELDS, SPOT_PRICES
from storage.problems import BadInput, Notice, source_unavailable

IN_PART = 4

_COUNT, _TEXT = pl.Int64(), pl.String()
_COLLECTED = pl.Schema({"provider": _TEXT, "region": _TEXT, "records": _COUNT, "new_records": _COUNT, "error": _TEXT})
_IMPORTED = pl.Schema(
    {"file": _TEXT}
    | dict.fromkeys(["records", "new_records", "pools", "regions", "first_record_at", "last_record_at"], _COUNT)
    | {"error": _TEXT}
)


def collect(service: Service, request: Request, notices: Sequence[Notice]) -> Answer:
    report = service.collect(request)
    rows = pl.DataFrame(map(asdict, report.regions), _COLLECTED)
    report.check_types(request)
    status, error = 0, None
    if report.failed:
        in_part = not report.failed_wholly
        failed = f"Collecting failed in {len(report.failed)} of {len(report.regions)} regions."
        status = IN_PART if in_part else 1
        error = Notice("collection_failed", f"{failed} Everything else was stored." if in_part else failed)
    return Answer(times.now(), service.demo, rows, [*notices, *report.notices], exit_status=status, error=error)


def import_files(service: Service, paths: Sequence[Path], account: str | None) -> Answer:
    rows, notices, refusals = [], [], []
    for path in paths:
        try:
            row, file_notices = _import_file(service, path, account)
        except _Unreadable as refusal:
            row, file_notices = {"error": str(refusal)}, []
            refusals.append(str(refusal))
        rows.append(row | {"file": str(path)})
        notices += file_notices
    if len(refusals) == len(paths):
        raise BadInput("\n".join(refusals))
    error = Notice("file_refused", "\n".join(refusals)) if refusals else None
    frame = pl.DataFrame(rows, _IMPORTED)
    return Answer(times.now(), False, frame, notices, exit_status=IN_PART if refusals else 0, error=error)


class _Unreadable(Exception):
    """One file's fault, unlike a fault of the database, which ends the whole import."""


def _import_file(service: Service, path: Path, account: str | None) -> tuple[dict[str, object], list[Notice]]:
    with service.bar(f"Importing {path.name}") as progress:
        try:
            file, notices = read_price_file(path, account, times.now())
        except BadInput as error:
            raise _Unreadable(error) from error
        records = file.records
        added = service.store.add_file(file, times.now(), progress) if records.height else 0
    return {
        "records": records.height,
        "new_records": added,
        "pools": records.n_unique(POOL_FIELDS),
        "regions": records["region"].n_unique(),
        "first_record_at": records["time"].min(),
        "last_record_at": records["time"].max(),
    }, notices


def backup(service: Service, file: Path) -> Answer:
    service.store.database.copy_to(file)
    return Answer(times.now(), service.demo, pl.DataFrame({"file": str(file), "bytes": file.stat().st_size}))


def status(service: Service, max_age: int) -> Answer:
    service.keep_demo_current()
    inventory, now = service.store.inventory(), times.now()
    attempts = inventory.attempts
    tried = attempts.filter(part=SPOT_PRICES).select("provider", "region", "error", last_success_at="succeeded_at")
    rows = inventory.regions.join(tried, ["provider", "region"], "full", coalesce=True).sort("provider", "region")
    rows = rows.select(
        "provider",
        "region",
        pl.col("instance_types", "pools", "records").fill_null(0),
        "first_record_at",
        "last_record_at",
        "price_checked_at",
        (pl.col("price_checked_at") >= now - max_age).fill_null(False).alias("fresh"),
        "last_success_at",
        "error",
    )
    extras = attempts.filter(pl.col("part") != SPOT_PRICES).drop_nulls("error")
    notices = [
        source_unavailable(part, regions, cause)
        for part, cause, regions in extras.group_by("part", "error", maintain_order=True).agg("region").iter_rows()
    ]
    if not rows["records"].sum():
        message = "No prices are stored yet. Run `forecast collect` or `forecast import FILE`, or try --demo."
        notices.append(Notice("no_prices", message))
    return Answer(now, inventory.simulated, rows, notices)

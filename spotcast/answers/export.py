"""Answers `forecast export`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl
from rich.filesize import decimal

from collector.report import Progress
from spotcast.commands.export import Request
from spotcast.render.answer import Answer
from spotcast.render.export_files import Target, check_target, remove_earlier, write_export
from spotcast.render.hints import explain
from spotcast.render.numbers import evidence_counts
from spotcast.service.service import Service
from storage.db.export import availability
from storage.db.export.records import COLUMNS, Export
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, plural
from storage.domain.instance_types import by_family, matching_types, normalise_patterns, select_types, unknown_type
from storage.domain.provenance import companion_path

_FIELDS = ["file", "records", "pools", "bytes", "probes"]


def run(request: Request, service: Service) -> Answer:
    """Writes the files, and gives a row for each."""
    prices = Target(request.file, COLUMNS, request.partition)
    check_target(prices)  # before any work, and again once we know whether the prices are simulated
    patterns, notices = normalise_patterns(request.only)

    service.keep_demo_current()
    export = Export(service.store.database, lambda types: _choose(types, patterns, notices))
    prices = prices._replace(simulated=export.simulated)
    check_target(prices)
    companion = Target(companion_path(request.file), availability.COLUMNS, simulated=export.simulated)
    has_evidence = export.evidence.expected_rows > 0
    if not export.records and not has_evidence:
        why = explain(notices[-1]) if notices else "Run `forecast collect` or `forecast import FILE`."
        reason = Notice(Code.NO_PRICES, f"There is nothing to export. {why}")
        no_rows = pl.DataFrame(schema=_FIELDS)
        return Answer(times.now(), export.simulated, no_rows, exit_status=NoAnswer.exit_status, error=reason)

    with service.bar("Exporting") as progress:
        total = export.records + export.evidence.expected_rows
        parts = []
        if export.records:
            parts.append((prices, _with_progress(export.batches(), progress, 0, total)))
        if has_evidence:
            check_target(companion)
            parts.append((companion, _with_progress(export.evidence.batches(), progress, export.records, total)))
        sizes = write_export(parts, like=service.files.database)

    if others := export.evidence.accounts_left_out:
        message = (
            f"The probes and runs of {plural(others, 'other AWS account')} are left out. "
            "Export with each one's credentials, or keep them all with `forecast backup`."
        )
        notices.append(Notice(Code.OTHER_ACCOUNTS, message))
    if not export.records:
        notices.append(Notice(Code.NO_PRICES, f"There are no prices to export, so {prices.path} was not written."))
    if not has_evidence and remove_earlier(companion):
        message = f"Deleted {companion.path}, which was part of the export that this one replaces."
        notices.append(Notice(Code.AVAILABILITY_REMOVED, message))
    written = list(_written(export, prices.path, companion.path, sizes))
    rows = pl.DataFrame([row for row, _ in written], _FIELDS, orient="row")
    sentences = [sentence for _, sentence in written]
    return Answer(times.now(), export.simulated, rows, notices, " ".join(sentences), sentences)


def _choose(types: pl.DataFrame, patterns: Sequence[str], notices: list[Notice]) -> list[str]:
    """The names of the types to export. Adds a notice for each pattern that matches none."""
    known = by_family(types["instance_type"].unique())
    if not patterns:
        return list(known)
    known.update(types.select("instance_type", "accelerator").drop_nulls().iter_rows())
    for pattern in patterns:
        if not matching_types(pattern, known):
            notices.append(unknown_type(f"No prices are stored for {pattern!r}.", pattern, known))
    return list(select_types(patterns, known))


def _written(
    export: Export, file: Path, companion: Path, sizes: Sequence[int]
) -> Iterator[tuple[tuple[object, ...], str]]:
    """Each file's row and sentence."""

    def sentence(contents: str, path: Path, size: int) -> str:
        return f"Wrote {contents} to {path} ({decimal(size)})."

    if export.records:
        contents = f"{plural(export.records, 'record')} of {plural(export.pools.height, 'pool')}"
        yield (str(file), export.records, export.pools.height, sizes[0], 0), sentence(contents, file, sizes[0])
    if export.evidence.expected_rows:
        probes = export.evidence.probes
        contents = evidence_counts(probes, export.evidence.runs)
        yield (str(companion), 0, 0, sizes[-1], probes), sentence(contents, companion, sizes[-1])


def _with_progress(
    batches: Iterable[pl.DataFrame], progress: Progress, done: int, total: int
) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield batch
        done += batch.height
        progress(done, total)

"""Imports price and availability files. One that is refused changes nothing, and doesn't stop the others."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from collector.files.checks.availability import EvidenceFile
from collector.files.checks.checker import Checker
from collector.files.checks.pools import count_pools
from collector.files.checks.spool import Spool, scratch_database
from collector.files.columns import headings, qualifiers
from collector.files.context import TABLE, Chunk, Hints, NotPrices, Refused
from collector.files.formats import detection
from collector.files.sources import companions
from collector.files.sources.archives import Member, members
from collector.files.sources.inputs import InputFile, find_inputs
from collector.report import Progress, no_progress
from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from storage.domain import times
from storage.domain.errors import Notice
from storage.domain.evidence import Evidence

# Of the progress bar.
_READING_SHARE = 0.6
_SPAN = "SELECT min(time), max(time) FROM records"


@dataclass(frozen=True)
class Outcome:
    """What came of importing one file: its counts, or the reason why it was refused."""

    file: str
    records: int | None = None
    new_records: int | None = None
    bad_rows: int | None = None
    pools: int | None = None
    regions: int | None = None
    first_record_at: int | None = None
    last_record_at: int | None = None
    error: str | None = None
    probes: int | None = None
    new_probes: int | None = None
    evidence: EvidenceFile | None = None
    new_runs: int = 0
    has_companion: bool = False
    is_companion: bool = False
    passed_over: bool = False  # it was only found beside price files, and is none
    notices: list[Notice] = field(default_factory=list)
    sources: Mapping[str, str] = field(default_factory=dict)  # what the file calls each field
    first_rows: pl.DataFrame = field(default_factory=pl.DataFrame)


def import_all(
    store: Store, words: Sequence[str], hints: Hints, bar: Callable[[str], AbstractContextManager[Progress]]
) -> tuple[list[Outcome], list[Notice]]:
    """Imports every file that the words name: paths, folders, globs, URLs, or `-` for standard input.

    An export's availability file comes along with its prices. The notices are for those that are missing.
    """
    importer, outcomes, exports = Importer(store, hints), [], []
    for word in words:
        try:
            files = find_inputs(word)
        except Refused as refusal:
            outcomes.append(Outcome(_printable(word), error=refusal.about(_printable(word))))
            continue
        for n, file in enumerate(files, 1):
            label = f"Importing {file.name[-50:]}"
            if len(files) > 1:
                label += f" ({n} of {len(files)})"
            with bar(label) as progress:
                results = list(importer.run(file, progress))
            outcomes += results
            if any(outcome.has_companion for outcome in results):
                exports.append(file)
    read, exported = [one.file for one in outcomes], [one.file for one in outcomes if one.is_companion]
    due, notices = companions.find_due(exports, read, exported)
    for file in due:
        with bar(f"Importing {file.name[-50:]}") as progress:
            outcomes += Importer(store, replace(hints, columns={}, at=None)).run(file, progress)
    return outcomes, notices


class Importer:
    """Takes each input file through the stages: unpack, parse, check, store."""

    def __init__(self, store: Store, hints: Hints) -> None:
        self._store, self._hints = store, hints
        self._own_label = store.own_label()
        self._files = store.database.files
        # A dry run doesn't even make the store's folder, and needs no right to write there.
        if hints.dry_run and not (self._files.exists() and os.access(self._files.database.parent, os.W_OK)):
            self._files = StoreFiles(Path(tempfile.gettempdir(), "spotcast"))
        self._scratch = self._files.database.parent

    def run(self, file: InputFile, progress: Progress) -> Iterator[Outcome]:
        """One outcome for the file, or one for each file in it if it is an archive."""

        def reading(done: float, total: float) -> None:
            progress(_READING_SHARE * done / total, 1)

        def storing(done: float, total: float) -> None:
            progress(_READING_SHARE + (1 - _READING_SHARE) * done / total, 1)

        with scratch_database(self._files) as database:
            if len(file.parts) > 1:
                chunks = self._chunks_of_parts(file, reading)
                yield self._import(file.name, chunks, Spool(database), file.was_named, storing)
                return
            (part,), is_empty = file.parts, True
            try:
                with part.open() as opened:
                    for member in members(opened, self._scratch, reading):
                        name, is_empty = part.name + member.path, False
                        was_named = file.was_named and not member.path
                        chunks = self._chunks(name, member, reading)
                        yield self._import(name, chunks, Spool(database), was_named, storing)
                if is_empty:
                    raise Refused("the archive holds no files.")
            except Refused as refusal:
                yield Outcome(file.name, error=refusal.about(file.name))

    def _chunks_of_parts(self, file: InputFile, progress: Progress) -> Iterator[Chunk]:
        """The rows of a partitioned data set, whose places name the part."""
        for done, part in enumerate(file.parts):
            progress(done, len(file.parts))
            name = part.name.removeprefix(file.name).lstrip("/\\")
            try:
                with part.open() as opened:
                    for member in members(opened, self._scratch, no_progress):
                        for chunk in self._chunks(part.name, member, no_progress):
                            yield replace(chunk, place_of=partial(_place_in_part, name, chunk))
            except Refused as refusal:
                raise Refused(refusal.about(name)) from refusal

    def _chunks(self, name: str, member: Member, progress: Progress) -> Iterator[Chunk]:
        # A partitioned data set keeps some columns in its folders' names, such as region=us-east-1.
        in_path, folders = {}, {}
        for key, value in re.findall(r"([^/\\=]+)=([^/\\]+)(?=[/\\])", name):
            for known in headings.fields_of([key], Hints()) & headings.FOLDER_FIELDS:
                in_path[known], folders[known] = pl.lit(unquote(value)), f"the folders {key}="
            if qualifiers.are_markets([value]):
                in_path[TABLE] = pl.lit(value)
        for chunk in detection.chunks(member.content, self._hints, progress):
            missing = {known: value for known, value in in_path.items() if known not in chunk.rows.columns}
            yield replace(chunk, rows=chunk.rows.with_columns(**missing), sources={**folders, **chunk.sources})

    def _import(self, name: str, chunks: Iterable[Chunk], spool: Spool, was_named: bool, progress: Progress) -> Outcome:
        name = _printable(name)
        checker = Checker(self._hints, self._own_label, spool, times.now())
        try:
            for chunk in chunks:
                checker.add(chunk)
            checked = checker.finish(name)
        except Refused as refusal:
            passed_over = isinstance(refusal, NotPrices) and not was_named
            return Outcome(name, error=refusal.about(name), passed_over=passed_over)
        new = None if self._hints.dry_run else 0
        outcome = Outcome(name, 0, new, checker.bad_rows, 0, 0, probes=0, new_probes=new, notices=checked.notices)
        outcome = replace(outcome, has_companion=checked.has_companion, is_companion=checked.is_companion)
        outcome = replace(outcome, sources=checker.sources, first_rows=checker.first_rows())
        if checked.prices:
            pools = checked.prices.pools
            if self._hints.dry_run:
                added, (first, last) = None, spool.query(_SPAN, pools.select("pool")).row(0)
            else:
                added, (first, last) = self._store.add_file(checked.prices, times.now(), progress)
            outcome = replace(
                outcome,
                records=int(pools["records"].sum()),
                new_records=added,
                pools=count_pools(pools),
                regions=pools["region"].n_unique(),
                first_record_at=first,
                last_record_at=last,
            )
        if checked.evidence and self._hints.dry_run:
            return replace(outcome, probes=checked.evidence.probes, evidence=checked.evidence)
        if checked.evidence:
            outcome = self._store_evidence(checked.evidence, outcome, no_progress if checked.prices else progress)
        return outcome

    def _store_evidence(self, file: EvidenceFile, outcome: Outcome, progress: Progress) -> Outcome:
        done = new_probes = new_runs = 0
        for batch in file.batches:
            if batch.probes.height:
                new_probes += self._store.add_evidence("import", Evidence(probes=batch.probes), times.now())
            if batch.runs.height:
                new_runs += self._store.add_evidence("import", Evidence(runs=batch.runs), times.now())
            done += batch.probes.height + batch.runs.height
            progress(done, file.probes + file.runs)
        return replace(outcome, probes=file.probes, new_probes=new_probes, evidence=file, new_runs=new_runs)


def _place_in_part(name: str, chunk: Chunk, index: int) -> str:
    return f"{name}, {chunk.place_of(index)}"


def _printable(name: str) -> str:
    """A file's name in another encoding can't be stored or printed as it is."""
    return name.encode(errors="replace").decode()

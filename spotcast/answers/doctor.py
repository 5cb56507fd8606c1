"""Answers `forecast doctor`.

It creates no file, though boto3 may renew its own token. A feed whose address may be in a wrong setting is skipped, and
its default is not tried instead.
"""

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

import polars as pl

from collector.findings import FAILED, WARNING, Check, Finding
from collector.redaction import redact
from collector.threads import in_background
from spotcast.commands.doctor import Request
from spotcast.config.salvage import salvage_settings
from spotcast.render.answer import Answer
from spotcast.render.checklist import Checklist
from spotcast.render.text import Prose
from spotcast.service.service import Service, collection_request
from storage.db.engine.files import StoreFiles
from storage.db.maintenance.health import State, examine
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural

_DATABASE_SECONDS = 3
_LIBRARIES = ("spotcast", "boto3", "botocore", "duckdb", "polars")
# They change where calls go. Only their names are shown, since a value may hold a password.
_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "AWS_ENDPOINT_URL", "AWS_CA_BUNDLE")


def run(request: Request, service: Service) -> Answer:
    """Gives a row for each check. It fails only if something that is required does."""
    database = in_background(lambda: _check_database(service.files))
    clouds = service.check_clouds(collection_request(request.scope))
    findings = [_versions(), *_check_settings(request), database.result(), *clouds]
    findings = [replace(one, detail=redact(one.detail), remedy=one.remedy and redact(one.remedy)) for one in findings]

    failed = list(dict.fromkeys(one.check for one in findings if one.status == FAILED))
    summary = f"Required, and not working: {', '.join(failed)}." if failed else "Everything that is required works."
    if warnings := sum(one.status == WARNING for one in findings):
        summary += f" {plural(warnings, 'optional check')} failed."
    schema = {"check": pl.String, "status": pl.String, "required": pl.Boolean, "detail": pl.String, "remedy": pl.String}
    rows = pl.DataFrame(map(asdict, findings), schema)
    answer = Answer(times.now(), False, rows, summary=summary, table=_table(summary, findings))
    if failed:
        return replace(
            answer, exit_status=1, error=Notice(Code.CHECK_FAILED, f"{plural(len(failed), 'required check')} failed.")
        )
    return answer


def _versions() -> Finding:
    parts = [f"{name} {version(name)}" for name in _LIBRARIES]
    parts.append(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    return Check("versions").passed(", ".join(parts))


def _check_settings(request: Request) -> list[Finding]:
    check = Check("settings", required=True)
    _, problems = salvage_settings({"config": request.config})
    if problems:
        remedy = "Correct or remove it. The other checks ran without that variable, or without all of that file."
        return [check.failed(problem.rstrip("."), remedy) for problem in problems]
    keys = {key for source in request.settings.sources for key in source.written}
    keys |= {name for name in os.environ if name.upper().startswith(_NETWORK_VARIABLES)}
    return [check.passed(f"set: {', '.join(sorted(keys))}" if keys else "all are the defaults")]


def _check_database(files: StoreFiles) -> Finding:
    check, path = Check("database", required=True), files.database
    health = examine(files, _DATABASE_SECONDS)
    if health.state is State.MISSING:
        return check.passed(f"{path} is missing. The first collection or import creates it")
    if health.state in (State.SOUND, State.PARTLY_READ):
        read = "read whole" if health.state is State.SOUND else "too large to read whole here; no damage so far"
        return check.passed(f"{path}: format {health.format}, {path.stat().st_size / 1e6:,.1f} MB, {read}")
    cause, remedy = {
        State.LOCKED: (
            "is locked by another program",
            "Close it: it may be a duckdb shell. Or wait, if spotcast is busy.",
        ),
        State.DAMAGED: ("is damaged", "Put a backup in its place with `forecast restore FILE`."),
        State.TOO_NEW: ("has a newer format than this spotcast reads", "Upgrade spotcast, or choose another --db."),
        State.NOT_OURS: ("is not a spotcast database", "Choose another --db. If it was one, `forecast restore FILE`."),
        State.UNREADABLE: ("can't be read", "Check its permissions and its folder's, or choose another --db."),
        State.UNWRITABLE: ("is not writable", "Check its permissions and its folder's, or choose another --db."),
        State.DISK_FULL: ("is on a full disk", "Free some space, or choose another --db."),
    }[health.state]
    return check.failed(f"{path} {cause}", remedy)


def _table(summary: str, findings: Sequence[Finding]) -> Iterator[str]:
    yield Prose(summary)
    yield Checklist.of(findings)

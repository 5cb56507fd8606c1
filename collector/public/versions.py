"""Gets the catalogue's newest version with its date, and then any earlier ones."""

import hashlib
import queue
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from collector.failures import CallFailed
from collector.public import remote, thinning
from collector.public.downloads import Downloads, LastCheck
from collector.public.layout import Refused, check_whole, read_rows
from collector.public.remote import Commit
from collector.report import Access, Progress
from collector.threads import interleave
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.errors import plural
from storage.domain.times import HOUR, MINUTE, iso, spell_duration

# It is rebuilt four times a day, so one that is this old has missed eight turns.
FROZEN_AFTER = SILENCE_LIMIT
# For five minutes after a commit, GitHub may still serve the version before it.
_CACHED_FOR = 10 * MINUTE
_AT_ONCE = 6
_LONGEST_WAIT = 10 * MINUTE
_LONGEST_WAIT_OF_QUERY = MINUTE


@dataclass(frozen=True)
class Newest:
    """The newest version, and what was learnt while getting it."""

    rows: pl.DataFrame
    check: LastCheck
    previous_time: int | None = None  # of the version that was newest at the last check
    fetched: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # earlier versions, by commit
    is_from_cache: bool = False  # the last check was recent enough, so nothing was asked
    is_mirrored: bool = False  # GitHub is limiting us, so no earlier version can be had

    @property
    def earlier(self) -> list[Commit]:
        """The versions before it, oldest first."""
        return [Commit(*commit) for commit in self.check.commits[:-1] if commit[0] < self.check.time]


def get_newest(access: Access, last: LastCheck | None, last_rows: pl.DataFrame | None, now: int) -> Newest:
    """Downloads it, unless it is the one in `last_rows`. Raises CallFailed if it can't be had or trusted."""
    addresses = (access.public_url, access.public_history_url)
    if last is None or last_rows is None or last.addresses[0] != access.public_url:
        last = last_rows = None
    elif access.is_query and last.addresses == addresses and 0 <= now - last.checked_at < HOUR:
        _check_date(last.time, now)
        return Newest(last_rows, last, is_from_cache=True)

    content, modified_at, conditions, is_mirrored = remote.fetch_newest(
        access.public_url, access.timeout, last.conditions if last else {}
    )
    # Listed second, so that the file can't be newer than the list.
    commits, list_failure = _list_commits(access)
    if is_mirrored:
        # The mirror can be behind. Its file is not that of a later commit, and never replaces a newer one of ours.
        known_until = (modified_at or now) + _CACHED_FOR
        if last and last.is_dated and last.time > known_until:
            content, modified_at, known_until = None, None, last.time
        commits = [commit for commit in commits if commit.time <= known_until]
    elif commits and now - commits[-1].time < _CACHED_FOR and not (last and last.time == commits[-1].time):
        with suppress(CallFailed):
            content, conditions = remote.fetch_version(access.public_url, commits[-1], access.timeout), {}

    if content is None:
        assert last
        assert last_rows is not None
        rows, name = last_rows, last.name
    else:
        rows, name = read_rows(content), hashlib.sha256(content).hexdigest()

    if commits:
        its_time, is_dated = commits[-1].time, True
    elif last and name == last.name:  # a mirror may upload a frozen file anew every day
        its_time, is_dated = last.time, last.is_dated
    else:
        its_time, is_dated = modified_at or now, modified_at is not None
    _check_date(its_time, now)
    if modified_at:
        _check_date(modified_at, now)
    fetched = {}
    if last and now - last.time <= FROZEN_AFTER:
        check_whole(rows, last_rows)
    else:
        fetched = {} if is_mirrored else _fetch_previous(commits, access)
        check_whole(rows, next(iter(fetched.values()), None))

    listed = [(commit.time, commit.sha) for commit in commits]
    check = LastCheck(addresses, now, name, min(its_time, now), is_dated, conditions, listed, list_failure)
    return Newest(rows, check, last.time if last else None, fetched, is_mirrored=is_mirrored)


def _list_commits(access: Access) -> tuple[list[Commit], str | None]:
    """The versions, or else why there are none."""
    if not access.public_history_url:
        return [], None
    try:
        return remote.list_commits(access.public_url, access.public_history_url, access.timeout / 2), None
    except CallFailed as failure:
        return [], f"the list of the catalogue's versions {failure}"


def _check_date(its_time: int, now: int) -> None:
    if now - its_time > FROZEN_AFTER:
        raise Refused(f"is frozen: it has not changed since {iso(its_time)}, {spell_duration(now - its_time)} ago")
    if its_time > now + HOUR:
        raise Refused(f"is dated {iso(its_time)}, which by this machine's clock is in the future")


def _fetch_previous(commits: Sequence[Commit], access: Access) -> dict[str, pl.DataFrame]:
    """The version before the newest, if it can be had, to judge that one against."""
    if len(commits) > 1:
        with suppress(CallFailed):
            return {
                commits[-2].sha: read_rows(remote.fetch_version(access.public_url, commits[-2], access.timeout / 2))
            }
    return {}


def within_allowance(
    commits: Sequence[Commit], needed: Sequence[Commit], newest: Newest, downloads: Downloads
) -> list[Commit]:
    """Those of the needed versions that are on disk, and those that this collection should download."""
    missing = [commit for commit in needed if not downloads.has(commit.sha)]
    if newest.is_from_cache:
        chosen = thinning.daily(commits, missing, newest.check.time)
    else:
        chosen = thinning.choose(commits, missing, newest.check.time, is_first=newest.previous_time is None)
    return [commit for commit in needed if commit in chosen or commit not in missing]


def get_earlier(
    commits: Sequence[Commit], newest: Newest, is_wanted: pl.Expr, downloads: Downloads, access: Access, bar: Progress
) -> tuple[dict[int, pl.DataFrame], str | None]:
    """The wanted rows of as many versions as can be had, by their times, and why any others couldn't."""
    waiting: queue.SimpleQueue[Commit] = queue.SimpleQueue()
    for commit in sorted(commits, reverse=True):  # the latest matter most to a forecast
        waiting.put(commit)
    longest_wait = _LONGEST_WAIT_OF_QUERY if access.is_query else _LONGEST_WAIT
    deadline = time.monotonic() + longest_wait
    failures: list[CallFailed] = []
    if newest.is_mirrored:
        failures.append(CallFailed("is rate limited, and the mirror has only the newest. Try in an hour", denied=True))

    def download(commit: Commit) -> pl.DataFrame | None:
        rows = newest.fetched.get(commit.sha)
        if rows is None:
            # After a rate limit or a timeout, more requests would only make it worse.
            if time.monotonic() > deadline or any(failure.denied or failure.unreachable for failure in failures):
                return None
            rows = read_rows(remote.fetch_version(access.public_url, commit, access.timeout))
        downloads.keep_rows(commit.sha, rows)
        return rows

    def read(commit: Commit) -> Iterator[tuple[int, pl.DataFrame]]:
        rows = downloads.rows(commit.sha)
        try:
            if rows is None:
                rows = download(commit)
            if rows is not None:
                check_whole(rows, newest.rows)
                yield commit.time, rows.filter(is_wanted)
        except CallFailed as failure:
            failures.append(failure)

    def work() -> Iterator[tuple[int, pl.DataFrame]]:
        with suppress(queue.Empty):
            while True:
                yield from read(waiting.get_nowait())

    found: dict[int, pl.DataFrame] = {}
    for batch in interleave([work() for _ in range(_AT_ONCE)]):
        found.update(batch)
        bar(len(found) + 1, len(commits) + 2)
    missing = len({commit.time for commit in commits}) - len(found)
    if not missing:
        return found, None
    cause = f"One {failures[0]}" if failures else f"They took over {spell_duration(longest_wait)}"
    return found, f"{missing} of the catalogue's {plural(len(commits), 'earlier version')} could not be read. {cause}"

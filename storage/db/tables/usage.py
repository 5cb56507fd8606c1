"""SQL for the account's own usage: its sightings, and the probes and runs that are kept in step with them."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, fetch_int, register
from storage.db.tables import evidence
from storage.db.tables.accounts import OURS
from storage.domain.evidence import RUNNING, Evidence
from storage.domain.frames import OWN_ACCOUNT
from storage.domain.times import DAY, MINUTE, Interval
from storage.domain.usage import REFUSED, SPOT_REQUEST, SPOT_REQUESTS, Sighting, Site, Usage, UsageHeld, runs_of

_SIGHTINGS = pl.Schema(
    dict.fromkeys(["provider", "region", "subject", "kind", *Site._fields], pl.String())
    | dict.fromkeys(["time", "source", "requested", "available"], pl.Int64())
)
# Two sources that tell of a refusal in one place within this time mean the same one.
_SAME_REFUSAL = MINUTE
# By then no source remembers the launch that would show an instance to have been spot.
_UNPLACED_LIFETIME = 100 * DAY

_OUR_SIGHTINGS = f"(SELECT * EXCLUDE (owner) FROM sightings WHERE owner = {OURS})"
_OUR_READING = f"(FROM usage_read WHERE owner = {OURS})"
_REFUSALS = f"(FROM {_OUR_SIGHTINGS} WHERE provider = $provider AND region = $region AND kind = '{REFUSED}')"
# Each spot request is for one instance, so those made together add up.
_PROBES = f"""
    SELECT provider, instance_type, region, zone AS availability_zone, zone_id AS availability_zone_id,
        '{OWN_ACCOUNT}' AS account, time, sum(requested)::BIGINT AS requested, max(available) AS available
    FROM (FROM {_REFUSALS} WHERE time BETWEEN $since AND $until) this
    ANTI JOIN (FROM {_REFUSALS} WHERE time BETWEEN $since - {_SAME_REFUSAL} AND $until + {_SAME_REFUSAL}) better
        ON better.instance_type = this.instance_type AND better.source < this.source
        AND better.time BETWEEN this.time - {_SAME_REFUSAL} AND this.time + {_SAME_REFUSAL}
        AND coalesce(better.zone_id = this.zone_id, better.zone = this.zone, true)
    GROUP BY provider, instance_type, region, zone, zone_id, time, if(source = {SPOT_REQUEST}, '', subject)
"""


def held(connection: DuckDBPyConnection, provider: str) -> UsageHeld:
    """How far each part has been read, and which spot requests have had to wait."""
    covered: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    intervals = f"SELECT region, part, since, until FROM {_OUR_READING} WHERE provider = ?"
    for region, part, since, until in fetch(connection, intervals, [provider]).iter_rows():
        covered[region, part].append((since, until))
    waits = f"SELECT subject, max(time) FROM {_OUR_SIGHTINGS} WHERE (provider, kind, source) = (?, ?, ?) GROUP BY ALL"
    return UsageHeld(dict(covered), dict(fetch(connection, waits, [provider, REFUSED, SPOT_REQUEST]).iter_rows()))


def add(connection: DuckDBPyConnection, batches: Sequence[Usage], now: int) -> None:
    """Stores sightings, and replaces the probes and runs that they change."""
    by_region: dict[tuple[str, str], list[Usage]] = defaultdict(list)
    for batch in batches:
        by_region[batch.provider, batch.region].append(batch)
    for (provider, region), of_region in by_region.items():
        _add_region(connection, provider, region, of_region)
    forget_unplaced = """
        DELETE FROM sightings
        WHERE time < ? AND subject NOT IN (SELECT subject FROM sightings WHERE instance_type IS NOT NULL)
    """
    connection.execute(forget_unplaced, [now - _UNPLACED_LIFETIME])


def _add_region(connection: DuckDBPyConnection, provider: str, region: str, batches: Sequence[Usage]) -> None:
    sightings = [sighting for batch in batches for sighting in batch.sightings]
    instances = {sighting.subject for sighting in sightings if sighting.kind != REFUSED}
    refusal_times = [sighting.time for sighting in sightings if sighting.kind == REFUSED]
    if any(batch.part == SPOT_REQUESTS for batch in batches):
        instances |= _thought_running(connection, provider, region)
    if not sightings and not instances:
        _replace_covered(connection, batches)
        return

    # Imports share those tables, so only the rows that the earlier sightings led to are taken out.
    before = _derive(connection, provider, region, instances, refusal_times)
    _insert(connection, provider, region, sightings)
    _replace_covered(connection, batches)
    evidence.remove(connection, before)
    evidence.add(connection, _derive(connection, provider, region, instances, refusal_times), is_own_usage=True)


def _thought_running(connection: DuckDBPyConnection, provider: str, region: str) -> set[str]:
    """The instances that a listing ends by leaving them out. They are found by the time of their last sighting."""
    query = f"""
        SELECT DISTINCT subject FROM {_OUR_SIGHTINGS}
        WHERE provider = $provider AND region = $region AND time IN (
            SELECT until FROM {evidence.RUNS_SEEN}
            WHERE provider = $provider AND region = $region AND outcome = $running
        )
    """
    return set(fetch(connection, query, {"provider": provider, "region": region, "running": RUNNING})["subject"])


def _derive(
    connection: DuckDBPyConnection, provider: str, region: str, instances: set[str], refusal_times: Sequence[int]
) -> Evidence:
    """What the stored sightings say of those instances, and of the refusals around those times."""
    probes, runs = Evidence().probes, Evidence().runs
    if refusal_times:
        around = {"since": min(refusal_times) - _SAME_REFUSAL, "until": max(refusal_times) + _SAME_REFUSAL}
        probes = fetch(connection, _PROBES, {"provider": provider, "region": region, **around})
    if instances:
        register(connection, wanted=pl.DataFrame({"subject": list(instances)}))
        query = f"""
            SELECT subject, kind, time, source, {", ".join(Site._fields)}
            FROM {_OUR_SIGHTINGS} SEMI JOIN wanted USING (subject) WHERE kind <> ?
        """
        stored = fetch(connection, query, [REFUSED]).iter_rows()
        sightings = [
            Sighting(subject, kind, time, source, Site(*site)) for subject, kind, time, source, *site in stored
        ]
        last_listing = f"SELECT coalesce(max(until), 0) FROM {_OUR_READING} WHERE (provider, region, part) = (?, ?, ?)"
        listed_at = fetch_int(connection, last_listing, [provider, region, SPOT_REQUESTS])
        runs = runs_of(provider, region, sightings, listed_at)
    return Evidence(probes, runs)


def _insert(connection: DuckDBPyConnection, provider: str, region: str, sightings: Sequence[Sighting]) -> None:
    rows = [
        (provider, region, one.subject, one.kind, *one.site, one.time, one.source, one.requested, one.available)
        for one in sightings
    ]
    register(connection, batch=pl.DataFrame(rows, _SIGHTINGS, orient="row"))
    connection.execute(f"""
        -- An instance is seen running at every collection. While nothing else happens to it, the last time will do.
        DELETE FROM sightings WHERE owner = {OURS} AND kind = '{RUNNING}' AND (subject, time) IN (
            SELECT (subject, max(time)) FROM (FROM {_OUR_SIGHTINGS} UNION ALL FROM batch WHERE kind <> '{RUNNING}')
            WHERE subject IN (SELECT subject FROM batch WHERE kind = '{RUNNING}') GROUP BY subject
        );
        INSERT INTO sightings SELECT *, {OURS}
        FROM (FROM batch EXCEPT FROM {_OUR_SIGHTINGS} WHERE subject IN (SELECT subject FROM batch));
    """)


def _replace_covered(connection: DuckDBPyConnection, batches: Sequence[Usage]) -> None:
    newest = {batch.part: batch for batch in batches}.values()
    rows = [(one.provider, one.region, one.part, *interval) for one in newest for interval in one.covered]
    if rows:
        register(connection, batch=pl.DataFrame(rows, ["provider", "region", "part", "since", "until"], orient="row"))
        connection.execute(f"""
            DELETE FROM usage_read
            WHERE owner = {OURS} AND (provider, region, part) IN (SELECT (provider, region, part) FROM batch);
            INSERT INTO usage_read SELECT *, {OURS} FROM batch;
        """)

"""SQL for the account's own usage: its sightings, and the probes and runs that are kept in step with them."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.engine.sql import fetch, register
from storage.db.tables import evidence
from storage.db.tables.accounts import OURS
from storage.domain.evidence import PROBES, RUNNING, RUNS, Evidence
from storage.domain.frames import CAPACITY_BLOCK, OWN_ACCOUNT, OWN_RUNS, SPOT, USAGE_READ, AccountUsage, pool_account
from storage.domain.metering import with_metered
from storage.domain.times import DAY, HOUR, MINUTE, Interval
from storage.domain.usage import (
    INSTANCES,
    LISTING,
    MISSED,
    REFUSED,
    SPOT_REQUESTS,
    Sighting,
    Site,
    Usage,
    UsageHeld,
    runs_of,
)

_SIGHTINGS = pl.Schema(
    dict.fromkeys(["provider", "region", "subject", "kind", *Site._fields], pl.String())
    | dict.fromkeys(["time", "source", "requested", "available"], pl.Int64())
)
# Two sources that tell of a refusal in one place within this time mean the same one.
_SAME_REFUSAL = MINUTE
# By then no source remembers the launch that would show what an instance was.
_UNPLACED_LIFETIME = 100 * DAY

_OUR_SIGHTINGS = f"(SELECT * EXCLUDE (owner) FROM sightings WHERE owner = {OURS})"
_OUR_READING = f"(FROM usage_read WHERE owner = {OURS})"
_OTHER_RUNS = f"(SELECT * EXCLUDE (owner) FROM other_runs WHERE owner = {OURS})"
_REFUSALS = f"""(
    SELECT *, coalesce(zone_id, zone) IS NULL AS lacks_zone FROM {_OUR_SIGHTINGS}
    WHERE provider = $provider AND region = $region AND kind = '{REFUSED}'
)"""
# Each spot request is for one instance, so those made together add up. Of two sources, one that has the zone is better.
_PROBES = f"""
    SELECT provider, instance_type, region, zone AS availability_zone, zone_id AS availability_zone_id,
        '{OWN_ACCOUNT}' AS account, time, if(source = {LISTING}, sum(requested), max(requested))::BIGINT AS requested,
        max(available) AS available
    FROM (FROM {_REFUSALS} WHERE time BETWEEN $since AND $until) this
    ANTI JOIN (FROM {_REFUSALS} WHERE time BETWEEN $since - {_SAME_REFUSAL} AND $until + {_SAME_REFUSAL}) better
        ON better.instance_type = this.instance_type AND better.source <> this.source
        AND (better.lacks_zone, better.source) < (this.lacks_zone, this.source)
        AND better.time BETWEEN this.time - {_SAME_REFUSAL} AND this.time + {_SAME_REFUSAL}
        AND coalesce(better.zone_id = this.zone_id, better.zone = this.zone, true)
    GROUP BY provider, instance_type, region, zone, zone_id, time, source, if(source = {LISTING}, '', subject)
"""
# Spot and Capacity Blocks always count. On-demand counts for the types whose spot prices are collected.
_COUNTS = f"""(
    purchase IN ('{SPOT}', '{CAPACITY_BLOCK}')
    OR instance_type IN (SELECT instance_type FROM pools UNION SELECT instance_type FROM coverage)
)"""


def read(connection: DuckDBPyConnection, until: int) -> AccountUsage:
    """As it stood at `until`, with what Capacity Manager adds."""
    on_spot = evidence.runs(connection, until).with_columns(purchase=pl.lit(SPOT))
    others = evidence.runs(connection, until, f"(FROM {_OTHER_RUNS} WHERE {_COUNTS})")
    hours = f"SELECT * EXCLUDE (part, owner) FROM metered WHERE owner = {OURS} AND time <= ? AND {_COUNTS}"
    parts = f"""
        SELECT region, part, since, least(until, $until) AS until FROM (
            FROM {_OUR_READING} UNION ALL BY NAME
            SELECT region, kind AS part, time AS since, time AS until FROM {_OUR_SIGHTINGS} WHERE kind = '{MISSED}'
        ) WHERE since <= $until ORDER BY ALL
    """
    reading = fetch(connection, parts, {"until": until}).cast(USAGE_READ)
    return with_metered(pl.concat([on_spot, others]), fetch(connection, hours, [until - HOUR]), reading)


def held(connection: DuckDBPyConnection, provider: str) -> UsageHeld:
    """How far each part has been read, and which spot requests have had to wait."""
    covered: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    intervals = f"SELECT region, part, since, until FROM {_OUR_READING} WHERE provider = ?"
    for region, part, since, until in fetch(connection, intervals, [provider]).iter_rows():
        covered[region, part].append((since, until))
    waits = f"SELECT subject, max(time) FROM {_OUR_SIGHTINGS} WHERE (provider, kind, source) = (?, ?, ?) GROUP BY ALL"
    return UsageHeld(dict(covered), dict(fetch(connection, waits, [provider, REFUSED, LISTING]).iter_rows()))


def add(connection: DuckDBPyConnection, batches: Sequence[Usage], now: int) -> None:
    """Stores sightings, and replaces the probes and runs that they change."""
    by_region: dict[tuple[str, str], list[Usage]] = defaultdict(list)
    for batch in batches:
        by_region[batch.provider, batch.region].append(batch)
        if batch.metered.height:
            _replace_metered(connection, batch)
    for (provider, region), of_region in by_region.items():
        _add_region(connection, provider, region, of_region)
    forget_unplaced = """
        DELETE FROM sightings
        WHERE time < ? AND kind <> ? AND subject NOT IN (SELECT subject FROM sightings WHERE instance_type IS NOT NULL)
    """
    connection.execute(forget_unplaced, [now - _UNPLACED_LIFETIME, MISSED])


def _replace_metered(connection: DuckDBPyConnection, batch: Usage) -> None:
    register(connection, batch=batch.metered)
    same_hours = f"DELETE FROM metered WHERE owner = {OURS} AND part = ? AND time IN (SELECT time FROM batch)"
    connection.execute(same_hours, [batch.part])
    connection.execute(f"INSERT INTO metered SELECT *, ?, {OURS} FROM batch", [batch.part])


def _add_region(connection: DuckDBPyConnection, provider: str, region: str, batches: Sequence[Usage]) -> None:
    sightings = [sighting for batch in batches for sighting in batch.sightings]
    subnets = [*(subnet for batch in batches for subnet in batch.subnets), *(each.site for each in sightings)]
    changing = [(each.subject, each.kind, each.time) for each in sightings] + _add_subnets(connection, region, subnets)
    instances = {subject for subject, kind, _ in changing if kind not in (REFUSED, MISSED)}
    refusal_times = [time for _, kind, time in changing if kind == REFUSED]
    if any(batch.part in (SPOT_REQUESTS, INSTANCES) for batch in batches):
        instances |= _thought_running(connection, provider, region)
    if not changing and not instances:
        _replace_covered(connection, batches)
        return

    # Imports share the tables of evidence, so only the rows that the earlier sightings led to are taken out.
    old_probes, old_runs = _derive(connection, provider, region, instances, refusal_times)
    _insert(connection, provider, region, sightings)
    _replace_covered(connection, batches)
    probes, runs = _derive(connection, provider, region, instances, refusal_times)
    evidence.remove(connection, Evidence(old_probes, old_runs.select(RUNS.names())))
    evidence.add(connection, Evidence(probes, runs.filter(purchase=SPOT)), is_own_usage=True)
    register(connection, old=old_runs, batch=runs.with_columns(pool_account(pl.col("account"))))
    connection.execute(f"""
        DELETE FROM other_runs WHERE owner = {OURS} AND run_id IN (SELECT run_id FROM old);
        INSERT INTO other_runs SELECT *, {OURS} FROM batch WHERE purchase <> '{SPOT}';
    """)


def _add_subnets(connection: DuckDBPyConnection, region: str, sites: Sequence[Site]) -> list[tuple[str, str, int]]:
    """Notes the zones of subnets. Returns the subject, kind and time of each stored sighting that can now be placed."""
    known = {site.subnet: (site.subnet, site.zone, site.zone_id) for site in sites if site.subnet and site.has_zone}
    if not known:
        return []
    columns = dict.fromkeys(["subnet", "zone", "zone_id"], pl.String)
    register(connection, batch=pl.DataFrame(list(known.values()), columns, orient="row"))
    connection.execute(
        f"INSERT INTO subnets SELECT *, {OURS} FROM batch ANTI JOIN (FROM subnets WHERE owner = {OURS}) USING (subnet)"
    )
    unplaced = f"""
        SELECT subject, kind, time FROM {_OUR_SIGHTINGS} SEMI JOIN batch USING (subnet)
        WHERE region = ? AND zone IS NULL AND zone_id IS NULL
    """
    return connection.execute(unplaced, [region]).fetchall()


def _thought_running(connection: DuckDBPyConnection, provider: str, region: str) -> set[str]:
    """The instances that a listing ends by leaving them out. They are found by the time of their last sighting."""
    query = f"""
        SELECT DISTINCT subject FROM {_OUR_SIGHTINGS}
        WHERE provider = $provider AND region = $region AND time IN (
            SELECT until FROM (FROM {evidence.RUNS_SEEN} UNION ALL BY NAME FROM {_OTHER_RUNS})
            WHERE provider = $provider AND region = $region AND outcome = $running
        )
    """
    return set(fetch(connection, query, {"provider": provider, "region": region, "running": RUNNING})["subject"])


def _derive(
    connection: DuckDBPyConnection, provider: str, region: str, instances: set[str], refusal_times: Sequence[int]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """By the stored sightings: the PROBES around those times, and the OWN_RUNS of those instances."""
    probes, runs = PROBES.to_frame(), OWN_RUNS.to_frame()
    if refusal_times:
        around = {"since": min(refusal_times) - _SAME_REFUSAL, "until": max(refusal_times) + _SAME_REFUSAL}
        probes = fetch(connection, _PROBES, {"provider": provider, "region": region, **around})
    if instances:
        register(connection, wanted=pl.DataFrame({"subject": list(instances)}))
        query = f"""
            SELECT subject, kind, time, source, {", ".join(Site._fields)}
            FROM {_OUR_SIGHTINGS} SEMI JOIN wanted USING (subject) WHERE kind NOT IN (?, ?)
        """
        stored = fetch(connection, query, [REFUSED, MISSED]).iter_rows()
        sightings = [
            Sighting(subject, kind, time, source, Site(*site)) for subject, kind, time, source, *site in stored
        ]
        listings: dict[str, list[Interval]] = defaultdict(list)
        intervals = f"SELECT part, since, until FROM {_OUR_READING} WHERE (provider, region) = (?, ?)"
        for part, since, until in connection.execute(intervals, [provider, region]).fetchall():
            listings[part].append((since, until))
        runs = runs_of(provider, region, sightings, listings)
    return probes, runs


def _insert(connection: DuckDBPyConnection, provider: str, region: str, sightings: Sequence[Sighting]) -> None:
    rows = [
        (provider, region, one.subject, one.kind, *one.site, one.time, one.source, one.requested, one.available)
        for one in sightings
    ]
    register(connection, batch=pl.DataFrame(rows, _SIGHTINGS, orient="row"))
    connection.execute(f"""
        -- An instance is seen running at every collection. While nothing else happens to it, the last time will do.
        DELETE FROM sightings WHERE owner = {OURS} AND kind = '{RUNNING}' AND (subject, time) IN (
            SELECT (subject, max(time))
            FROM (FROM {_OUR_SIGHTINGS} UNION ALL BY NAME FROM batch WHERE kind <> '{RUNNING}')
            WHERE subject IN (SELECT subject FROM batch WHERE kind = '{RUNNING}') GROUP BY subject
        );
        -- A fact that is told again replaces the stored one, which may have fewer details.
        DELETE FROM sightings
        WHERE owner = {OURS} AND (subject, kind, time, source) IN (SELECT (subject, kind, time, source) FROM batch);
        INSERT INTO sightings BY NAME SELECT DISTINCT *, {OURS} AS owner FROM batch;
        UPDATE sightings SET zone = subnets.zone, zone_id = subnets.zone_id FROM subnets
        WHERE sightings.owner = {OURS} AND subnets.owner = {OURS} AND sightings.subnet = subnets.subnet
            AND sightings.zone IS NULL AND sightings.zone_id IS NULL;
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

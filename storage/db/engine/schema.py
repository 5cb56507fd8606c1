"""The schema, as the migrations that build it. A released migration is never edited: append a new one."""

import re
from collections.abc import Sequence

from duckdb import CatalogException, DuckDBPyConnection

MIGRATIONS: Sequence[str] = (
    """
    CREATE TABLE spotcast_schema (version INTEGER NOT NULL);
    INSERT INTO spotcast_schema VALUES (0);
    -- Marks our own zone names in an export, so that no other store takes them for its own.
    CREATE TABLE identity AS SELECT 'own-' || left(uuid()::TEXT, 8) AS own_label;

    -- Known by zone_id, else by zone_name within one account, else by region alone.
    CREATE TABLE pools (
        pool_id INTEGER NOT NULL,
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        zone_id TEXT, zone_name TEXT, account TEXT NOT NULL
    );
    CREATE TABLE loads (
        load_id INTEGER NOT NULL, source TEXT NOT NULL, origin TEXT,
        keeps_repeats BOOLEAN, complete BOOLEAN NOT NULL, started_at BIGINT NOT NULL
    );
    -- No primary key: its index would be many times the size of the data.
    CREATE TABLE records (
        pool_id INTEGER NOT NULL, time BIGINT NOT NULL, usd_per_hour DECIMAL(12, 6) NOT NULL, load_id INTEGER NOT NULL
    );
    -- Of the complete records, so that neither a refit nor `status` reads years of them.
    CREATE TABLE pool_totals (
        pool_id INTEGER NOT NULL, records BIGINT NOT NULL,
        first_at BIGINT NOT NULL, last_at BIGINT NOT NULL, last_usd_per_hour DECIMAL(12, 6) NOT NULL
    );
    CREATE TABLE coverage (
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        account TEXT NOT NULL, since BIGINT NOT NULL, until BIGINT NOT NULL, repeats_since BIGINT, source TEXT NOT NULL
    );
    CREATE TABLE on_demand_prices (
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        since BIGINT NOT NULL, confirmed_at BIGINT NOT NULL, usd_per_hour DECIMAL(12, 6) NOT NULL
    );
    -- Any upfront fee is spread over the term.
    CREATE TABLE reserved_rates (
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        years BIGINT NOT NULL, payment TEXT NOT NULL,
        since BIGINT NOT NULL, confirmed_at BIGINT NOT NULL, usd_per_hour DOUBLE NOT NULL
    );
    CREATE TABLE interruption_rates (
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        since BIGINT NOT NULL, confirmed_at BIGINT NOT NULL, low_ratio DOUBLE NOT NULL, high_ratio DOUBLE NOT NULL
    );
    -- Google's share, for each day, of the spot machines that stopped because they were preempted.
    CREATE TABLE preemptions (
        provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL, product TEXT NOT NULL,
        since BIGINT NOT NULL, until BIGINT NOT NULL, ratio DOUBLE NOT NULL
    );
    -- A series is how the names of the types under one quota begin: p, inf, or p5 where that has its own.
    CREATE TABLE quotas (
        provider TEXT NOT NULL, region TEXT NOT NULL, series TEXT NOT NULL,
        since BIGINT NOT NULL, confirmed_at BIGINT NOT NULL, vcpus BIGINT NOT NULL
    );
    -- A row with no zone and no score says that the region was asked about, and was not among the best.
    CREATE TABLE placement_scores (
        provider TEXT NOT NULL, region TEXT NOT NULL, zone_id TEXT, instance_type TEXT NOT NULL,
        nodes BIGINT NOT NULL, time BIGINT NOT NULL, score BIGINT
    );
    CREATE TABLE zones (
        provider TEXT NOT NULL, region TEXT NOT NULL, name TEXT NOT NULL, zone_id TEXT NOT NULL, kind TEXT,
        account TEXT NOT NULL
    );
    CREATE TABLE specs (
        provider TEXT NOT NULL, instance_type TEXT NOT NULL, vcpus BIGINT, memory_mib BIGINT,
        accelerator TEXT, accelerator_count DOUBLE, accelerator_memory_mib BIGINT, network_gbps DOUBLE, efa BOOLEAN
    );
    -- An empty region lists every type name that botocore knows, for regions that could not be described.
    CREATE TABLE offerings (provider TEXT NOT NULL, region TEXT NOT NULL, instance_type TEXT NOT NULL);
    CREATE TABLE enabled_regions (provider TEXT NOT NULL, region TEXT NOT NULL);
    CREATE TABLE attempts (
        provider TEXT NOT NULL, region TEXT NOT NULL, part TEXT NOT NULL, subject TEXT NOT NULL,
        attempted_at BIGINT NOT NULL, succeeded_at BIGINT, error TEXT, failures_in_a_row INTEGER NOT NULL
    );

    CREATE VIEW complete_records AS
        SELECT * FROM records WHERE load_id NOT IN (SELECT load_id FROM loads WHERE NOT complete);
    -- For people with a duckdb shell.
    CREATE VIEW spot_prices AS
        SELECT provider, region, zone_id, zone_name, instance_type, product, to_timestamp(time) AS time, usd_per_hour
        FROM (SELECT pool_id, time, max(usd_per_hour) AS usd_per_hour FROM complete_records GROUP BY ALL)
        JOIN pools USING (pool_id);
    """,
    """
    -- `available` is null where all or none were wanted, and there were fewer.
    CREATE TABLE probes (
        provider TEXT NOT NULL, instance_type TEXT NOT NULL, region TEXT NOT NULL,
        availability_zone TEXT, availability_zone_id TEXT, account TEXT NOT NULL,
        time BIGINT NOT NULL, requested BIGINT NOT NULL, available BIGINT
    );
    -- One instance each. The outcome is running, interrupted or stopped.
    CREATE TABLE runs (
        provider TEXT NOT NULL, instance_type TEXT NOT NULL, region TEXT NOT NULL,
        availability_zone TEXT, availability_zone_id TEXT, account TEXT NOT NULL,
        product TEXT, run_id TEXT NOT NULL, start BIGINT NOT NULL, until BIGINT NOT NULL, outcome TEXT NOT NULL
    );
    -- Each fact about our own instances and refusals, from which their probes and runs follow. A subject is a digest.
    CREATE TABLE sightings (
        provider TEXT NOT NULL, region TEXT NOT NULL, subject TEXT NOT NULL, kind TEXT NOT NULL,
        instance_type TEXT, zone TEXT, zone_id TEXT, product TEXT,
        time BIGINT NOT NULL, source BIGINT NOT NULL, requested BIGINT, available BIGINT
    );
    -- The intervals for which each source of sightings has been read.
    CREATE TABLE usage_read (
        provider TEXT NOT NULL, region TEXT NOT NULL, part TEXT NOT NULL, since BIGINT NOT NULL, until BIGINT NOT NULL
    );
    ALTER TABLE specs ADD COLUMN architecture TEXT;
    ALTER TABLE specs ADD COLUMN accelerator_vendor TEXT;

    -- A zone id gets our own account's name for it, or else the name that all imported files agree on.
    CREATE OR REPLACE VIEW spot_prices AS
        SELECT provider, region, zone_id, coalesce(own_name, agreed_name, pools.zone_name) AS zone_name,
               instance_type, product, to_timestamp(time) AS time, usd_per_hour
        FROM (SELECT pool_id, time, max(usd_per_hour) AS usd_per_hour FROM complete_records GROUP BY ALL)
        JOIN pools USING (pool_id)
        LEFT JOIN (
            SELECT provider, zone_id, max(name) FILTER (account = 'own') AS own_name,
                   if(count(DISTINCT name) = 1, max(name), NULL) AS agreed_name
            FROM zones GROUP BY ALL
        ) USING (provider, zone_id);
    """,
    """
    -- The first account to collect is called 'own', and so inherits what is already stored.
    CREATE TABLE accounts (account TEXT NOT NULL, id_digest TEXT);
    -- A sign-in is a digest of the settings that choose the credentials.
    CREATE TABLE sign_ins (sign_in TEXT NOT NULL, account TEXT NOT NULL);

    -- The account that a row belongs to. It is empty for a row that all share.
    ALTER TABLE quotas ADD COLUMN owner TEXT DEFAULT 'own';
    ALTER TABLE placement_scores ADD COLUMN owner TEXT DEFAULT 'own';
    ALTER TABLE enabled_regions ADD COLUMN owner TEXT DEFAULT 'own';
    ALTER TABLE sightings ADD COLUMN owner TEXT DEFAULT 'own';
    ALTER TABLE usage_read ADD COLUMN owner TEXT DEFAULT 'own';
    ALTER TABLE attempts ADD COLUMN owner TEXT DEFAULT '';
    ALTER TABLE probes ADD COLUMN owner TEXT DEFAULT '';
    ALTER TABLE runs ADD COLUMN owner TEXT DEFAULT '';
    -- So that the first account to collect reads its own at once, in case these were another's.
    DELETE FROM attempts WHERE part IN ('zones', 'spot quotas') AND error IS NULL;
    UPDATE attempts SET owner = 'own'
    WHERE provider = 'aws' AND part NOT IN ('poll', 'public catalogue', 'date for the public prices');
    UPDATE runs SET owner = 'own' WHERE provider = 'aws';
    UPDATE probes SET owner = 'own' WHERE account = 'own' OR (provider, region, instance_type, time) IN (
        SELECT (provider, region, instance_type, time) FROM sightings WHERE kind = 'refused'
    );

    -- A subnet is known by a digest of its id.
    ALTER TABLE sightings ADD COLUMN purchase TEXT;
    ALTER TABLE sightings ADD COLUMN subnet TEXT;
    CREATE TABLE subnets (subnet TEXT NOT NULL, zone TEXT, zone_id TEXT, owner TEXT NOT NULL);
    -- Instances on demand and in Capacity Blocks. They are apart from `runs`, since they say nothing of spot capacity.
    CREATE TABLE other_runs (
        provider TEXT NOT NULL, instance_type TEXT NOT NULL, region TEXT NOT NULL,
        availability_zone TEXT, availability_zone_id TEXT, account TEXT NOT NULL,
        product TEXT, run_id TEXT NOT NULL, start BIGINT NOT NULL, until BIGINT NOT NULL, outcome TEXT NOT NULL,
        purchase TEXT NOT NULL, owner TEXT NOT NULL
    );
    -- EC2 Capacity Manager's figures for the hour from `time`.
    CREATE TABLE metered (
        provider TEXT NOT NULL, region TEXT NOT NULL, availability_zone_id TEXT, instance_type TEXT NOT NULL,
        purchase TEXT NOT NULL, time BIGINT NOT NULL, hours DOUBLE NOT NULL, interruptions DOUBLE NOT NULL, usd DOUBLE,
        part TEXT NOT NULL, owner TEXT NOT NULL
    );
    -- Launches on demand were passed over, so launches are read again. A run with no length had an unknown end.
    DELETE FROM usage_read WHERE part IN ('RunInstances', 'CreateFleet');
    UPDATE runs SET outcome = 'gone' WHERE outcome = 'stopped' AND until = start;
    """,
)


def tables_of(version: int) -> set[str]:
    """The names of the tables that a database of that version has."""
    return set(re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS[:version])))


def stored_version(connection: DuckDBPyConnection) -> int | None:
    """How many migrations the database has had, or None if it is some other program's."""
    try:
        return int(connection.execute("SELECT max(version) FROM spotcast_schema").fetchall()[0][0])
    except CatalogException:
        has_tables = connection.execute("SELECT 1 FROM duckdb_tables() LIMIT 1").fetchall()
        return None if has_tables else 0


def migrate(connection: DuckDBPyConnection, version: int) -> None:
    """Applies the migrations after `version`, in one transaction so that a failure leaves the file as it was."""
    connection.begin()
    for step in MIGRATIONS[version:]:
        connection.execute(step)
    connection.execute("UPDATE spotcast_schema SET version = ?", [len(MIGRATIONS)])
    connection.commit()

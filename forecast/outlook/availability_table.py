"""What has been seen in each pool: the rows of the `availability` query."""

import polars as pl

from forecast.availability import prior
from forecast.availability.evidence import SITE_KEY, for_nodes, observations, recent, spells, sum_up
from forecast.availability.model import Beliefs, OfType
from forecast.availability.own_record import without_bias
from storage.domain.evidence import Evidence
from storage.domain.hardware import decide_spec
from storage.domain.times import HOUR

_SITE_FIELDS = ["provider", "instance_type", "region", "availability_zone", "availability_zone_id"]
AVAILABILITY_FIELDS = [
    *_SITE_FIELDS,
    "nodes",
    "available_ratio",
    "hours_between_losses",
    "observed_ratio",
    "probes",
    "runs",
    "hours_up",
    "losses",
    "first_seen_at",
    "last_seen_at",
]


def availability_table(evidence: Evidence, nodes: int, now: int) -> pl.DataFrame:
    """AVAILABILITY_FIELDS for jobs of that many nodes: a row for each site, the most available first."""
    evidence = recent(evidence)
    names = [*SITE_KEY, *_SITE_FIELDS[3:]]
    events = pl.concat(
        [
            evidence.probes.select(*names, start="time", until="time", is_probe=True),
            evidence.runs.select(*names, "start", "until", is_probe=False),
        ]
    )
    amounts = events.group_by(SITE_KEY).agg(
        pl.col(_SITE_FIELDS[3:]).max(),
        probes=pl.col("is_probe").sum(),
        runs=(~pl.col("is_probe")).sum(),
        first_seen_at=pl.col("start").min(),
        last_seen_at=pl.col("until").max(),
    )
    # By the hour, so that a launcher that retries each minute counts once an hour.
    hours = for_nodes(observations(evidence), nodes).group_by(*SITE_KEY, pl.col("time") // HOUR).agg(pl.mean("is_up"))
    observed = hours.group_by(SITE_KEY).agg(observed_ratio=pl.mean("is_up").round(6))
    losses = spells(without_bias(evidence), nodes).group_by(SITE_KEY).agg(pl.col("hours", "losses").sum().round(6))
    table = amounts.join(_expected(evidence, nodes, now), SITE_KEY).join(observed, SITE_KEY, "left")
    table = table.join(losses, SITE_KEY, "left").with_columns(
        pl.col("losses").fill_null(0),
        # With no spell watched, the estimate would be the prior and nothing more.
        pl.when(pl.col("hours") > 0).then("hours_between_losses"),
        hours_up=pl.col("hours").fill_null(0),
        nodes=pl.lit(nodes, pl.Int64),
    )
    return table.sort("provider", "instance_type", -pl.col("available_ratio"), "region", "zone").select(
        AVAILABILITY_FIELDS
    )


def _expected(evidence: Evidence, nodes: int, now: int) -> pl.DataFrame:
    seen, rows = sum_up(evidence), []
    for (provider, name), sites in seen.sightings.select(SITE_KEY).unique().rows_by_key(SITE_KEY[:2]).items():
        beliefs = Beliefs(OfType.of(seen, provider, name), nodes, now)
        typical = prior.typical(bool(decide_spec(name).accelerator), None)
        for site in sites:
            zone = beliefs.zone(site, typical, None)
            rows.append((provider, name, *site, round(zone.share, 4), zone.hours_between_losses))
    return pl.DataFrame(rows, [*SITE_KEY, "available_ratio", "hours_between_losses"], orient="row")

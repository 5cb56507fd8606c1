"""SageMaker HyperPod's on-demand prices, from the Pricing API. They are stored under the types' `ml.` names."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from collector.aws.auth.client import Client, Session
from collector.aws.prices.on_demand import fetch_in_turn, hourly_rates, latest_prices, require_usd
from collector.events import Event, recently_fetched
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.frames import ON_DEMAND, SAGEMAKER_PRICES, Attempt, Catalogue
from storage.domain.products import LINUX

# Such as USE2-Cluster:ml.p5.48xlarge. The same instance has other prices under Host:, Train: and the like.
_HYPERPOD_USAGE = re.compile(r"(?:[A-Z0-9]+-)?Cluster:(ml\.[a-z0-9-]+\.[a-z0-9-]+)")


def sagemaker_events(session: Session, patterns: Sequence[str], held: Holdings, now: int) -> Iterator[Event]:
    """Refreshes the prices of each pattern that was last asked about over a day ago."""
    fresh = recently_fetched(held.attempts, AWS, SAGEMAKER_PRICES, now)
    listings = [
        (Attempt(AWS, "", SAGEMAKER_PRICES, now, subject=pattern), partial(_fetch, pattern=pattern, now=now))
        for pattern in patterns
        if ("", pattern) not in fresh
    ]
    return fetch_in_turn(session, session.failover(), listings)


def _fetch(pricing: Client, pattern: str, now: int) -> Catalogue:
    """One listing has every region's price of every type whose name begins as the pattern does."""
    beginning = re.split(r"[*?\[]", pattern)[0]
    filters = [{"Type": "CONTAINS", "Field": "usagetype", "Value": f"Cluster:{beginning}"}]
    texts = pricing.items("GetProducts", "PriceList", ServiceCode="AmazonSageMaker", Filters=filters)
    offers = list(map(json.loads, texts))
    require_usd(offers)
    rows = []
    for offer in offers:
        attributes = offer["product"]["attributes"]
        usage = _HYPERPOD_USAGE.fullmatch(attributes.get("usagetype", ""))
        if usage and (region := attributes.get("regionCode")):
            rows += [(AWS, region, usage[1], LINUX, since, now, price) for since, price in hourly_rates(offer, now)]
    return Catalogue(AWS, "", on_demand=latest_prices(pl.DataFrame(rows, ON_DEMAND, orient="row")))

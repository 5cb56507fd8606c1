"""Interruption bands from the Spot Advisor's public feed, which has no specification."""

import json
import re
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import polars as pl

from collector.failures import CallFailed
from collector.http import send
from storage.domain.clouds.aws import AWS
from storage.domain.frames import INTERRUPTION_RATES, Catalogue

# The feed's operating systems, and our names for them.
PRODUCTS = {"Linux": "linux", "Windows": "windows"}
_HINT = "Check SPOTCAST_ADVISOR_URL, or set it to off"


def fetch_bands(url: str, product: str, timeout: float, now: int) -> Catalogue:
    """One product's bands in every region. They are optional, so the feed is tried only once."""
    try:
        reply = send(url, timeout)
    except CallFailed as failure:
        raise CallFailed(f"the Spot Advisor's feed {failure}. {_HINT}") from failure
    if reply.status != HTTPStatus.OK:
        raise CallFailed(f"the Spot Advisor's feed answered HTTP {reply.status}. {_HINT}")
    # The feed holds no date of its own, and has gone for months without an update.
    try:
        published = min(now, int(parsedate_to_datetime(reply.headers.get("Last-Modified", "")).timestamp()))
    except ValueError:
        published = now
    try:
        bands = parse_bands(json.loads(reply.data), published)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CallFailed(f"the reply does not look like the Spot Advisor's feed. {_HINT}") from error
    return Catalogue(AWS, "", interruption_rates=bands.filter(product=product))


def parse_bands(feed: dict[str, Any], published: int) -> pl.DataFrame:
    """The feed's bands, as INTERRUPTION_RATES."""
    # The label is what AWS shows. A band's `max` disagrees with it: that of 5-10% is 11.
    bounds = {band["index"]: _parse_label(band["label"]) for band in feed["ranges"]}
    rows = []
    for region, systems in feed["spot_advisor"].items():
        for system, product in PRODUCTS.items():
            for instance_type, entry in systems.get(system, {}).items():
                if entry.get("r") in bounds:
                    rows.append((AWS, region, instance_type, product, published, published, *bounds[entry["r"]]))
    return pl.DataFrame(rows, INTERRUPTION_RATES, orient="row")


def _parse_label(label: str) -> tuple[float, float]:
    """The lowest and highest ratio of a label such as <5%, 5-10% or >20%."""
    ratios = [float(number) / 100 for number in re.findall(r"\d+(?:\.\d+)?", label)]
    if "<" in label:
        ratios.insert(0, 0)
    elif ">" in label:
        ratios.append(1)
    low, high = ratios
    return low, high

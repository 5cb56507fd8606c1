"""Pieces of queries. Every join names the daemon and the provider, and an empty zone label matches an empty one."""

Labels = tuple[str, ...]

DAEMON: Labels = ("job", "instance")
REGION: Labels = (*DAEMON, "provider", "region")
TYPE: Labels = (*DAEMON, "provider", "instance_type", "product")
MARKET: Labels = (*TYPE, "region")
POOL: Labels = (*MARKET, "availability_zone", "availability_zone_id")

CHOSEN_DAEMONS = 'instance=~"$daemon"'
CHOSEN_TYPES = 'instance_type=~"$type"'
CHOSEN_REGIONS = 'region=~"$region"'
CHARTED_TYPE = 'instance_type="$charted"'


def metric(name: str, *matchers: str) -> str:
    return f"spotcast_{name}{{{', '.join([CHOSEN_DAEMONS, *matchers])}}}"


def chosen(name: str, *matchers: str) -> str:
    """A metric that has a type and a region, within the dashboard's variables."""
    return metric(name, CHOSEN_TYPES, CHOSEN_REGIONS, *matchers)


def by(labels: Labels, query: str) -> str:
    """Only these labels: a table joins its columns on all that they have, and a scrape may add more."""
    return f"max by ({', '.join(labels)}) ({query})"


def among(query: str, pools: str) -> str:
    return f"{query} and on ({', '.join(POOL)}) {pools}"


def spread(query: str, labels: Labels, pools: str) -> str:
    """The value that a type or a market has, for each of its pools among `pools`."""
    return f"group by ({', '.join(POOL)}) ({pools}) * on ({', '.join(labels)}) group_left () {by(labels, query)}"


def saving(prices: str) -> str:
    return f"1 - ({prices}) / on ({', '.join(MARKET)}) group_left () {by(MARKET, chosen('on_demand_usd_per_hour'))}"

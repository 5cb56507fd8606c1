"""What an answer says when it rests on the public catalogue: the source, and its age."""

import polars as pl

from forecast.offers.scope import Scope
from forecast.offers.selection import allowed_pools
from forecast.outlook.state import Outlook
from spotcast.render.answer import Answer
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice
from storage.domain.frames import MARKET, PUBLIC, PUBLIC_DATE
from storage.domain.times import iso, spell_duration


def source_note(coverage: pl.DataFrame, attempts: pl.DataFrame, now: int) -> list[Notice]:
    """The note, if the catalogue gave the latest prices of any of the markets in `coverage`."""
    until, is_public = pl.col("until"), pl.col("source") == PUBLIC
    markets = coverage.group_by(MARKET).agg(public=until.filter(is_public).max(), other=until.filter(~is_public).max())
    times = markets.filter(pl.col("public") > pl.col("other").fill_null(0))["public"].sort()
    if times.is_empty():
        return []
    oldest, newest = times[0], times[-1]
    subject = "Prices" if len(times) == markets.height else "Some prices"
    when = f"{iso(newest)}, {spell_duration(max(0, now - newest))} ago"
    message = f"{subject} are from SkyPilot's public catalogue of {when}."
    if attempts.filter(part=PUBLIC_DATE)["error"].count():
        message = f"{subject} are from SkyPilot's public catalogue, first downloaded {when}. It may be older."
    if oldest < newest:
        message += f" The oldest are of {spell_duration(now - oldest)} ago."
    return [Notice(Code.PUBLIC_PRICES, message)]


def notices_for(outlook: Outlook, scope: Scope, answer: Answer | None, now: int) -> list[Notice]:
    """The note for a query, and a warning if its advice needs a region that an account may not have."""
    if not (outlook.coverage["source"] == PUBLIC).any():
        return []
    try:
        pools = allowed_pools(outlook, scope).pools
    except NoAnswer:
        if answer is None:
            return []
        pools = outlook.coverage  # it answered from on-demand prices or specs
    notices = source_note(outlook.coverage.join(pools, MARKET, "semi"), outlook.attempts, now)
    doubtful = opt_in_regions(outlook, scope)
    if notices and answer and (region := answer.advised_region) in doubtful:
        # With only this one left out, the next answer would often be in another.
        flag = f"--exclude-region {','.join(sorted(doubtful.intersection([*pools['region'], region])))}"
        message = f"An account has {region} only after enabling it. To leave out all such regions, add {flag}."
        notices.append(Notice(Code.OPT_IN_REGION, message))
    return notices


def opt_in_regions(outlook: Outlook, scope: Scope) -> frozenset[str]:
    """The regions that only the catalogue speaks for, and that an account has only after enabling them."""
    public = outlook.coverage.filter(source=PUBLIC).select("provider", "region").unique()
    known = {*outlook.regions, *scope.limits.named_regions}
    return frozenset(
        region for provider, region in public.iter_rows() if region not in {*known, *traits(provider).default_regions}
    )

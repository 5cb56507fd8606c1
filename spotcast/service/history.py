"""What past prices say of some pools: their summary, and their cycles. The commands and the report share these."""

import polars as pl

from forecast.outlook import hours
from forecast.outlook.score_hours import DAYS_NEEDED
from forecast.prices.history.summary import price_table
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.times import spell_duration


def price_summary(
    service: Service, view: View, pools: pl.DataFrame, period: int, of_regions: pl.DataFrame | None
) -> tuple[pl.DataFrame, list[Notice]]:
    """PRICE_FIELDS for each current pool, or for each region if given all of the regions' pools, withdrawn ones too."""
    covered = pools if of_regions is None else of_regions
    former = covered.join(pools, "pool_id", "anti")
    steps = service.past_steps(view, covered, period)

    notices = []
    time_known = (pl.col("until") - pl.col("time")).sum()
    known = steps.join(former, "pool_id", "anti").group_by("pool_id").agg(seconds=time_known)
    if short := (known["seconds"] < 0.9 * period).sum():
        message = (
            f"{short} of {pools.height} pools have prices for only part of the last "
            f"{spell_duration(period)}. Their mean, percentiles and range are for that part."
        )
        notices.append(Notice(Code.SHORT_HISTORY, message))
    return price_table(pools, former, steps, by_region=of_regions is not None), notices


def hour_profiles(service: Service, view: View, pools: pl.DataFrame) -> tuple[pl.DataFrame, list[Notice]]:
    """The daily and weekly cycles of each type in each region."""
    steps_of = service.past_steps_reader(view, pools, hours.HISTORY_NEEDED)
    scores = service.store.scores(view.now - hours.HISTORY_NEEDED, view.now)
    profiles = hours.profiles(pools, steps_of, scores, view.now)
    profiles = hours.with_availability(profiles, service.store.evidence(hours.HISTORY_NEEDED, view.now).probes)

    notices = []
    if few_days := [days for days in profiles["scored_days"].drop_nulls() if days < DAYS_NEEDED]:
        message = (
            f"{len(few_days)} rows have {max(few_days)} days of scores or fewer. Capacity by hour needs {DAYS_NEEDED}."
        )
        notices.append(Notice(Code.FEW_SCORES, message))
    if short := (profiles["weeks"] < hours.FEWEST_WEEKS).sum():
        message = f"{short} of {profiles.height} rows have under three weeks of prices, too few to prove a cycle."
        notices.append(Notice(Code.SHORT_HISTORY, message))
    return profiles, notices

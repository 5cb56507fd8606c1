"""The sentences and columns for cycles by hour and weekday."""

import polars as pl

from forecast.outlook.hours import FEWEST_WEEKS
from spotcast.render.numbers import UNKNOWN, swing
from spotcast.render.tables import REGION, TYPE, Column, Use, number_column
from spotcast.render.text import Row, sentences


def summary(profiles: pl.DataFrame) -> str:
    """Whether the hour or the weekday matters, for prices and for availability."""
    about_hours = _about_hours(profiles, is_short=(profiles["weeks"] < FEWEST_WEEKS).any())
    return sentences(about_hours, _about_weekdays(profiles), _about_availability(profiles))


def _about_hours(rows: pl.DataFrame, is_short: bool) -> str:
    reliable = rows.filter("reliable")
    if reliable.height:
        best = reliable.sort("swing_ratio").row(-1, named=True)
        words = (
            f"The hour matters in {reliable.height} of {rows.height} cases, most for {best['instance_type']} in "
            f"{best['region']}: it swings by {swing(best['swing_ratio'])} a day, "
            f"and is cheapest at {_cheapest_hour(best)}."
        )
        return f"The hour hardly matters for most. {words}" if reliable.height < rows.height / 10 else words

    typical = rows.select("swing_ratio").median().item()
    if typical is None:
        return "There is too little history to tell whether the hour matters."
    if typical < 0.01:
        words = "The hour hardly matters: no daily cycle of 1% or more holds on unseen weeks."
    elif is_short:
        words = "There is too little history to prove a daily cycle."
    else:
        words = "No hour is reliably cheap: prices move within the day, but not at hours that hold on unseen weeks."
    return f"{words} The typical daily swing is {swing(typical)}."


def _about_weekdays(rows: pl.DataFrame) -> str:
    reliable = rows.filter("weekly_reliable").height
    return f"The weekday matters in {reliable} of {rows.height}." if reliable else ""


def _about_availability(rows: pl.DataFrame) -> str:
    if not rows["probed_weeks"].count():
        return ""
    judged = rows.drop_nulls("availability_reliable")
    if judged.is_empty():
        return "There are too few weeks of probes to tell whether the hour matters for availability."
    held = [row for row in judged.rows(named=True) if _best_times(row)]
    if not held:
        return "No cycle of availability holds on unseen weeks."
    best = max(held, key=lambda row: sum(points for _, points in _best_times(row)))
    leads = ", and ".join(f"{time}, {points:.0f} points above the worst" for time, points in _best_times(best))
    return (
        f"Availability has a cycle in {len(held)} of {judged.height} cases with enough probes, most for "
        f"{best['instance_type']} in {best['region']}: it is best {leads}."
    )


def _best_times(row: Row) -> list[tuple[str, float]]:
    """For each cycle of availability that held, when it peaks and by how many points."""
    times = []
    if row["availability_reliable"]:
        times.append((f"at {row['best_availability_hour_utc']:02}:00 UTC", row["availability_swing_points"]))
    if row["availability_weekly_reliable"]:
        times.append((f"on {row['best_availability_weekday_utc'].title()}", row["availability_weekly_swing_points"]))
    return times


def columns(profiles: pl.DataFrame) -> list[Column[Row]]:
    """Those of the command's table."""
    shown = [TYPE, REGION, _DAILY_SWING, _CHEAPEST_HOUR, _WEEKLY_SWING, _CHEAPEST_DAY]
    if profiles["capacity_reliable"].count():
        shown.append(_BEST_CAPACITY)
    if profiles["availability_reliable"].count():
        shown.append(_MOST_AVAILABLE)
    return shown


def columns_that_held(profiles: pl.DataFrame) -> list[Column[Row]]:
    """Only those of the cycles that held somewhere."""
    by_cycle = {
        "reliable": [_DAILY_SWING, _CHEAPEST_HOUR],
        "weekly_reliable": [_WEEKLY_SWING, _CHEAPEST_DAY],
        "capacity_reliable": [_BEST_CAPACITY],
        "availability_reliable": [_MOST_AVAILABLE],
        "availability_weekly_reliable": [_MOST_AVAILABLE],
    }
    return list(dict.fromkeys(column for cycle, own in by_cycle.items() if profiles[cycle].any() for column in own))


def _cheapest_hour(row: Row) -> str:
    if not row["reliable"]:
        return UNKNOWN
    if row["time_zone"] is None:
        return f"{row['cheapest_hour_utc']:02}:00 UTC"
    return f"{row['cheapest_hour_utc']:02}:00 UTC, {row['cheapest_hour_local']:02}:00 local"


def _cheapest_day(row: Row) -> str:
    return str(row["cheapest_weekday_utc"]) if row["weekly_reliable"] else UNKNOWN


def _most_available(row: Row) -> str:
    if row["availability_reliable"] is None:
        return UNKNOWN
    return "; ".join(f"{time}, +{points:.0f}" for time, points in _best_times(row)) or "no pattern"


def _best_capacity(row: Row) -> str:
    if row["capacity_reliable"] is None:
        return UNKNOWN
    if not row["capacity_reliable"]:
        return "no pattern"
    return f"{row['best_capacity_hour_utc']:02}:00 UTC, +{row['capacity_swing_points']:.1f}"


_DAILY_SWING = number_column("Daily swing", "swing_ratio", swing)
_CHEAPEST_HOUR = Column("Cheapest hour", _cheapest_hour, is_number=False, use=Use.HIGH)
_WEEKLY_SWING = number_column("Weekly swing", "weekly_swing_ratio", swing, Use.LOW)
_CHEAPEST_DAY = Column("Cheapest day", _cheapest_day, is_number=False)
_BEST_CAPACITY = Column("Best capacity", _best_capacity, is_number=False)
_MOST_AVAILABLE = Column("Most available", _most_available, is_number=False, use=Use.HIGH)

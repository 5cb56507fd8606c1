"""The words and columns for the risk of a spike."""

from collections.abc import Callable

from spotcast.render.numbers import chance, percent
from spotcast.render.tables import TYPE, ZONE, Column, number_column, text_column
from spotcast.render.text import Row

SPIKE = "a rise of 10% or more within 72 hours"


def none_at_risk(least: float) -> str:
    """For an answer with no rows."""
    return f"No pool has a chance of {100 * least:g}% or more of {SPIKE}."


def columns(spell_price: Callable[[float], str]) -> list[Column[Row]]:
    """For rows of SPIKE_FIELDS."""
    return [
        TYPE,
        ZONE,
        number_column("$/hour", "usd_per_hour", spell_price),
        number_column("Chance", "spike_probability", chance),
        number_column("Size", "likely_rise_ratio", lambda rise: "over 200%" if rise and rise > 2 else percent(rise)),
        text_column("Why", "reason"),
    ]

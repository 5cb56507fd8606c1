"""Numbers and times as people read them. Each function shows what is unknown as a dash."""

from datetime import datetime, tzinfo

from storage.domain.errors import plural
from storage.domain.times import HOUR, spell_duration

UNKNOWN = "-"


def _decimals(amount: float) -> int:
    if amount >= 100:
        return 0
    if 0 < amount < 0.1:
        return 4
    return 2


def dollars(amount: float | None) -> str:
    """With as many decimals as matter at that size."""
    if amount is None:
        return UNKNOWN
    sign = "-" if amount < 0 else ""
    return f"{sign}${abs(amount):,.{_decimals(abs(amount))}f}"


def cents(amount: float | None, total: float = 0) -> str:
    """For sums that a reader will add up. Cents are left out where it, or the total beside it, is in the millions."""
    return UNKNOWN if amount is None else f"${amount:,.{0 if max(amount, total) >= 1e6 else 2}f}"


def dollar_range(low: float | None, high: float | None) -> str:
    """As in $47-82."""
    if low is None or high is None:
        return UNKNOWN
    return f"${low:,.{_decimals(high)}f}-{high:,.{_decimals(high)}f}"


def rate(usd_per_hour: float | None) -> str:
    """As AWS quotes spot prices."""
    return UNKNOWN if usd_per_hour is None else f"{usd_per_hour:,.4f}"


def short_rate(usd_per_hour: float | None) -> str:
    """An hourly price to three figures or more. Four decimals would not fit a phone."""
    if usd_per_hour is None or usd_per_hour < 0.1:
        return rate(usd_per_hour)
    return f"{usd_per_hour:,.{3 if usd_per_hour < 1 else 2}f}"


def dollar_rate(usd_per_hour: float | None) -> str:
    """The same, with its sign."""
    return UNKNOWN if usd_per_hour is None else f"${short_rate(usd_per_hour)}"


def percent(ratio: float | None) -> str:
    """In whole percent."""
    return UNKNOWN if ratio is None else f"{round(100 * ratio)}%"


def swing(ratio: float | None) -> str:
    """A percentage that is often well under 1."""
    if ratio is None:
        return UNKNOWN
    return f"{ratio:.2%}" if ratio < 0.01 else f"{ratio:.1%}"


def chance(probability: float | None) -> str:
    """Never 0%, which no forecast can promise."""
    if probability is not None and probability < 0.005:
        return "<1%"
    return percent(probability)


def count(number: int | None) -> str:
    """A whole number."""
    return UNKNOWN if number is None else f"{number:,}"


def figure(number: float | None) -> str:
    """With up to two decimals."""
    return UNKNOWN if number is None else f"{round(number, 2):,.12g}"


def band(low: float | None, high: float | None) -> str:
    """A band of interruption rates, as the Spot Advisor writes it."""
    if low is None or high is None:
        return UNKNOWN
    if low == high:
        return percent(low)
    if low == 0:
        return f"<{percent(high)}"
    if high == 1:
        return f">{percent(low)}"
    return f"{100 * low:.0f}-{percent(high)}"


def accelerators(name: str | None, number: float | None, gib: float | None) -> str:
    """As in 8 x A100 40 GiB."""
    if not name:
        return UNKNOWN
    return (f"{number:g} x " if number else "") + name + (f" {gib:.0f} GiB" if gib else "")


def evidence_counts(probes: int, runs: int) -> str:
    """How much has been seen, such as "12 availability probes and 1 instance run"."""
    counts = {"availability probe": probes, "instance run": runs}
    return " and ".join(plural(number, noun) for noun, number in counts.items() if number)


def clock(seconds: int | None, tz: tzinfo, layout: str = "%Y-%m-%d %H:%M") -> str:
    """A time for a table."""
    return UNKNOWN if seconds is None else datetime.fromtimestamp(seconds, tz).strftime(layout)


def moment(seconds: int, tz: tzinfo) -> str:
    """A time for a sentence, with its weekday and time zone."""
    return clock(seconds, tz, "%a %Y-%m-%d %H:%M %Z")


def run_time(hours: float | None) -> str:
    """As in 2d12h."""
    return UNKNOWN if hours is None else spell_duration(hours * HOUR)

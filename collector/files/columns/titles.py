"""What a file says of its prices outside their rows: in a title, a section's heading, or a JSON field around them."""

import re

from collector.files.columns import qualifiers
from collector.files.columns.qualifiers import words
from collector.files.context import Hints, Refused

PER_GPU = "per GPU"
MARKET = "market 0"  # the field in which a rate card's rows get the market that their title names

_PRICED_PER_GPU = r"(?:price|pricing|cost|rate|usd|\$)\w*(?: \w+){0,3} ?(?:per|/| gpu ?/? ?h)"
_UNIT = r"(?:price |pricing |billing )?units?(?: of measure)? (.+)"
_NOT_SPOT_FLAG = r"(?:is |use )?spot (?:false|no)"
# A market with at most a label before it and a noun after, as in "Pricing: spot" or "On-demand GPU prices".
_ONE_MARKET = (
    r"(?:[\w#]+ ){0,2}?(?:spot|pre ?emptible|interruptible|on ?demand|reserved|committed)"
    r"(?: (?:gpus?|instances?|vms?|prices?|pricing|rates?|true|\d+|years?|months?))*"
)


def market(title: str) -> str | None:
    """The market of the prices under it, if it names one and says nothing else. A remark names none."""
    text = words(title)
    if re.fullmatch(_NOT_SPOT_FLAG, text):
        return "not spot"
    names_both = qualifiers.is_spot(text) and qualifiers.is_fixed(text.replace("spot", ""))
    return text if re.fullmatch(_ONE_MARKET, text) and not names_both else None


def kind(title: str) -> str | None:
    """What it says that the prices are, if that makes them no spot prices of a node."""
    text = words(title)
    unit = re.fullmatch(_UNIT, text)
    if qualifiers.is_per_gpu(unit[1] if unit else text) and (unit or re.search(_PRICED_PER_GPU, text)):
        return PER_GPU
    if unit and qualifiers.is_other_unit(unit[1]):
        return "not in US dollars an hour"
    is_fixed = qualifiers.is_fixed(market(title) or "") or (
        qualifiers.is_fixed(text) and re.search("pric|cost|rate", text)
    )
    return "on-demand" if is_fixed else None


def check(title: str, price: str, hints: Hints, place: str = "") -> None:
    """Refuses prices that their title says are of another kind. `price` is their own heading.

    A card's title may be a mere remark, so the user is asked.
    """
    said, quoted = kind(title), f"({title.strip()[:60]!r})"
    if said is None or (said == "on-demand" and (hints.is_card or qualifiers.is_spot(price))):
        return
    if not hints.is_card:
        message = f"its title says that its prices are {said} {quoted}. Only a whole machine's spot price is imported."
        raise Refused(message, place)
    if said != PER_GPU:
        raise Refused(f"its title says that its prices are {said} {quoted}. Convert them.", place)
    if not ({"price", "price-per-gpu"} & hints.columns.keys() or qualifiers.is_per_gpu(price)):
        options = [hints.option("column", f"{field}={price}") for field in ("price-per-gpu", "price")]
        raise Refused(f"its title speaks of prices per GPU. Add {', or else '.join(options)}.", place)

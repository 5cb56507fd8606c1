"""What stands at the top of a report: that its prices are simulated, stale or from the public catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from forecast.offers.scope import Scope
from spotcast.pages.page import Banner
from spotcast.render.answer import SIMULATED
from spotcast.render.text import sentences
from spotcast.service import public_prices
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.codes import NOTES, Code
from storage.domain.errors import Notice

# The warnings that stand at the top of the page, and so in no section, each with its title.
BANNER_TITLES = {
    Code.SIMULATED: "Simulated prices",
    Code.OLD_PRICES: "Stale prices",
    Code.STALE_PRICES: "Stale prices left out",
    Code.NOT_COLLECTED: "Prices not refreshed",
    Code.COLLECTION_FAILED: "Prices not refreshed",
    Code.DAEMON_FAILING: "The daemon has trouble",
    Code.REGIONS_MISSING: "Regions missing",
    Code.PUBLIC_PRICES: "Public catalogue",
}
# These cast no doubt on the figures that are shown, so no chart or printed page is marked with them.
_NOT_ABOUT_ALL = (Code.STALE_PRICES, Code.REGIONS_MISSING, Code.DAEMON_FAILING)


def about_prices(view: View, scope: Scope, jobs_types: Sequence[str]) -> list[Notice]:
    """Where the prices came from, and why they may be old. A command adds these only to its finished answer."""
    found = [SIMULATED] if view.outlook.simulated else []
    if view.not_collected:
        found.append(Notice(Code.NOT_COLLECTED, "New prices could not be collected, so these are the stored ones."))
    age = times.now() - view.now
    if age > SILENCE_LIMIT and not any(notice.code == Code.OLD_PRICES for notice in view.notices):
        message = (
            f"This is how things stood on {times.iso_date(view.now)}, {age // times.DAY:,} days before the report "
            "was written. Its advice is for then, and not for today."
        )
        found.append(Notice(Code.OLD_PRICES, message))
    if scope.patterns:
        scope = replace(scope, patterns=(*scope.patterns, *jobs_types))
    return found + public_prices.notices_for(view.outlook, scope, None, times.now())


def section_warnings(notices: Iterable[Notice]) -> list[str]:
    """Each once, without its hint of what to type. Those that have a banner are left out."""
    return list(dict.fromkeys(notice.message for notice in notices if notice.code not in BANNER_TITLES))


def banners(notices: Sequence[Notice]) -> list[Banner]:
    """One for each title, in the order of BANNER_TITLES."""
    found = []
    for title in dict.fromkeys(BANNER_TITLES.values()):
        if own := [notice for notice in notices if BANNER_TITLES.get(notice.code) == title]:
            text = sentences(*dict.fromkeys(notice.message for notice in own))
            found.append(Banner(title, text, own[0].code not in NOTES, own[0].code not in _NOT_ABOUT_ALL))
    return found

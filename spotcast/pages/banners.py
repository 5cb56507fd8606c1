"""What stands at the top of a report: that its prices are simulated, stale or from the public catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from forecast.placement.scope import Scope
from spotcast.pages.page import Banner
from spotcast.render.answer import NOTES, SIMULATED
from spotcast.render.text import sentences
from spotcast.service import public_prices
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.errors import Notice

# The warnings that stand at the top of the page, and so in no section, each with its title.
BANNER_TITLES = {
    "simulated": "Simulated prices",
    "old_prices": "Stale prices",
    "stale_prices": "Stale prices left out",
    "not_collected": "Prices not refreshed",
    "collection_failed": "Prices not refreshed",
    "daemon_failing": "The daemon has trouble",
    "regions_missing": "Regions missing",
    "public_prices": "Public catalogue",
}
# These cast no doubt on the figures that are shown, so no chart or printed page is marked with them.
_NOT_ABOUT_ALL = ("stale_prices", "regions_missing", "daemon_failing")


def about_prices(view: View, scope: Scope, jobs_types: Sequence[str]) -> list[Notice]:
    """Where the prices came from, and why they may be old. A command adds these only to its finished answer."""
    found = [SIMULATED] if view.outlook.simulated else []
    if view.not_collected:
        found.append(Notice("not_collected", "New prices could not be collected, so these are the stored ones."))
    age = times.now() - view.now
    if age > SILENCE_LIMIT and not any(notice.code == "old_prices" for notice in view.notices):
        message = (
            f"This is how things stood on {times.iso_date(view.now)}, {age // times.DAY:,} days before the report "
            "was written. Its advice is for then, and not for today."
        )
        found.append(Notice("old_prices", message))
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

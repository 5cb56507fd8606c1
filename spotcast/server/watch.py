"""The daemon's estimates for the watched jobs."""

import logging

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from forecast.outlook.state import Outlook
from forecast.spend.costs import MonthsSpend
from spotcast.config.settings import Settings
from spotcast.render.hints import explain
from spotcast.render.text import printable
from spotcast.service.service import Service
from spotcast.service.view import View
from spotcast.service.watched_jobs import KEPT_SECONDS, months_spend
from storage.domain import times
from storage.domain.errors import Notice, SpotcastError

log = logging.getLogger("spotcast")


class Watch:
    """Keeps the month's spend fresh for the metrics and the API, and logs each warning once."""

    def __init__(self, settings: Settings, risk: Risk) -> None:
        self.settings = settings
        self._risk = risk
        self._last: MonthsSpend | None = None
        self._logged: set[Notice] = set()

    def has_jobs(self, outlook: Outlook) -> bool:
        """Whether any job is described, or the account's usage is known."""
        return bool(self.settings.jobs or outlook.runs.height or outlook.usage_read.height)

    def estimate(self, service: Service, outlook: Outlook | None, scope: Scope) -> MonthsSpend | None:
        """None where there are no jobs or no prices yet."""
        if outlook is None or not self.has_jobs(outlook):
            return None
        view = View(outlook, times.now())
        try:
            # It is renewed before a caller of the API would have to wait for that.
            self._last = months_spend(service, view, self.settings, scope, self._risk, None, KEPT_SECONDS // 2)
        except SpotcastError as error:
            log.warning("The month's spend is the one worked out earlier, if any. %s", printable(explain(error)))
        notices = set(self._last.notices if self._last else ())
        for notice in notices - self._logged:
            log.warning("%s", printable(explain(notice)))
        self._logged = notices
        return self._last

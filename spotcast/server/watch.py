"""The daemon's estimates for the watched jobs."""

import logging
from collections.abc import Sequence

import polars as pl

from forecast.advice.job import Risk
from forecast.advice.move import Move
from forecast.offers.inquiry import Inquiry
from forecast.outlook.state import Outlook
from forecast.placement.scope import Scope
from forecast.spend.month import JobCost, Month, cost_jobs
from forecast.spend.watched import WatchedJob, this_month
from spotcast.config.settings import Settings
from spotcast.render.hints import explain
from spotcast.render.text import printable
from spotcast.service.service import Service
from spotcast.service.view import View
from spotcast.service.watched_jobs import months_prices, usual_move
from storage.domain import times
from storage.domain.errors import Notice, SpotcastError

log = logging.getLogger("spotcast")


class Watch:
    """Reads the month's prices once for each outlook, and logs each warning once."""

    def __init__(
        self,
        jobs: Sequence[WatchedJob] = (),
        budget: float | None = None,
        move: Move | None = None,
        risk: Risk | None = None,
    ) -> None:
        self.jobs = jobs
        self.budget = budget
        self._move = move or usual_move(Settings())
        self._risk = risk or Risk()
        self._prices: pl.DataFrame | None = None
        self._prices_fingerprint: str | None = None
        self._logged: set[Notice] = set()

    def has_jobs(self, outlook: Outlook) -> bool:
        """Whether any job is described, or was seen lately."""
        return bool(self.jobs) or not outlook.runs.is_empty()

    def estimate(self, service: Service, outlook: Outlook | None, scope: Scope) -> list[JobCost] | None:
        """The jobs' costs, or None where there are no jobs or no prices yet."""
        if outlook is None or not self.has_jobs(outlook):
            return None
        if self._prices_fingerprint != outlook.fingerprint:
            try:
                self._prices = months_prices(service, View(outlook, times.now()), self.jobs, scope.product)
                self._prices_fingerprint = outlook.fingerprint
            except SpotcastError as error:
                log.warning("The month's spend goes by the prices read earlier, if any. %s", printable(explain(error)))
        if self._prices is None:
            return None
        inquiry = Inquiry(outlook, scope, times.now())
        month = Month(this_month(inquiry.now), inquiry, self._prices, self._move, self._risk, hindsight=None)
        costs, notices = cost_jobs(self.jobs, month)
        for notice in set(notices) - self._logged:
            log.warning("%s", printable(explain(notice)))
        self._logged = set(notices)
        return costs

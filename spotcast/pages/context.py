"""What every part of a report is made from, so that all are about the same job, prices and moment."""

from typing import NamedTuple

from forecast.advice.job import Job
from forecast.offers.inquiry import Inquiry
from forecast.placement.scope import Scope
from spotcast.config.settings import Settings
from spotcast.service.inquiries import inquiry_for
from spotcast.service.service import Service
from spotcast.service.view import View


class Context(NamedTuple):
    """The settings, the store as it stood, and the job that the advice is for."""

    settings: Settings
    service: Service
    view: View
    job: Job

    def inquiry(self, scope: Scope) -> Inquiry:
        """For the offers of a scope."""
        return inquiry_for(self.job, scope, self.service, self.view)

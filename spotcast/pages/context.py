"""What every part of a report is made from, so that all are about the same job, prices and moment."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from forecast.advice.job import Job
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from forecast.plan.plan import Plan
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
    plan: Plan | None = None
    throughputs: Mapping[str, float] = MappingProxyType({})  # a node's tokens per second, by pattern

    def inquiry(self, scope: Scope) -> Inquiry:
        """For the offers of a scope."""
        return inquiry_for(self.job, scope, self.service, self.view)

"""`forecast status`: what the store holds."""

from spotcast.request import shared


@shared.request
class Request(shared.MaxAge, shared.Served):
    """What is stored, how fresh it is, its gaps, and what failed."""

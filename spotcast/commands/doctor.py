"""`forecast doctor`: what works here, what doesn't, and what to do about it."""

from spotcast.request import shared


@shared.request
class Request(shared.Regions, shared.Public):
    """Check the credentials, permissions, feeds, settings and database.

    It stores nothing, and its output is safe to paste into a bug report.
    """

    examples = ("doctor", "doctor --public", "doctor --provider aws --provider gcp")
    reports_wrong_settings = True

"""`forecast jobs`: what the watched jobs cost, and whether they should move."""

from spotcast.request import shared


@shared.request
class Request(shared.Month, shared.Interruptions, shared.Evidence, shared.PriceQuery, shared.Served):
    """The jobs in the config file or seen in your account: their cost, their risk, and a month's estimated spend."""

    examples = ("jobs", "jobs --month last")
    columns_help = (
        "A job has a row for each way in which it was bought. On-demand is what the hours so far would have cost on "
        "demand in their region, and Best pool in the one allowed pool that turned out cheapest, which may have had no "
        "capacity. Month adds the forecast for the rest of it. For a job with work, Next is the first step that "
        "`forecast next` gives, and On time its chance of meeting the deadline if it follows those."
    )
    daemons_own = ("jobs", "monthly_budget")

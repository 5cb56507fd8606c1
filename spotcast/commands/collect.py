"""`forecast collect`: fetches prices into the store."""

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.Sources, shared.Regions, shared.Product, shared.Public):
    """Fetch the spot prices that are not stored yet, from AWS or the clouds in --provider.

    By default, every accelerator type in every enabled region.
    """

    examples = ("collect", "collect p4d p5 --region 'us-*'", "collect --public")
    prices_sagemaker = True

    types: tuple[str, ...] = shared.types_argument(required=False)
    since: str = option(kinds.PERIOD, "How far back to fill in. AWS keeps 90 days.", "90d")

"""`forecast restore`: puts a backup in the database's place."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.Request):
    """Check the backup FILE, and put it in the database's place.

    What it replaces is kept beside it. Stop the daemon first.
    """

    examples = ("restore prices-copy.duckdb",)

    file: Path = option(kinds.PATH, "The backup.", "", positional="FILE", required=True)

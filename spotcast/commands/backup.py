"""`forecast backup`: copies the database."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.Request):
    """Copy the database to a new FILE and check the copy, even while the daemon runs."""

    examples = ("backup prices-copy.duckdb",)

    file: Path = option(kinds.PATH, "The copy.", "", positional="FILE", required=True)

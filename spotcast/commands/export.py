"""`forecast export`: writes the stored records to a file, and any evidence of availability to a second."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.request import shared
from spotcast.request.options import option


@shared.request
class Request(shared.Demo):
    """Write every stored record to a .parquet, .csv or .jsonl FILE, which `import` reads back.

    Any evidence of availability goes beside it, as in prices.availability.parquet.
    """

    examples = ("export prices.parquet", "export p4d.csv p4d")

    file: Path = option(kinds.PATH, "Where to write.", "", positional="FILE", required=True)
    only: tuple[str, ...] = option(kinds.list_of(kinds.TYPE), "Only these types.", "", positional="[TYPE]...")
    partition: bool = option(
        kinds.SWITCH, "Write a folder of Parquet by region and month, for Athena or Spark.", "false"
    )

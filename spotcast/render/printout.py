"""What a command prints, before it is fitted to a terminal. It is also what `--server` receives from a daemon."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

# `--server` asks for this in its Accept header. Other callers get the command's JSON.
MEDIA_TYPE = "application/vnd.spotcast.printout+json"
# `--server` sends this header from a terminal, so that the daemon can fit the tables to it.
WIDTH_HEADER = "Spotcast-Terminal-Width"
# Begins the parameters that carry the limits of the caller's config file, which bind apart from its options.
CONFIG_LIMIT_PREFIX = "config-"


@dataclass(frozen=True)
class Printout:
    """A command's stdout, stderr and exit status."""

    data: Iterable[str] = ()  # JSON, CSV or a document, printed as it is; its pieces may be made as they are read
    blocks: Sequence[tuple[str, bool]] = ()  # or else text, each with whether to wrap it
    complaints: Sequence[tuple[str, str]] = ()  # for stderr: a label such as "Warning", and a message
    exit_status: int = 0
    lead: int = 0  # how many characters at the start of the first block are the decision

    def to_lines(self) -> Iterator[str]:
        """As the daemon sends it: lines of JSON, of which all but the last say that more is to come."""
        yield json.dumps(vars(self) | {"data": "", "continues": True}) + "\n"
        for piece in self.data:
            yield json.dumps({"data": piece, "continues": True}) + "\n"
        yield json.dumps({"data": ""}) + "\n"

"""The daemon's log, on stderr."""

import json
import logging
import textwrap

from spotcast.render.text import one_line, printable
from storage.domain.times import iso


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = one_line(record.getMessage())
        if record.exc_info:
            # A traceback quotes the error as it is, so each of its lines is marked as part of this entry.
            message += "\n" + textwrap.indent(printable(self.formatException(record.exc_info)), "  | ")
        entry = {"time": iso(int(record.created)), "level": record.levelname, "message": message}
        return json.dumps(entry) if self._as_json else " ".join(entry.values())


def start(log_format: str, debug: bool) -> None:
    """Sends the log to stderr, as `text` or `json`."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=log_format == "json"))
    # Other libraries stay at ERROR even with --debug: botocore's debug log holds signed requests.
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.captureWarnings(True)
    logging.getLogger("spotcast").setLevel(logging.DEBUG if debug else logging.INFO)

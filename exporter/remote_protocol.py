"""The messages of Prometheus remote read: protocol buffers, compressed as one block of snappy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from exporter.matchers import OPERATORS, Matcher
from exporter.sample_times import Hints, Sampling
from forecast.prices.history.series import Floats, Ints
from storage.domain.errors import BadInput

MAX_REQUEST_BYTES = 64 * 1024  # compressed or not
MAX_QUERIES = 10
MAX_MATCHERS = 50  # in all of them

# The fields that we use of Prometheus's prompb, each with its number and type. A list is a repeated field.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "ReadRequest": {"queries": (1, ["Query"]), "accepted_response_types": (2, ["int32"])},
    "Query": {
        "start_timestamp_ms": (1, "int64"),
        "end_timestamp_ms": (2, "int64"),
        "matchers": (3, ["LabelMatcher"]),
        "hints": (4, "ReadHints"),
    },
    "LabelMatcher": {"type": (1, "int32"), "name": (2, "string"), "value": (3, "string")},
    "ReadHints": {
        "step_ms": (1, "int64"),
        "func": (2, "string"),
        "start_ms": (3, "int64"),
        "end_ms": (4, "int64"),
        "range_ms": (7, "int64"),
    },
    "ReadResponse": {"results": (1, ["QueryResult"])},
    "QueryResult": {"timeseries": (1, ["TimeSeries"])},
    "TimeSeries": {"labels": (1, ["Label"]), "samples": (2, ["Sample"])},
    "Label": {"name": (1, "string"), "value": (2, "string")},
    "Sample": {"value": (1, "double"), "timestamp": (2, "int64")},
}
_SAMPLES_RESPONSE = 0
# The one NaN that tells Prometheus that a series has ended.
_STALE = np.array(0x7FF0000000000002, np.uint64).view(np.float64)
# One of a TimeSeries' samples as it is sent: three bytes of tags and length, the value, a tag and the time.
_SAMPLE = np.dtype([("head", "S3"), ("value", "<f8"), ("tag", "S1"), ("time", "u1", 7)])
_NOT_A_REQUEST = "The body is not a snappy-compressed ReadRequest. This route is for Prometheus's `remote_read`."


def _message_classes() -> Mapping[str, Any]:
    """Built as we start, so that there is no generated code to keep in step with the library."""
    file = descriptor_pb2.FileDescriptorProto(name="remote.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number)
            if isinstance(kind, list):
                field.label, kind = field.LABEL_REPEATED, kind[0]
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return dict(message_factory.GetMessages([file]))


_CLASSES = _message_classes()
ReadRequest, ReadResponse = _CLASSES["ReadRequest"], _CLASSES["ReadResponse"]


class Query(NamedTuple):
    """One selector of a PromQL query."""

    matchers: list[Matcher]
    sampling: Sampling
    labels_only: bool


def pack(message: Any) -> bytes:
    """A message as an HTTP body."""
    return bytes(pa.compress(message.SerializeToString(), "snappy", asbytes=True))


def unpacked_size(body: bytes) -> int:
    """Snappy starts with it, at seven bits a byte. PyArrow must be told."""
    size = 0
    for place, byte in enumerate(body[:5]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return size
    raise BadInput(_NOT_A_REQUEST)


def read_queries(body: bytes) -> list[Query]:
    """The queries of a request's body."""
    if len(body) > MAX_REQUEST_BYTES or unpacked_size(body) > MAX_REQUEST_BYTES:
        raise BadInput(f"The request is over {MAX_REQUEST_BYTES // 1024} KiB, or is not snappy. Shorten the selector.")
    try:
        request = ReadRequest.FromString(pa.decompress(body, unpacked_size(body), "snappy", asbytes=True))
    except (OSError, pa.ArrowException, DecodeError) as error:
        raise BadInput(_NOT_A_REQUEST) from error
    if request.accepted_response_types and _SAMPLES_RESPONSE not in request.accepted_response_types:
        raise BadInput("The daemon sends no streamed chunks. Accept the response type SAMPLES.")
    if len(request.queries) > MAX_QUERIES or sum(len(query.matchers) for query in request.queries) > MAX_MATCHERS:
        raise BadInput(f"A request can have up to {MAX_QUERIES} queries and {MAX_MATCHERS} matchers. Split it.")
    return [_query(query) for query in request.queries]


def _query(query: Any) -> Query:
    matchers = []
    for matcher in query.matchers:
        if matcher.type not in range(len(OPERATORS)):
            raise BadInput(f"The matcher of {matcher.name!r} is of no known kind. Use {', '.join(OPERATORS)}.")
        matchers.append(Matcher(matcher.name, OPERATORS[matcher.type], matcher.value))
    hints, start, end = query.hints, query.start_timestamp_ms, query.end_timestamp_ms
    if hints.end_ms:
        # The query's times span all selectors of the expression, and the hints' are this one's. They differ by offsets.
        start, end = hints.start_ms, hints.end_ms
    sampling = Sampling(Hints(start, end, hints.step_ms, hints.range_ms), start, end)
    return Query(matchers, sampling, labels_only=hints.func == "series")


def add_series(result: Any, labels: Mapping[str, str | None]) -> Any:
    """Adds a series to a query's result, and returns it. Labels must be in order of name."""
    return result.timeseries.add(labels=[{"name": name, "value": value} for name, value in labels.items() if value])


def add_samples(series: Any, times: Ints, prices: Floats) -> None:
    """NaN is a gap. It starts with a staleness marker, or the lookback would carry the last price into it."""
    is_known = ~np.isnan(prices)
    is_sent = is_known.copy()
    is_sent[1:] |= is_known[:-1]
    # Laid out as bytes, since the library adds samples one by one, and a dashboard has hundreds of thousands.
    samples = np.empty(is_sent.sum(), _SAMPLE)
    samples["head"], samples["tag"] = b"\x12\x11\x09", b"\x10"
    samples["value"] = np.where(is_known, prices, _STALE)[is_sent]
    # A varint has seven bits to a byte, and the top bit set in all bytes but its last.
    samples["time"] = (times[is_sent, None] >> np.arange(0, 49, 7)) & 0x7F
    samples["time"][:, :-1] |= 0x80
    series.MergeFromString(samples.tobytes())

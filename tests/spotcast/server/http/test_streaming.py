"""A reply that is written as it is made is the same as one made whole, and can't pass for whole if it breaks off."""

import json
import urllib.request
from itertools import count, product

import pytest

from forecast.outlook import paths
from spotcast.commands import load_command
from spotcast.dispatch import dispatch
from spotcast.server.http import api
from spotcast.service import batches
from spotcast.service.service import no_bar
from storage.db.store import Store
from storage.domain.errors import Busy
from storage.domain.times import DAY
from tests.prices import T0, flat, pool


@pytest.fixture(autouse=True)
def small_batches(three_pools, monkeypatch):
    """A pool or two at a time, and no reply is short enough for the daemon to send whole."""
    monkeypatch.setattr(batches, "ROWS_AT_ONCE", 5)
    monkeypatch.setattr(batches, "RECORDS_PER_READ", 25)
    monkeypatch.setattr(api, "MAX_WHOLE_CHARACTERS", 1)
    monkeypatch.setenv("SPOTCAST_OFFLINE", "true")


def whole(name, form, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "can_stream", lambda *_: False)
        printout, _ = dispatch(load_command(name), {"types": ["*"], "format": form, **options}, no_bar)
    return "".join(printout.data)


def fail_on_second_call(monkeypatch, owner, name):
    real, calls = getattr(owner, name), count(1)

    def failing(*arguments):
        if next(calls) == 2:
            raise Busy("The database is busy.")
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_streamed_and_whole_replies_agree(start_api, load, forecast, monkeypatch):
    # The first pool and one in the middle have no rows in the period, and one has a long silence.
    load(
        flat("ap-south-1a", 9, until=T0 - 60 * DAY, instance_type="a1.large"),
        flat("eu-west-1b", 9, until=T0 - 60 * DAY),
        pool("us-east-2a", {T0 - 25 * DAY: 1, T0 - 24 * DAY: 2, T0 - DAY: 3, T0: 4}),
    )
    url = start_api()
    expected = {(name, form): whole(name, form) for name, form in product(["predict", "history"], ["csv", "json"])}
    # These limits are only for replies that are made whole.
    for limit in ("MAX_ROWS", "MAX_SERVED_ROWS", "MAX_SERVED_POOLS"):
        monkeypatch.setattr(f"spotcast.service.service.{limit}", 1)

    for (name, form), text in expected.items():
        assert all(region in text for region in ("eu-west-1", "eu-west-2", "us-east-1", "us-east-2"))
        local = forecast(name, "*", "--format", form)
        assert local.out == text
        assert forecast(name, "*", "--format", form, "--server", url) == local
        if form == "json":
            with urllib.request.urlopen(f"{url}/api/v1/{name}?type=*") as reply:
                assert (reply.read().decode(), reply.headers["Content-Length"]) == (text, None)


def test_an_error_after_the_first_rows_ends_in_failure(forecast, monkeypatch):
    expected = whole("history", "json")
    fail_on_second_call(monkeypatch, Store, "records")

    result = forecast("history", "*", json=True, status=1)

    assert "database is busy" in result.err
    assert "usd_per_hour" in result.out
    assert expected.startswith(result.out)
    with pytest.raises(json.JSONDecodeError):
        json.loads(result.out)


def test_a_daemons_reply_that_breaks_off_ends_in_failure(start_api, forecast, monkeypatch):
    url = start_api()
    fail_on_second_call(monkeypatch, paths, "predict")

    result = forecast("predict", "*", "--format", "csv", "--server", url, status=1)

    assert "output is incomplete" in result.err
    assert len(result.out.splitlines()) == 1 + 7 * 24

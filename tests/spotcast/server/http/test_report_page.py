"""The report at `/`."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from http.client import HTTPConnection

import pytest

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.config import DaemonConfig
from spotcast.server.http import report_page, routes
from spotcast.server.http.api import Api
from spotcast.server.http.report_page import ReportPage, State
from storage.domain import times
from storage.domain.errors import Notice, SpotcastError
from tests.prices import T0
from tests.spotcast.server.daemon.test_daemon import Served


class Site:
    def __init__(self, token=None):
        config = DaemonConfig.of(load_settings({}), Scope(), Risk())
        self.state = State(config, config.service.refit(), [])
        self.page = ReportPage(lambda: self.state)
        self.api = Api(config.settings, config.service, lambda: self.state.outlook, lambda: self.state.failures)
        self.get = routes.application(lambda: None, self.api, token, None, self.page, None).test_client().get


def test_it_is_behind_the_token_which_a_browser_gives_as_a_password(three_pools):
    get = Site("s3cret").get

    refused, page = get("/"), get("/", headers={"Authorization": "Bearer s3cret"})

    assert (refused.status_code, get("/", auth=("s3cret", "wrong")).status_code) == (401, 401)
    assert "Basic" in str(refused.headers)
    assert (page.content_type, "Start now in us-east-1a" in page.text) == ("text/html; charset=utf-8", True)
    assert get("/", auth=("anyone", "s3cret")).text == page.text
    assert get("/?utm_source=chat", auth=("", "s3cret")).text == page.text
    for path in ("/ask?type=p4d", "/api/v1/best-window?type=p4d"):
        assert [get(path, auth=auth).status_code for auth in (None, ("", "wrong"), ("", "s3cret"))] == [401, 401, 200]


def test_it_is_kept_until_something_changes(three_pools, monkeypatch):
    site, written = Site(), []
    monkeypatch.setattr(times, "now", lambda: T0 + 9 * times.DAY)
    monkeypatch.setattr(report_page, "to_html", lambda page: written.append(page) or "page")

    def writes(**changes):
        site.state, before = site.state._replace(**changes), len(written)
        assert [site.get("/").text, site.get("/").text] == ["page", "page"]
        return len(written) - before

    assert [writes(), writes()] == [1, 0]
    assert [writes(outlook=replace(site.state.outlook)), writes(config=replace(site.state.config))] == [1, 1]
    assert writes(failures=[Notice("daemon_failing", "The refit failed.")]) == 1
    assert [banner.title for banner in written[-1].banners] == ["Stale prices", "The daemon has trouble"]
    monkeypatch.setattr(report_page, "KEPT_SECONDS", -1)
    assert writes() == 2
    site.state = site.state._replace(outlook=None)
    starting = site.get("/")
    assert (starting.status_code, 'http-equiv="refresh"' in starting.text) == (503, True)
    assert "The daemon is starting" in starting.text
    assert "The refit failed." in starting.text


class SlowWriter:
    """Writes "page 1", "page 2" and so on, each only when it is let."""

    def __init__(self, monkeypatch):
        self.pages, self.has_begun, self.may_end = 0, threading.Event(), threading.Event()
        monkeypatch.setattr(report_page, "to_html", self)

    def __call__(self, page):
        self.pages += 1
        self.has_begun.set()
        assert self.may_end.wait(60)
        return f"page {self.pages}"


def test_first_readers_wait_for_one_page_within_a_bound(three_pools, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_READERS", 5)
    site, writer = Site(), SlowWriter(monkeypatch)

    with ThreadPoolExecutor(6) as crowd:
        asked = [crowd.submit(site.page.html) for _ in range(6)]
        refused = next(as_completed(asked, 60))
        writer.may_end.set()

    assert isinstance(refused.exception(), SpotcastError)
    assert [one.result() for one in asked if one is not refused] == [b"page 1"] * 5


def test_while_a_page_is_written_others_get_the_last_unless_it_is_old_or_for_other_settings(three_pools, monkeypatch):
    monkeypatch.setattr(report_page, "_LONGEST_WAIT_SECONDS", 0)
    site, writer = Site(), SlowWriter(monkeypatch)
    writer.may_end.set()
    site.page.html()
    writer.may_end.clear()
    writer.has_begun.clear()
    site.state = site.state._replace(outlook=replace(site.state.outlook))

    with ThreadPoolExecutor(1) as reader:
        first = reader.submit(site.page.html)
        assert writer.has_begun.wait(60)
        meanwhile = site.get("/")
        with monkeypatch.context() as patch:
            patch.setattr(report_page, "_STAND_IN_SECONDS", -1)
            if_old = site.get("/")
        site.state = site.state._replace(config=replace(site.state.config))
        after_a_reload = site.get("/")
        writer.may_end.set()

    assert (meanwhile.text, first.result()) == ("page 1", b"page 2")
    assert (if_old.status_code, after_a_reload.status_code) == (503, 503)


@pytest.mark.slow
def test_a_daemon_serves_it(spawn):
    daemon = Served(spawn("serve", "p4d", "--demo", "--listen", "127.0.0.1:0"))
    daemon.scrape_until(lambda text: "best_placement_info{" in text)

    status, html = daemon.get("/")

    assert (status, "Simulated prices" in html, "p4d.24xlarge" in html, "p5.48" in html) == (200, True, True, False)
    connection = HTTPConnection(daemon.url.removeprefix("http://"))
    connection.request("GET", "/", headers={"Host": "evil.example"})
    assert connection.getresponse().status == 403
    connection.close()

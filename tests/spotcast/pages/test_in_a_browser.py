"""The main paths through the daemon's pages, and the report on paper, in Chromium."""

import json
from contextlib import closing

import pytest

from tests.spotcast.pages.browser import Browser
from tests.spotcast.server.daemon.test_daemon import Served

pytestmark = pytest.mark.slow
CONFIG = 'monthly_budget = 0.01\n[[job]]\nname = "train"\ntype = "p4d"\nzone = "us-east-1a"\n'
PHONE = 375, 667
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture
def browser(tmp_path):
    with closing(Browser(tmp_path / "profile")) as opened:
        yield opened


def test_from_signing_in_on_a_phone_to_a_document_and_the_api(browser, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("SPOTCAST_TOKEN", "s3cret")
    (tmp_path / "c.toml").write_text(CONFIG)
    daemon = Served(spawn("serve", "p4d", "--demo", "--config", str(tmp_path / "c.toml"), "--listen", "127.0.0.1:0"))
    browser.resize(*PHONE)

    browser.open(daemon.url.replace("//", "//me:s3cret@"))
    browser.open(f"{daemon.url}/?from=chat")
    browser.wait_for("footer dl")  # it refreshes until it is ready
    assert "over by $" in browser.of("#answers", "innerText")
    assert browser.of("#answers a[href='#type-1']", "closest('tr').getBoundingClientRect().bottom") < PHONE[1]
    assert browser.value(FITS)

    browser.submit(type="p4d", nodes="2", duration="two days", area="us")
    assert "'two days' is not a duration" in browser.of("[name=duration] + .error", "innerText")
    assert browser.value("document.activeElement.value") == "two days"

    browser.submit(duration="2d")
    assert browser.value("location.href") == f"{daemon.url}/ask?type=p4d&nodes=2&duration=2d&area=us"
    assert browser.of(".plot", "offsetHeight") > 100
    assert browser.value(FITS)

    browser.follow("a[href$='launch=skypilot']")
    document = browser.of("#document", "textContent")
    assert ("num_nodes: 2" in document, browser.value(FITS)) == (True, True)

    browser.follow("#api")
    assert json.loads(browser.of("pre", "textContent"))["document"].partition("num_nodes")[2] in document


def test_nine_types_print_to_a_few_pages_and_the_first_has_every_decision(browser, forecast, tmp_path):
    (written,) = forecast("report", "g*", "p*", "--demo", "--output", tmp_path / "r.html", json=True).rows

    browser.open((tmp_path / "r.html").as_uri())

    assert written["instance_types"] == browser.value("document.querySelectorAll('.type').length") == 9
    assert 2 <= browser.printed_pages() <= 7
    browser.value("document.querySelectorAll('main > :not(#answers), footer').forEach(each => each.remove())")
    assert browser.printed_pages() == 1

"""`/ask`: `best-window` as a page."""

import html
import re
import shlex
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from spotcast.server.http.api import MAX_AT_ONCE, MAX_QUERY_CHARACTERS
from tests.spotcast.pages.test_report import Read
from tests.spotcast.server.http.test_report_page import Site

NASTY = "\"><script>x</script> $(a) 'b' --nodes"


@pytest.fixture
def site(three_pools):
    return Site()


def element(reply, name):
    return html.unescape(re.sub("<.*?>", "", re.search(rf'(?s) id="{name}"[^>]*>(.*?)</(p|pre|a)>', reply.text)[1]))


def errors(reply):
    return {name: element(reply, f"error-{name}") for name in re.findall(r' id="error-(.*?)"', reply.text)}


def test_the_page_its_link_and_its_command_give_one_answer(site, forecast):
    reply = site.get("/ask?type=p4d&nodes=2&deadline=tomorrow+23:00&region=eu-*&efa=false")

    page, same = Read(reply.text), site.get(element(reply, "api")).json
    program, *words = shlex.split(element(reply, "command"))
    assert (program, forecast(*words, json=True).json["summary"]) == ("forecast", same["summary"])
    assert same["summary"].partition(". ")[0] in page.text
    assert [row[0] for row in page.rows[1:]] == [row["region"] for row in same["rows"]] == ["eu-west-1", "eu-west-2"]
    assert ("svg" in page.tags, "script" in page.tags, reply.headers["Cache-Control"]) == (True, False, "no-store")
    assert {("value", "tomorrow 23:00"), ("value", "eu-*"), ("open", None)} <= set(page.attributes)


def test_a_link_leads_to_the_launchers_document(site):
    link = html.unescape(re.search(r'href="([^"]*)">SkyPilot', site.get("/ask?type=p4d&area=eu").text)[1])

    reply = site.get(f"/{link}")

    assert element(reply, "document") == site.get(element(reply, "api")).json["document"]
    assert "aws/eu-west-1" in element(reply, "document")


def test_empty_fields_are_not_given(site):
    sent = site.get("/ask?type=p4d&gpus=&deadline=+&efa=&nodes=2")

    assert (sent.status_code, sent.location) == (303, "ask?type=p4d&nodes=2")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("nodes=2", {"type": "Name a type, or say what hardware"}),
        ("type=p9", {"type": "'p9'"}),
        ("gpus=900", {"gpus": "900 GPUs"}),
        ("type=p4d&nodes=x&duration=3", {"nodes": "'x' is not a whole number", "duration": "'3' is not a duration"}),
        ("type=p4d&deadline=soon", {"deadline": "'soon' is not a deadline"}),
        ("type=p4d&deadline=1h", {"deadline": "Move “Deadline”, or shorten “Duration”."}),
        ("type=p4d&area=mars", {"area": "'mars' is not one of"}),
        ("type=p4d&area=africa", {"area": "area africa"}),
        ("type=p4d&data=5TB", {"data": "needs “Data's region”"}),
        ("type=p4d&data=5TB&data-region=us-east1", {"data-region": "Did you mean us-east-1?"}),
        ("type=p4d&launch=fleet", {"launch-template": "A fleet needs “Launch template”"}),
    ],
)
def test_an_error_stands_beside_its_field_which_keeps_what_was_typed(site, query, expected):
    reply = site.get(f"/ask?{query}")

    page, found = Read(reply.text), errors(reply)
    assert reply.status_code == site.get(f"/api/v1/best-window?{query}").status_code != 200
    assert found.keys() == expected.keys()
    assert all(words in found[name] for name, words in expected.items())
    assert not re.search(r"--[a-z]", page.text)
    assert {("value", pair.partition("=")[2]) for pair in query.split("&")} <= set(page.attributes)


def test_what_was_typed_stays_text(site):
    refused = site.get("/ask?" + urlencode({"type": "p4d", "duration": NASTY, "area": NASTY}))
    unknown = site.get("/ask?" + urlencode({"type": "p4d", NASTY: "1"}))
    answered = site.get("/ask?" + urlencode({"type": "p4d --debug", "exclude-region": NASTY}))

    assert [reply.status_code for reply in (refused, unknown, answered)] == [400, 400, 200]
    assert all("script" not in Read(reply.text).tags for reply in (refused, unknown, answered))
    assert ("value", NASTY) in Read(refused.text).attributes
    assert repr(NASTY) in errors(refused)["duration"]
    assert "takes no parameter" in unknown.text
    assert shlex.split(element(answered, "command"))[2:] == ["--exclude-region", NASTY, "--", "p4d", "--debug"]


def test_it_keeps_to_the_apis_limits_and_waits_for_the_daemon(site):
    too_long = site.get("/ask?type=" + "p" * MAX_QUERY_CHARACTERS)
    with ExitStack() as others:
        for _ in range(MAX_AT_ONCE):
            others.enter_context(site.api.admitting(""))
        busy = site.get("/ask?type=p4d")
    site.state = site.state._replace(outlook=None)
    starting = site.get("/ask?type=p4d")

    assert (too_long.status_code, "The query is longer than" in too_long.text) == (400, True)
    for reply, words in ((busy, "The daemon is busy"), (starting, "The daemon is starting")):
        assert (reply.status_code, words in reply.text, 'http-equiv="refresh"' in reply.text) == (503, True, True)

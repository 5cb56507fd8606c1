"""A daemon on loopback can't be read by a web page that points its own name there."""

import pytest

from spotcast.server.http import hosts, routes
from tests.spotcast.server.conftest import METRICS

FOREIGN = ["evil.example", "evil.example:9754", "localhost.evil.example", "127.0.0.1.evil.example", "evillocalhost"]
OWN = ["localhost", "LOCALHOST.:9754", "127.0.0.1:9754", "[::1]:9754", "[::1]", "app.localhost", "host.docker.internal"]


def client(token=None, listen="127.0.0.1", bound=None, allowed=()):
    names = hosts.own_names(listen, bound or listen, allowed)
    published = routes.Published(METRICS, True)
    return routes.application(lambda: published, None, token, object(), object(), names).test_client()


def status(daemon, host, **headers):
    return daemon.get("/metrics", headers={"Host": host, **headers}).status_code


@pytest.mark.parametrize("listen", ["127.0.0.1", "::1"])
def test_only_its_own_names_are_answered(listen):
    daemon = client(listen=listen)

    assert {host: status(daemon, host) for host in FOREIGN} == dict.fromkeys(FOREIGN, 403)
    assert {host: status(daemon, host) for host in OWN} == dict.fromkeys(OWN, 200)
    # A page can send this header too.
    assert status(daemon, FOREIGN[0], **{"X-Forwarded-Host": "localhost"}) == 403


def test_every_route_but_the_probes_refuses():
    daemon = client()

    replies = {
        rule.rule: daemon.open(rule.rule, method=min(rule.methods), headers={"Host": FOREIGN[0]})
        for rule in daemon.application.url_map.iter_rules()
    }

    assert {path for path, reply in replies.items() if reply.status_code != 403} == {"/healthz", "/readyz"}
    assert all("SPOTCAST_TOKEN" in replies[path].text for path in ("/", "/api/v1/jobs", "/api/v1/read"))


def test_other_names_work_with_a_token_or_on_a_network_or_if_listened_on():
    assert status(client(token="right"), "spot.example", Authorization="Bearer right") == 200
    assert status(client(listen="0.0.0.0"), "spotcast.monitoring.svc:9754") == 200
    assert status(client(listen="Spot.example", bound="127.0.1.1"), "spot.example:9754") == 200


@pytest.mark.parametrize("listen", ["127.0.0.1", "0.0.0.0"])
def test_allowed_names_are_added_and_turn_the_check_on(listen):
    daemon = client(listen=listen, allowed=["spotcast"])

    assert [status(daemon, host) for host in ("spotcast:9754", "localhost", "10.1.2.3", FOREIGN[0])] == [200] * 3 + [
        403
    ]

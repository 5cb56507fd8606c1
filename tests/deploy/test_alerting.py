"""From an eviction in the fake AWS to a message on a webhook, through the daemon, Prometheus and Alertmanager."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from storage.domain.times import HOUR, iso
from tests.conftest import ROOT, program
from tests.deploy.prometheus import FOLDER, prometheus, until
from tests.fake_aws.usage import ZONE, eviction, run_instances, spot_request
from tests.prices import flat, now

REGION = "us-east-1"


@pytest.fixture
def webhook():
    """Stands in for Slack. It has an `address`, and the `texts` that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.texts += [attachment["text"] for attachment in message["attachments"]]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.texts, server.address = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def alertmanager(folder, webhook_address):
    """With the committed configuration. Gives its address."""
    (folder / "url").write_text(webhook_address)
    config = (ROOT / "deploy" / "alertmanager" / "alertmanager.yml").read_text()
    (folder / "alertmanager.yml").write_text(config.replace("/tmp/slack-webhook-url", str(folder / "url")))
    options = ["--config.file=alertmanager.yml", "--storage.path=am", "--web.listen-address=127.0.0.1:0"]
    command, log = [program("prometheus-alertmanager"), *options, "--cluster.listen-address="], folder / "am.log"
    with log.open("w") as sink, subprocess.Popen(command, cwd=folder, stderr=sink) as server:
        try:
            yield until(lambda: re.search(r"Listening on.* address=([\d.:]+)", log.read_text()), "Alertmanager")[1]
        finally:
            server.kill()


@pytest.mark.slow
def test_an_eviction_reaches_a_person(aws, spawn, webhook, tmp_path):
    fake, start = aws(flat(ZONE, 10, now(), days=3, on_demand=30)), now() - 5 * HOUR
    fake.account.events[REGION] = [run_instances(start, [1, 2])]
    fake.account.requests[REGION] = [spot_request(number, "fulfilled", start) for number in (1, 2)]
    job = f'[[job]]\ntype = "p4d"\nzone = "{ZONE}"\nstart = {iso(start)}\n'
    urgent = f'name = "<!channel>"\nwork = 10\ndeadline = {iso(start + 10 * HOUR + 40 * 60)}\n'
    (tmp_path / "c.toml").write_text(f'own_usage = true\n{job}name = "patient"\n{job}{urgent}')
    daemon = spawn("serve", "p4d", "--config", tmp_path / "c.toml", "--interval", "5s", "--listen", "127.0.0.1:0")
    address = re.search(r"Serving http://([\d.:]+)", daemon.stderr.readline())[1]
    # The rules as they are committed, but with no waiting.
    (tmp_path / "alerts.yml").write_text(re.sub(r"for: 20m", "for: 0m", (FOLDER / "alerts.yml").read_text()))

    with alertmanager(tmp_path, webhook.address) as manager:
        changes = {
            "rule_files": ["alerts.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
        }
        with prometheus(tmp_path, [address], lambda config: config.update(changes)) as server:
            until(lambda: len(server.now("spotcast_job_running == 1")) == 2, "the jobs to be seen running")
            assert server.now('ALERTS{alertstate="firing"}') == []

            fake.account.events[REGION].append(eviction(now(), 1, 2))
            fake.account.requests[REGION] = []
            until(lambda: len(webhook.texts) == 2, "two messages")

    must_go, not_running = sorted(webhook.texts)
    assert must_go.startswith(
        "&lt;!channel> has no time left to wait for spot before its deadline. Launch it on demand"
    )
    assert not_running.startswith("patient is not running. Run `forecast jobs`")

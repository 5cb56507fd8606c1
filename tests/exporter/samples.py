import subprocess

from prometheus_client.parser import text_string_to_metric_families

from exporter.metrics import render
from exporter.sources import market_sources
from forecast.offers.inquiry import Inquiry
from tests.conftest import program


def samples(text, name):
    """(labels, value) for each series of one metric."""
    families = text_string_to_metric_families(text)
    return [(s.labels, s.value) for family in families for s in family.samples if s.name == f"spotcast_{name}"]


def promtool_complaints(text):
    done = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def metrics_of(outlook, scope, job, now):
    return render(market_sources(Inquiry(outlook, scope, now), job, 100)).decode()

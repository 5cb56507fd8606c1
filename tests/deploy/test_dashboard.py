import json
from itertools import combinations

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.dashboard.document import FILE, as_json


@pytest.fixture
def dashboard():
    return json.loads(FILE.read_text())


def through_the_schema(dashboard):
    """The SDK's models are generated from Grafana's schema. Reading into them drops the keys that it lacks."""
    register_default_plugins()
    return json.loads(json.dumps(Dashboard.from_json(dashboard), cls=JSONEncoder))


def test_the_file_is_what_the_generator_writes():
    assert FILE.read_text() == as_json(), "run `make dashboard`"


def test_it_fits_the_schema(dashboard):
    assert through_the_schema(dashboard) == dashboard


@pytest.mark.parametrize(
    "part", [lambda panel: panel, lambda panel: panel["options"], lambda panel: panel["targets"][0]]
)
def test_the_schema_notices_a_wrong_key(dashboard, part):
    part(dashboard["panels"][0])["colour"] = "red"

    assert through_the_schema(dashboard) != dashboard


def test_panels_fit_the_grid_and_do_not_overlap(dashboard):
    boxes = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [{(b["x"] + x, b["y"] + y) for x in range(b["w"]) for y in range(b["h"])} for b in boxes]

    assert max(box["x"] + box["w"] for box in boxes) == 24
    assert not any(one & other for one, other in combinations(cells, 2))
    assert len({panel["title"] for panel in dashboard["panels"]}) == len(boxes)

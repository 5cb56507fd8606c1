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
    titles = [panel["title"] for panel in dashboard["panels"][3:]]  # after the three parts of the caption
    assert len(set(titles)) == len(titles)


def test_every_table_fits_a_screen_of_1440_pixels(dashboard):
    for table in [panel for panel in dashboard["panels"] if panel["type"] == "table"]:
        columns = {
            override["matcher"]["options"]: {one["id"]: one["value"] for one in override["properties"]}
            for override in table["fieldConfig"]["overrides"]
        }
        needed = sum(looks.get("custom.width", looks["custom.minWidth"]) for looks in columns.values())

        assert set(columns) == set(table["transformations"][-1]["options"]["renameByName"].values())
        # Grafana's margins and the scroll bars take some.
        assert needed <= (1440 - 40) * table["gridPos"]["w"] / 24 - 20, table["title"]


def test_only_the_charts_look_into_next_week(dashboard):
    """Nothing has been scraped there, so any other panel would be empty."""
    assert dashboard["time"] == {"from": "now-30d", "to": "now+7d"}
    assert {panel["type"] for panel in dashboard["panels"] if "timeFrom" not in panel} == {"timeseries", "row"}


def test_values_are_in_the_command_lines_words(dashboard):
    def words(title):
        [panel] = [panel for panel in dashboard["panels"] if panel["title"] == title]
        return panel["fieldConfig"]["defaults"]["mappings"][0]["options"]

    assert words("Start") == {"0": {"text": "now"}}
    assert words("Spike") == {"from": 0, "to": 0.005, "result": {"text": "<1%"}}
    assert [band["text"] for band in words("Band").values()] == ["10-15%", "15-20%", "<5%", ">20%", "5-10%"]

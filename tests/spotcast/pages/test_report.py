"""`forecast report`, read as a browser or a Markdown viewer would."""

import re
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from spotcast.commands import load_command
from spotcast.pages.decisions import budget_status
from storage.domain.times import DAY, HOUR, iso
from tests.collector.test_public import version
from tests.prices import P4D, T0, flat, now, pool

TODAY = T0 + 10 * DAY
NASTY = "<script>x</script>|*a* [b](http://c) & --d"
JOB = f'monthly_budget = 10000\n[[job]]\nname = "{NASTY}"\ntype = "p4d"\nzone = "us-east-1a"\n'


class Read(HTMLParser):
    """A page's tags, attributes, words and table rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self._words, self._in_cell = set(), [], [], [], False
        self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self._in_cell = True
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.lasttag != "style":
            self._words.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.fixture
def report(forecast, tmp_path):
    def call(*words, name="r.html", config=""):
        (tmp_path / "c.toml").write_text(config)
        forecast("report", *words, "--config", tmp_path / "c.toml", "--output", tmp_path / name)
        text = (tmp_path / name).read_text()
        return Read(MarkdownIt().enable("table").render(text) if name.endswith(".md") else text)

    return call


@pytest.fixture
def market(load, fill_once, monkeypatch):
    monkeypatch.setattr("storage.domain.times.now", lambda: TODAY)
    east = pool("us-east-1a", {TODAY - day * DAY: 10 if day <= 20 else 20 for day in range(40)}, on_demand=32)
    g5 = flat("us-east-1a", 0.5, TODAY, instance_type="g5.xlarge")
    fill_once(lambda: load(east, flat("us-west-2a", 5, TODAY, on_demand=10), g5))


@pytest.mark.parametrize("name", ["r.html", "r.md"])
@pytest.mark.usefixtures("never_interrupted")
def test_it_has_the_commands_answers_and_users_text_stays_text(market, report, forecast, tmp_path, name):
    card = "provider,instance_type,accelerator,accelerator_count,usd_per_hour,date\n<i>co,big,A100,8,9,2024-03-01"
    (tmp_path / "card.csv").write_text(card)

    page = report("--rate-card", tmp_path / "card.csv", name=name, config=JOB)

    assert ["us-east-1", "10.00", "13.33", "10.00", "20.00", "10.00", "20.00", "69%"] in page.rows
    spent = [NASTY, f"1 x {P4D}", "us-east-1a (use1-az1)", "$2,400", "$7,680", "$1,200", "us-west-2a (usw2-az1)"]
    assert spent in page.rows
    assert ["big", "<i>co"] in [row[:2] for row in page.rows]
    assert forecast("best-window", "p4d", json=True).json["summary"].partition(": ")[0] in page.text
    for words in ("$7,440", "74% of the $10,000 budget", "No best hours were found.", "No commitment's rate is known"):
        assert words in page.text
    assert "g5.xlarge" not in page.text  # no job has it
    assert not re.search(r"(?i)simulated|stale|catalogue|`|\s--[a-z]{2}", page.text)
    assert not page.tags & {"script", "i", "em", "img", "link", "iframe"}
    assert [value for key, value in page.attributes if key in ("href", "src") and not value.startswith("#")] == []
    assert ("svg" in page.tags) == name.endswith(".html")


@pytest.mark.parametrize("name", ["r.html", "r.md"])
@pytest.mark.usefixtures("never_interrupted")
def test_it_opens_with_the_budget_and_the_decisions(market, report, name):
    page = report(name=name, config=JOB.replace("10000", "2000"))

    assert "Budget of $2,000: over by $400. Spent $2,400 in March 2024, and $7,440 by its end." in page.text
    assert page.rows[:3] == [
        ["For", "What to do", "Costs", "Saves"],
        [f"Job {NASTY}", "Move to us-west-2a (usw2-az1)", "$842 for 7d more", "$838 against staying"],
        # On-demand costs $32 in the other region, which must not flatter this one.
        [
            P4D,
            "Use spot in us-west-2a (usw2-az1)",
            "$40.00 8h if never interrupted, $5.00 a node-hour",
            "$40.00 50% of $80.00 on demand",
        ],
    ]
    links = {value[1:] for key, value in page.attributes if key == "href"}
    assert links <= {value for key, value in page.attributes if key == "id"}
    assert links == ({"spend", "type-1"} if name == "r.html" else set())
    assert ("class", "on-demand") not in page.attributes  # the chart's regions don't share that price


@pytest.mark.parametrize(
    ("budget", "gaps", "verdict", "is_trouble"),
    [
        (50, [], "over by $50.00.", True),
        (50, ["gap"], "over by at least $50.00.", True),
        (200, [], "will be over by $100.", True),
        (500, [], "$200 to spare.", False),
        (500, ["gap"], "at most $200 to spare.", False),
    ],
)
def test_how_the_budget_stands(budget, gaps, verdict, is_trouble):
    spend = SimpleNamespace(is_known=True, gaps=gaps, spent_usd=100, projected_usd=300)

    status = budget_status(spend, budget, "March", is_past=False)

    assert (f": {verdict}" in status.text, status.is_trouble) == (True, is_trouble)


@pytest.mark.slow
def test_commitments_come_with_their_break_even(aws, report, tmp_path):
    aws(flat("us-east-1a", 10, now(), days=3, on_demand=32))

    page = report("p4d")

    # The fake sells a year at 75% of on-demand.
    assert ["Reserved 1y no upfront", "us-east-1", "$17,280", "$210,240", "9.0 months", "never"] in page.rows
    assert not re.search(r"url\(|@import|https?:", (tmp_path / "r.html").read_text())


@pytest.mark.slow
def test_stale_prices_make_no_report_unless_asked_for_and_then_it_says_so(
    market, report, forecast, monkeypatch, tmp_path
):
    monkeypatch.setattr("storage.domain.times.now", lambda: TODAY + 5 * DAY)

    refused = forecast("report", "--offline", "--output", tmp_path / "none.html", status=3)

    assert f"--as-of {iso(TODAY)}" in refused.err
    assert not (tmp_path / "none.html").exists()
    assert "Stale prices. This is how things stood on 2024-03-11, 5 days" in report("g5", "--as-of", iso(TODAY)).text
    assert "Stale prices. Prices are up to 5d old" in report("g5", "--offline", "--max-age", "9d").text
    only_spend = report("--offline", "--month", "last", config=JOB).text
    assert "Spend in February 2024" in only_spend
    assert "Stale prices. The newest prices for p4d.24xlarge are 5d old" in only_spend


@pytest.mark.slow
def test_it_names_the_public_catalogue(catalogue, report):
    catalogue.publish(now() - 2 * HOUR, version())

    assert "Public catalogue. Prices are from SkyPilot's public catalogue" in report("p4d", "--public").text


@pytest.mark.slow
def test_the_demo_is_labelled_and_has_other_clouds_and_best_hours(report):
    page = report("p4d", "--demo")

    assert page.text.count("Simulated prices") == 3  # in the title, the banner and the chart
    assert {"AWS", "Azure", "Google Cloud"} <= {row[1] for row in page.rows}
    assert ["Region", "Best capacity", "Most available"] in page.rows


def test_it_says_which_types_it_leaves_out(market, report, monkeypatch):
    monkeypatch.setattr("spotcast.pages.builder.MOST_UNNAMED", 1)

    assert "This covers the 1 most expensive of 2 types, and leaves out g5.xlarge." in report().text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "--output"),
        (["--output", "r.pdf"], "must end in .html or .md"),
        (["--output", "nowhere/r.html"], "does not exist"),
        (["--output", "link.html"], "would overwrite the database"),
        (["g5", "--output", "r.html", "--month", "last"], "lists no jobs"),
    ],
)
def test_bad_calls(market, forecast, files, tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.html").symlink_to(files.database)

    assert complaint in forecast("report", *words, status=2).err


def test_no_caller_can_have_a_file_written():
    assert (load_command("report").is_tool, load_command("report").is_served) == (False, False)


@pytest.mark.parametrize("name", ["r.html", "r.md"])
def test_a_plans_total_and_the_cost_of_a_token(market, report, forecast, tmp_path, name):
    phase = '[[phase]]\ntype = "p4d"\nhours = 4320\n[rates]\ninterruption_overhead = 0\n'
    (plan := tmp_path / "plan.toml").write_text(f'{phase}[[cost]]\nname = "{NASTY}"\nusd_per_month = 1000')
    total = min(row["cost_usd"] for row in forecast("plan", plan, json=True).rows if row["item"] == "total")
    (compared,) = forecast("compare", "p4d", "--throughput", "p4d=2500", json=True).rows

    page = report("--plan", plan, "--throughput", "p4d=2500", name=name)

    assert f"${total:,.0f}" in page.text
    assert f"${total / (4320 * 9):.2f}" in page.text
    assert [NASTY, "$6,000.00"] in [[row[0], row[-1]] for row in page.rows]
    assert f"${compared['usd_per_million_tokens']:.2f} per million tokens" in page.text
    assert page.rows[1][:3] == ["The plan", "Use spot", f"${total:,.0f} in all"]
    assert "script" not in page.tags

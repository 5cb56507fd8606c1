"""The reference is true to the code, every link leads somewhere, and every example parses."""

import re
import shlex

from exporter.table import METRICS
from scripts import reference
from scripts.reference import MEANINGS, by_name
from spotcast.cli.main import forecast as commands
from spotcast.commands import MODULES
from spotcast.config.settings import load_settings
from tests import prices
from tests.conftest import ROOT

PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}
EXAMPLES = sorted(set(re.findall(r"^forecast ([^>\n]*)", "\n".join(PAGES.values()), re.M)))


def prose(page):
    return re.sub(r"```.*?```", "", PAGES[page], flags=re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_is_current():
    stale = [path.name for path, text in reference.pages().items() if PAGES.get(path) != text]

    assert stale == [], "run `make docs`"


def test_every_field_has_a_meaning(forecast, aws, tmp_path):
    real = {}

    def call(name, *words, status=0):
        real[name] = sorted(forecast(name, *words, "--format", "csv", status=status).out.splitlines()[0].split(","))

    # With nothing stored, a query's CSV is its header.
    for name in ("best-window", "compare", "prices", "history", "predict", "spikes", "hours", "backtest"):
        call(name, "p4d", "--offline", status=3)
    call("next", "p4d", "--remaining", "1h", "--offline", status=3)
    call("availability", "--offline", status=3)
    call("types", "--offline", status=3)
    call("report", "--output", tmp_path / "report.md", "--offline", status=3)
    (tmp_path / "plan.toml").write_text('[[phase]]\ntype = "p4d"\nhours = 1')
    call("plan", tmp_path / "plan.toml", "--offline", status=3)
    (tmp_path / "jobs.toml").write_text('[[job]]\nname = "a"\ntype = "p4d"\nzone = "us-east-1a"')
    call("jobs", "--config", tmp_path / "jobs.toml", "--offline")
    aws(prices.flat("us-east-1a", 10, until=prices.now(), days=1))
    call("doctor")
    call("collect", "--since", "1d")
    call("status")
    call("export", tmp_path / "prices.csv")
    call("import", tmp_path / "prices.csv")
    call("backup", tmp_path / "copy.duckdb")
    call("restore", tmp_path / "copy.duckdb")

    described = {}
    for name, meanings in MEANINGS["fields"].items():
        tables = [meanings, *(MEANINGS["groups"][group] for group in meanings.get("groups", []))]
        described[name] = sorted(field for table in tables for field in by_name(table) if field != "groups")
    assert real.keys() == MODULES.keys()
    assert described == real


def test_the_labels_that_are_explained_exist():
    assert by_name(MEANINGS["labels"]).keys() <= {label for metric in METRICS for label in metric.labels}


def test_links_and_anchors():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")

    assert broken == []


def test_the_pages_that_the_code_names_exist():
    files = [path for path in ROOT.glob("[a-z]*/**/*") if path.suffix in {".py", ".toml", ".yaml", ".yml"}]
    named = {ROOT / name for path in files for name in re.findall(r"docs/[\w/]+\.md", path.read_text())}

    assert named
    assert named <= PAGES.keys()


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\((docs/[^)#]+)", PAGES[ROOT / "README.md"])}

    assert set(ROOT.glob("docs/**/*.md")) <= linked


def test_examples_parse():
    assert len(EXAMPLES) > len(MODULES)
    for line in EXAMPLES:
        name, *words = shlex.split(line, comments=True)
        assert commands.commands[name].make_context(name, words).args == [], line


def test_config_files_load(tmp_path):
    examples = [
        text for path in PAGES if path.name != "plan.md" for text in re.findall(r"```toml\n(.*?)```", PAGES[path], re.S)
    ]

    assert examples
    for text in examples:
        (tmp_path / "example.toml").write_text(text)
        assert load_settings({"config": tmp_path / "example.toml"}).config_file

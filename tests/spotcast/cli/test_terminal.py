"""What a person sees in a terminal of 80 columns."""

import sys

import click
import polars as pl
import pytest

from spotcast.cli.help import PURPOSES
from spotcast.cli.main import forecast as commands
from spotcast.commands import all_commands
from spotcast.render.tables import Column, Use, grid, number_column
from storage.domain import times
from tests.prices import T0, flat, ramping


@pytest.fixture
def on_screen(forecast, load, fill_once, monkeypatch):
    """Runs a command, and gives its stdout and stderr as one."""
    monkeypatch.setattr(times, "now", lambda: T0 + 600)
    zones = ["ap-northeast-1a", "ap-southeast-2b", "us-east-1a"]
    fill_once(lambda: load(flat("us-west-2a", 20), *(ramping(zone, 10, 1, on_demand=32) for zone in zones)))

    def call(*words):
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", "80")
            patch.setenv("TERM", "xterm")
            patch.delenv("NO_COLOR", raising=False)
            patch.setattr(sys.stdout, "isatty", lambda: True)
            patch.setattr(sys, "stderr", sys.stdout)
            return forecast(*words).out

    return call


@pytest.mark.parametrize(
    "words",
    [
        "best-window p4d --nodes 100 --duration 30d --availability 60% --interrupt-every 4h",
        "best-window --gpus 8",
        "prices",
        "history p4d",
        "predict p4d",
        "hours p4d",
        "spikes --min-probability 0",
    ],
)
def test_it_fits(on_screen, words):
    lines = [click.unstyle(line).rpartition("\r")[2] for line in on_screen(*words.split()).split("\n")]

    assert max(map(len, lines)) <= 80


def test_status_fits_and_keeps_each_regions_state(on_screen, files):
    lines = click.unstyle(on_screen("status")).splitlines()

    # A path is never broken.
    assert [line for line in lines if len(line) > 80 and line != f"{files.database}:"] == []
    [headings] = [line.split() for line in lines if line.startswith("Region")]
    assert headings[-2:] == ["Checked", "State"]


def test_doctor_fits_and_leaves_nothing_out(on_screen, forecast, aws):
    aws(flat("us-east-1a", 10)).fail("AccessDenied", action="GetProducts")

    shown, piped = click.unstyle(on_screen("doctor")).rpartition("\r")[2], forecast("doctor").out

    assert max(map(len, shown.splitlines())) <= 80 < max(map(len, piped.splitlines()))
    assert "Remedy:" in shown
    assert shown.split() == piped.split()


def test_the_answer_stands_out_and_its_warnings_come_before_the_table(on_screen):
    text = on_screen("best-window", "p4d", "--deadline", "tomorrow 9:00")

    assert "\x1b[1mStart now in" in text
    assert (
        text.index("Start now") < text.index("Warning:") < text.index("Sat 2024-03-02 09:00 UTC") < text.index("Zones ")
    )
    assert len(text.rstrip().rpartition("\n\n")[2].splitlines()) <= 2


def test_history_opens_with_its_chart_and_is_short_but_whole_in_a_pipe(on_screen, forecast):
    text = on_screen("history", "p4d", "--since", "2024-02-01")

    assert text.index("┌") < text.index("Zone ")
    assert len(text.splitlines()) < 45 < 300 < len(forecast("history", "p4d").out.splitlines())


def test_a_forecasts_chart_has_the_past(on_screen):
    assert "Feb 23" in on_screen("predict", "p4d").partition("┌")[2]


def test_the_least_useful_columns_go_and_are_named():
    uses = {"first": Use.LOW, "second": Use.NEEDED, "third": Use.USUAL, "fourth": Use.HIGH}
    table = grid(
        pl.DataFrame(dict.fromkeys(uses, 1)), [number_column(name, name, str, use) for name, use in uses.items()]
    )

    assert table.fitted(28) == table
    assert table.fitted(27).split()[:3] == ["second", "third", "fourth"]
    assert "Hidden: first." in table.fitted(27)
    assert table.fitted(3).split()[:3] == ["second", "------", "1"]
    assert ".." not in grid(table.rows, [number_column("Per accel.", "first", str, Use.LOW), table.columns[1]]).fitted(
        9
    )


def test_the_help_lists_every_command_once():
    assert sorted(name for names in PURPOSES.values() for name in names) == sorted(commands.commands)


def test_the_examples_in_the_help_fit_80_columns():
    examples = [example for command in all_commands() for example in command.request_type.examples]

    assert [example for example in examples if len(f"    forecast {example}") > 80] == []


def test_many_options_are_grouped_by_topic(forecast):
    lines = forecast("best-window", "--help").out.splitlines()

    assert [line for line in lines if line.endswith(":") and line[0].isupper()][:2] == ["The job:", "When to start:"]
    assert "Options:" in forecast("backup", "--help").out


def test_a_column_that_is_the_same_in_every_row_is_hidden_first():
    columns = [
        Column("Type", lambda n: "p4d.24xlarge", use=Use.NEEDED),
        Column("Price", lambda n: f"{n}.0000", use=Use.LOW),
        Column("Risk", lambda n: f"{n}%", use=Use.LOW),
    ]

    lines = grid([1, 2, 3], columns).fitted(20).splitlines()

    assert (lines[0].split(), " ".join(lines[5:])) == (["Price", "Risk"], "In every row: Type p4d.24xlarge.")

"""The docs name everything that users can rely on."""

import re
import shlex

import click
import pytest

from exporter.table import METRICS
from spotcast.cli.main import forecast as commands
from spotcast.config.settings import DEFINITIONS, load_settings
from storage.domain import codes
from tests.conftest import ROOT

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize("name", commands.commands)
def test_commands_and_options(name):
    options = [option.opts[0] for option in commands.commands[name].params if isinstance(option, click.Option)]

    assert f"## `forecast {name}" in PAGES["commands.md"]
    assert [option for option in options if f"`{option}`" not in PAGES["commands.md"]] == []


def test_settings(tmp_path):
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES["settings.md"], re.S)[1])

    assert load_settings({"config": tmp_path / "example.toml"}).types
    assert [key for key in DEFINITIONS if f"`{key}`" not in PAGES["settings.md"]] == []


def test_warning_codes():
    assert codes.reference() in PAGES["warnings.md"], "paste the output of `python -m storage.domain.codes`"


def test_metrics():
    names = [metric.name for metric in METRICS]

    assert len(names) >= 13
    assert [name for name in names if f"`spotcast_{name}" not in PAGES["metrics.md"]] == []


@pytest.mark.parametrize("line", re.findall(r"^forecast (.*)", "\n".join(PAGES.values()), re.M))
def test_examples_parse(line):
    name, *words = shlex.split(line, comments=True)

    assert commands.commands[name].make_context(name, words).args == []

"""No name or cell from a user's file can start a line, steer a terminal or reorder text."""

import json
import logging
import sys

import polars as pl
import pytest

from spotcast.cli.terminal import print_error
from spotcast.render.tables import grid, text_column
from spotcast.render.text import Prose, one_line
from spotcast.server.daemon.logs import _Formatter
from tests.prices import flat, now

MARKS = ["\n", ".\n", ":\n\n", "\r", "\r\n", "\x0b", "\x1b[2K", "\x85", "\x9b", "\u2028", "\u2029", "\u202e", "\u200f"]
NAME = "a.\nError: forged\nError: forged\x1b[2K\u2028Error: forged\u202ez"


def assert_harmless(text):
    assert "forged" in text
    assert all(line.isprintable() for line in text.split("\n"))
    assert [line for line in text.splitlines() if line.strip().startswith("Error: forged")] == []


@pytest.mark.parametrize("mark", MARKS, ids=ascii)
def test_each_place_that_prints(mark, capsys):
    name = f"a{mark}Error: forged."
    print_error("Warning", name)
    logged = _Formatter(as_json=False).format(
        logging.makeLogRecord({"msg": "%s", "args": (name,), "levelname": "INFO"})
    )
    table = grid(pl.DataFrame({"name": [name]}), [text_column(name, "name")], name)

    for text, lines in ((capsys.readouterr().err, 1), (logged, 1), (Prose(name), 1), (table, 4), (table.fitted(80), 4)):
        assert_harmless(text)
        assert len(text.splitlines()) == lines


def test_ordinary_text_and_our_own_lines_are_kept():
    name = "café 模型 نموذج 👩\u200d🔬\xa0C:\\runs"

    assert (one_line(name), Prose("One:", "A.\np5: b\nc.")) == (name, "One:\nA. p5: b\\nc.")


def test_a_traceback_stays_within_its_log_entry():
    try:
        raise ValueError(NAME)
    except ValueError:
        record = logging.makeLogRecord({"msg": "Failed", "levelname": "ERROR", "exc_info": sys.exc_info()})

    assert_harmless(_Formatter(as_json=False).format(record))
    assert "Traceback" in json.loads(_Formatter(as_json=True).format(record))["message"]


def test_names_of_jobs_phases_and_sellers(forecast, load, tmp_path):
    load(flat("us-east-1a", 10, now(), 3, on_demand=32))
    quoted = json.dumps(NAME)
    config, plan, card = (tmp_path / name for name in ("config.toml", "plan.toml", "card.csv"))
    config.write_text(f'[[job]]\nname = {quoted}\ntype = "p4d"\nzone = "us-west-2a"\n')
    plan.write_text(f'[[phase]]\nname = {quoted}\ntype = "p4d"\nnodes = 1\nhours = 8\n')
    card.write_text(f'provider,type,price,date\n"{NAME}",p4d.24xlarge,1,2020-01-01\n')

    for words in (["jobs", "--config", config], ["plan", plan], ["compare", "p4d", "--rate-card", card]):
        result = forecast(*words, "--offline")
        assert_harmless(result.out + result.err)


def test_a_files_name_and_cells(forecast, tmp_path):
    good, bad = tmp_path / f"{NAME}.csv", tmp_path / f"{NAME}.bad.csv"
    rows = flat("us-east-1a", 10, now(), 1)
    rows.write_csv(good)
    rows.with_columns(SpotPrice=pl.lit(NAME)).write_csv(bad)

    result = forecast("import", good, bad, status=4)

    assert_harmless(result.out)
    assert_harmless(result.err)

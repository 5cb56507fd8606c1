"""A config file that loses its content while the daemon runs."""

import pytest

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.daemon.reload import FileWatch, reread
from storage.domain.errors import BadInput

SETTINGS = 'monthly_budget = 50000\n# Backups go to another disk.\nbackup_dir = "backups"\n'
JOB = '[[job]]\nname = "llama"\ntype = "p4d"\nzone = "us-east-1a"\nnodes = 16\n'


@pytest.fixture
def started_with(tmp_path):
    """Gives a function that rewrites the file, and returns the settings after a reload."""
    path = tmp_path / "config.toml"

    def read():
        return load_settings({"config": path}), Scope(), Risk()

    def start(text):
        path.write_text(text)
        in_force = [read()[0]]
        FileWatch(in_force[0])

        def rewrite(new):
            path.write_text(new)
            in_force.append(reread(read, in_force[-1]).settings)
            return in_force[-1]

        return rewrite

    return start


@pytest.mark.parametrize("before", [SETTINGS, JOB, '[[requirement]]\nname = "any"\ngpus = 1\n'])
@pytest.mark.parametrize("after", ["", " \n", "\ufeff", "# The daemon's settings\n"])
def test_an_emptied_file_is_refused(started_with, before, after):
    with pytest.raises(BadInput, match="has no settings left"):
        started_with(before)(after)


@pytest.mark.parametrize("end", ["= 500", "# Back", "nodes = 1"])
def test_a_file_that_is_cut_within_a_line_is_refused(started_with, end):
    rewrite = started_with("nodes = 2\n")
    rewrite(SETTINGS + JOB)
    cut = "".join((SETTINGS + JOB).partition(end)[:2])

    with pytest.raises(BadInput, match="is cut short"):
        rewrite(cut)
    assert rewrite(cut + "\n").monthly_budget in (500, 50000)


@pytest.mark.parametrize("after", [SETTINGS, SETTINGS.rstrip()])
def test_the_last_job_can_be_deleted_and_the_log_says_so(started_with, after, caplog):
    assert started_with(SETTINGS + JOB)(after).jobs == ()
    assert "no longer has the job llama" in caplog.text


def test_a_file_that_began_empty_may_stay_so(started_with):
    assert started_with("")("# nodes = 4\n").nodes == 1

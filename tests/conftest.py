import gc
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

from spotcast.cli.main import run
from storage.db.engine.files import StoreFiles
from storage.db.store import Store
from tests import prices
from tests.fake_aws.market import Market
from tests.fake_aws.server import FakeAws
from tests.fake_clouds.azure import FakeAzure
from tests.fake_clouds.catalogue import FakeCatalogue
from tests.fake_clouds.gcp import FakeGcp
from tests.shortcuts import shared_duckdb, shortcuts  # noqa: F401 (fixtures)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "spotcast"]

# As the command does. By default Python spends a tenth of the run searching the libraries' objects for garbage.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No real account, settings or data. Child processes inherit it, and without a fake can reach only a dead port."""
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "SPOTCAST_", "GOOGLE_")) or "proxy" in name.lower()
    ]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "SPOTCAST_ADVISOR_URL": "http://127.0.0.1:9",
        "SPOTCAST_PUBLIC_URL": "http://127.0.0.1:9/master/vms.csv",
        "SPOTCAST_PUBLIC_HISTORY_URL": "http://127.0.0.1:9",
        "SPOTCAST_AZURE_PRICES_URL": "http://127.0.0.1:9",
        "SPOTCAST_GCP_COMPUTE_URL": "http://127.0.0.1:9",
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": "127.0.0.1:9",
        "GCE_METADATA_IP": "127.0.0.1:9",
        "GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "no-google-credentials",
        "AWS_CONFIG_FILE": tmp_path / "no-aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "no-aws-credentials",
        "BOTO_CONFIG": tmp_path / "no-boto-config",
        "HOME": tmp_path,
        "XDG_CONFIG_HOME": tmp_path / "config",
        "XDG_DATA_HOME": tmp_path / "data",
        "SPOTCAST_DB": tmp_path / "prices.duckdb",
        "SPOTCAST_TZ": "UTC",
        "PYTHONPATH": ROOT,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)


@pytest.fixture
def files(tmp_path):
    return StoreFiles.at(tmp_path / "prices.duckdb")


@pytest.fixture
def store(files):
    return Store(files)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return self.json["rows"]

    @property
    def codes(self):
        return [warning["code"] for warning in self.json["warnings"]]

    @property
    def text(self):
        """Without line breaks, which depend on lengths."""
        return " ".join(self.out.split())


@pytest.fixture
def forecast(capsys):
    """Runs a command, in this process. `json=True` adds --format json."""

    def call(*words, json=False, status=0):
        capsys.readouterr()
        exit_status = run([*map(str, words), *(["--format", "json"] if json else [])])
        result = Result(exit_status, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return call


@pytest.fixture
def never_interrupted(monkeypatch):
    """For tests of prices, whose costs can then be worked out by hand."""
    monkeypatch.setenv("SPOTCAST_AVAILABILITY", "100%")


@pytest.fixture
def load(forecast, tmp_path):
    """Imports frames as one file."""

    def call(*frames, options=()):
        path = tmp_path / f"{len(list(tmp_path.glob('*.parquet')))}.parquet"
        prices.together(*frames).write_parquet(path)
        return forecast("import", path, *options, json=True)

    return call


@pytest.fixture(scope="session")
def filled_stores():
    return {}


@pytest.fixture
def fill_once(files, filled_stores, monkeypatch):
    """Runs a function that fills the store, for the first test that gives it. Later tests get a copy of that store."""

    def call(fill):
        assert not files.exists()
        if fill.__code__ in filled_stores:
            content, keys = filled_stores[fill.__code__]
            files.database.write_bytes(content)
            for name, value in keys.items():  # what was collected belongs to their account
                monkeypatch.setenv(name, value)
        else:
            fill()
            keys = {name: value for name, value in os.environ.items() if "_ACCESS_KEY" in name}
            filled_stores[fill.__code__] = files.database.read_bytes(), keys

    return call


@pytest.fixture
def aws(monkeypatch):
    """Starts a fake AWS that sells the given frames, and points boto3 at it."""
    started = []

    def start(*frames, market=None):
        started.append(FakeAws(market or Market.of(prices.together(*frames))))
        for name, value in started[-1].environment.items():
            monkeypatch.setenv(name, value)
        return started[-1]

    yield start
    for fake in started:
        fake.close()


@pytest.fixture
def azure(monkeypatch):
    yield from _pointed_at(FakeAzure(), monkeypatch)


@pytest.fixture
def gcp(monkeypatch, tmp_path):
    yield from _pointed_at(FakeGcp(tmp_path), monkeypatch)


@pytest.fixture
def catalogue(monkeypatch):
    yield from _pointed_at(FakeCatalogue(), monkeypatch)


def _pointed_at(fake, monkeypatch):
    for name, value in fake.environment.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()


@pytest.fixture
def spawn():
    """Starts a command in a process of its own, which ends with the test."""
    children = []

    def start(*words):
        children.append(subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return children[-1]

    yield start
    for child in children:
        child.terminate()
        child.communicate(timeout=30)


@contextmanager
def duckdb_shell(files):
    """Another process that holds the database open."""
    hold = f"import duckdb; c = duckdb.connect({str(files.database)!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        yield shell
        shell.terminate()


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}: see docs/guides/development.md")
    return path


def real_data(name):
    """Public price histories that are too large to commit. docs/guides/development.md says where they go."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the public data file {name}")
    return path

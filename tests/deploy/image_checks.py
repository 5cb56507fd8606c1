"""Checks on the built image. `.ci/image` runs them, as root, in a network namespace of their own."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import time
import tomllib
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from xopen import xopen

from storage.domain.times import HOUR
from tests import prices
from tests.conftest import ROOT
from tests.exporter.samples import samples

IMAGE = "localhost/spotcast"
USER = 10001
MOST_MB = 750
ADDRESS_VARIABLE = r"(AWS|SPOTCAST)_\w+_URL"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
# What the extras bring, which the image has only when it is built with them.
OPTIONAL = ("anyio", "google.auth", "google.oauth2", "matplotlib", "mcp")
ASSUMED_ROLE = """
[default]
role_arn = arn:aws:iam::111122223333:role/spotcast
source_profile = keys

[profile keys]
aws_access_key_id = dummy
aws_secret_access_key = dummy
"""
REGRESSIONS = """
import numpy as np
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.quantile_regression import QuantReg

x = np.column_stack([np.ones(50), np.arange(50)])
y = x @ [1, 2] + np.random.default_rng(1).normal(0, 0.1, 50)
print(QuantReg(y, x).fit(q=0.5).params[1], GLM(y, x).fit().params[1])
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Container:
    """The image, with a folder as its volume."""

    def __init__(self, name, volume):
        self.name, self.volume = name, volume
        self.config = json.loads(output("buildah", "inspect", "--type", "image", IMAGE))["Docker"]["config"]
        self.root = Path(output("buildah", "mount", name))
        # buildah has no --read-only. To a user who isn't root, it is the same if the folders open to all are.
        self.read_only = [f"--volume={self.root}{path}:{path}:ro" for path in ("/tmp", "/var/tmp", "/run/lock")]

    def command(self, *words, variables=()):
        # The addresses of the clouds and feeds are this process's, which lead to a fake or a dead port.
        addresses = [f"{name}={value}" for name, value in os.environ.items() if re.fullmatch(ADDRESS_VARIABLE, name)]
        options = [f"--env={variable}" for variable in ("AWS_EC2_METADATA_DISABLED=true", *addresses, *variables)]
        return ["buildah", "run", f"--volume={self.volume}:/data", *self.read_only, *options, self.name, "--", *words]

    def run(self, *words, variables=()):
        return subprocess.run(self.command(*words, variables=variables), capture_output=True, text=True)

    def forecast(self, *words, variables=()):
        """The JSON reply of a command that must succeed."""
        done = self.run("forecast", *words, "--format=json", variables=variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def python(self, script, *arguments):
        done = self.run("python3", "-c", script, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def is_healthy(self, variables=()):
        kind, *words = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.run(*words, variables=variables).returncode == 0

    @contextmanager
    def serving(self, port, variables=()):
        """Yields the daemon's folder in /proc and its metrics, and then stops it as an engine would."""
        words = [*self.config["Entrypoint"], *self.config["Cmd"], "--demo"]
        with subprocess.Popen(self.command(*words, variables=variables)) as buildah:
            try:
                metrics = scrape_when_ready(buildah, port)
                daemon = next(child for child in descendants(buildah.pid) if is_python(child))
                yield Path(f"/proc/{daemon}"), metrics
                os.kill(daemon, signal.SIGTERM)
                assert buildah.wait(60) == 0
            finally:
                for child in descendants(buildah.pid):
                    with suppress(ProcessLookupError):
                        os.kill(child, signal.SIGKILL)


def descendants(parent):
    children = subprocess.run(["pgrep", "--parent", str(parent)], capture_output=True).stdout.split()
    return [process for child in map(int, children) for process in (child, *descendants(child))]


def is_python(process):
    """As opposed to buildah's own processes, which stand between it and the daemon."""
    return Path(f"/proc/{process}/cmdline").read_text().startswith("/opt/spotcast/bin/python")


def get(port, path):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
        return reply.read().decode()


def scrape_when_ready(process, port):
    for _ in range(1500):
        assert process.poll() is None, "the daemon stopped"
        with suppress(OSError):
            get(port, "/readyz")
            return get(port, "/metrics")
        time.sleep(0.2)
    pytest.fail("the daemon never got ready")


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    container = Container(output("buildah", "from", "--pull-never", IMAGE), tmp_path_factory.mktemp("volume"))
    # Like an engine, give a new volume the owner of the image's folder.
    folder = (container.root / "data").stat()
    os.chown(container.volume, folder.st_uid, folder.st_gid)
    return container


def test_it_serves_without_root_and_writes_only_to_its_volume(container):
    kernel = ["(", "-path", "/proc", "-o", "-path", "/sys", "-o", "-path", "/dev", ")", "-prune"]
    writable = container.run("find", "/", *kernel, "-o", "-writable", "!", "-type", "l", "-print", "-prune")
    assert writable.stdout.split() == ["/data"]
    assert (list(container.config["Volumes"]), list(container.config["ExposedPorts"])) == (["/data"], ["9754/tcp"])
    assert not container.is_healthy()

    with container.serving(9754) as (process, metrics):
        assert samples(metrics, "simulated") == [({}, 1)]
        assert samples(metrics, "best_placement_info")
        assert container.is_healthy(["http_proxy=http://127.0.0.1:9"])
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        assert {*status["Uid"].split(), *status["Gid"].split()} == {str(USER)}
        assert int(status["CapEff"], 16) == 0
        # Past 1 MiB, waitress needs a temporary file.
        assert len(get(9754, "/api/v1/predict?type=*&horizon=14d")) > 2**20
        answer = container.run("forecast", "best-window", "p4d", "--demo", "--format", "json")
        assert json.loads(answer.stdout)["rows"], answer.stderr

    assert (container.volume / "spotcast.demo.duckdb").stat().st_uid == USER


def test_the_health_check_follows_the_port(container):
    moved = ["SPOTCAST_LISTEN=0.0.0.0:8000"]

    with container.serving(8000, moved):
        assert container.is_healthy(moved)
        assert not container.is_healthy()


def test_nothing_of_the_build_is_left(container):
    root = container.root
    # buildah leaves empty mount points.
    added = [root / "etc/pip.conf", *(root / "opt").rglob("*")]
    with_content = [path for path in added if path.is_file() and path.stat().st_size]

    assert [path for path in with_content if not path.is_relative_to(root / "opt/spotcast")] == []
    assert [name for name in ("src", "opt/spotcast/bin/pip") if (root / name).exists()] == []
    assert {entry.partition("=")[0] for entry in container.config["Env"]} == {
        "PATH",
        "HOME",
        "SPOTCAST_DB",
        "SPOTCAST_LISTEN",
    }


def test_its_size_and_version(container):
    # The sum of its layers, unpacked.
    number, unit = output("buildah", "images", "--format={{.Size}}", IMAGE).split()

    assert float(number) * {"MB": 1, "GB": 1000}[unit] <= MOST_MB
    assert PROJECT["project"]["version"] in container.run("forecast", "--version").stdout


def test_every_library_has_its_pinned_version(container):
    script = "from importlib.metadata import distributions\nfor d in distributions(): print(f'{d.name}=={d.version}')"
    installed = set(container.python(script).lower().split())
    pinned = set((ROOT / "deploy" / "constraints.txt").read_text().splitlines())

    assert installed - pinned == {f"spotcast=={PROJECT['project']['version']}"}


def test_every_file_of_the_packages_is_there(container):
    [installed] = container.root.glob("opt/spotcast/lib/*/site-packages")
    files = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file()]
    names = [path.relative_to(ROOT) for path in files if "__pycache__" not in path.parts]

    assert [name for name in names if not (installed / name).is_file()] == []


# The rest show that nothing which the Dockerfile takes out of the libraries is needed.


def library_imports():
    """Every import of a library in the source, even inside a function."""
    for path in (path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                module = getattr(node, "module", node.names[0].name)
                if not f"{module}.".startswith(tuple(f"{name}." for name in (*PACKAGES, *OPTIONAL, "_typeshed"))):
                    yield ast.unparse(node)


def test_every_import_works(container):
    statements = sorted(set(library_imports()))

    assert any("statsmodels" in statement for statement in statements)
    container.python("import sys\nfor statement in sys.argv[1:]: exec(statement, {})", *statements)


def test_statsmodels_fits_its_regressions(container):
    slopes = [float(word) for word in container.python(REGRESSIONS).split()]

    assert slopes == pytest.approx([2, 2], abs=0.01)


def test_the_libraries_of_a_refit_are_compiled(container):
    """Python can't keep bytecode on a read-only root, so it would compile these at every start."""
    [installed] = container.root.glob("opt/spotcast/lib/*/site-packages")

    for folder in ("numpy", "pandas", "scipy/ndimage", "statsmodels/regression", "statsmodels/genmod"):
        assert list((installed / folder).glob("__pycache__/__init__.*.pyc")), folder


def test_a_refit_finds_cycles_of_price_and_availability(container):
    now = prices.now() // HOUR * HOUR
    times = now - HOUR * np.arange(70 * 24)[::-1]
    hour = times // HOUR % 24
    random = np.random.default_rng(1)
    price = 10 - np.cos(2 * np.pi * (hour - 4) / 24) + random.normal(0, 0.02, len(times))
    is_up = random.random(len(times)) < np.where(hour < 12, 0.95, 0.3)
    prices.pool("us-east-1a", zip(times, price.round(4), strict=True)).write_csv(container.volume / "waves.csv")
    prices.probes("us-east-1a", is_up, now, HOUR).write_csv(container.volume / "probes.csv")
    container.forecast("import", "waves.csv", "probes.csv", "--db=waves.duckdb")

    [cycle] = container.forecast("hours", "p4d", "--offline", "--db=waves.duckdb")["rows"]
    forecast = container.forecast("predict", "p4d", "--offline", "--horizon=1d", "--db=waves.duckdb")["rows"]

    assert (cycle["reliable"], cycle["cheapest_hour_utc"], cycle["availability_reliable"]) == (True, 4, True)
    assert np.ptp([row["usd_per_hour"] for row in forecast]) > 1


def write_each_kind(folder):
    """A file of each format and packing, each with one price of its own. Returns the prices."""
    written = []

    def rows():
        written.append(len(written) + 1)
        frame = prices.pool("us-east-1a", {prices.T0 + HOUR * written[-1]: written[-1]}).drop("OnDemandPrice")
        return frame.with_columns(pl.col("Timestamp").dt.strftime("%FT%TZ"))

    folder.mkdir()
    rows().write_csv(folder / "plain.csv")
    rows().write_ndjson(folder / "lines.jsonl")
    (folder / "cli.json").write_text(json.dumps({"SpotPriceHistory": rows().to_dicts()}))
    (folder / "wide.tsv").write_text(rows().write_csv(separator="\t"), encoding="utf-16")
    (folder / "windows.csv").write_text(rows().with_columns(Note=pl.lit("café")).write_csv(), encoding="cp1252")
    with xlsxwriter.Workbook(folder / "book.xlsx") as book:
        rows().write_excel(book)
    for codec in ("snappy", "zstd", "gzip", "brotli", "lz4"):
        rows().write_parquet(folder / f"{codec}.parquet", compression=codec)
    for suffix in ("gz", "zst", "xz", "bz2"):
        with xopen(folder / f"packed.csv.{suffix}", "w") as packed:
            packed.write(rows().write_csv())
    for archive in ("zip", "tar"):
        rows().write_csv(folder.parent / "member.csv")
        shutil.make_archive(folder / "archive", archive, folder.parent, "member.csv")
    return written


def test_each_kind_of_file_is_imported_and_exported(container):
    written = write_each_kind(container.volume / "kinds")
    container.forecast("import", "kinds", "--db=kinds.duckdb")
    container.forecast("backup", "copy.duckdb", "--db=kinds.duckdb")
    container.forecast("restore", "copy.duckdb", "--db=restored.duckdb")

    for read, name, *options in (
        (pl.read_csv, "out.csv"),
        (pl.read_ndjson, "out.jsonl"),
        (pl.read_parquet, "out.parquet"),
        (pl.read_parquet, "lake", "--partition"),
    ):
        container.forecast("export", name, *options, "--db=restored.duckdb")
        assert read(container.volume / name)["SpotPrice"].cast(pl.Float64).to_list() == written


def test_it_collects_from_aws_with_an_assumed_role(container, aws):
    fake = aws(prices.flat("us-east-1a", 10, prices.now(), on_demand=32))
    (container.volume / "aws-config").write_text(ASSUMED_ROLE)
    variables = ["AWS_CONFIG_FILE=/data/aws-config"]

    container.forecast("collect", "--since=1d", "--scores=p4d", "--own-usage", "--db=aws.duckdb", variables=variables)

    [row] = container.forecast("prices", "p4d", "--offline", "--db=aws.duckdb")["rows"]
    assert (row["usd_per_hour"], row["on_demand_usd_per_hour"]) == (10, 32)
    assert {"AssumeRole", "ListServiceQuotas", "LookupEvents"} <= {call.action for call in fake.calls}


def test_botocore_knows_the_services_of_the_policy_and_of_signing_in(container):
    statements = json.loads((ROOT / "deploy" / "iam-policy.json").read_text())["Statement"]
    allowed = {action.partition(":")[0] for statement in statements for action in statement["Action"]}

    known = container.python("import boto3; print(*boto3.Session().get_available_services())")

    assert allowed | {"sts", "sso", "ssooidc", "signin"} <= set(known.replace("-", "").split())

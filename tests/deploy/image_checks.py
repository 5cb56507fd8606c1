"""Checks on the built image. `.ci/image` runs them, as root, in a network namespace of their own."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.exporter.samples import samples

IMAGE = "localhost/spotcast"
USER = 10001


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
        options = [f"--env={variable}" for variable in ("AWS_EC2_METADATA_DISABLED=true", *variables)]
        return ["buildah", "run", f"--volume={self.volume}:/data", *self.read_only, *options, self.name, "--", *words]

    def run(self, *words, variables=()):
        return subprocess.run(self.command(*words, variables=variables), capture_output=True, text=True)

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

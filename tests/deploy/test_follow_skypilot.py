"""The follower, between the real `forecast next` and a stand-in `sky` that replays made-up capacity."""

import fcntl
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from deploy import follow_skypilot
from storage.domain import times
from storage.domain.times import HOUR, MINUTE, iso
from tests.conftest import ROOT
from tests.deploy.fake_sky import FakeSky
from tests.prices import P4D, T0, flat
from tests.skypilot import in_skypilot

pytestmark = pytest.mark.end_to_end

SPOT = {"us-east-1a": 10, "us-west-2a": 11}
EAST, WEST = SPOT
TASK = {"run": "python train.py", "setup": "pip install .", "resources": {"disk_size": 500, "infra": "aws/eu-west-1"}}


class Killed(BaseException):
    pass


class World:
    """Puts the stand-in and its clock in place of the follower's commands and time."""

    def __init__(self, monkeypatch, task, ask):
        self.task, self.ask, self.sky = task, ask, None
        self.questions, self.around = [], lambda command, call: call()
        clock = SimpleNamespace(
            time=lambda: self.sky.now, sleep=self._sleep, strftime=time.strftime, localtime=time.localtime
        )
        monkeypatch.setattr(follow_skypilot, "time", clock)
        commands = SimpleNamespace(run=self._run, DEVNULL=None, TimeoutExpired=subprocess.TimeoutExpired)
        monkeypatch.setattr(follow_skypilot, "subprocess", commands)
        monkeypatch.setattr(times, "now", lambda: self.sky.now if self.sky else T0)

    def trace(self, up, work=3):
        """`up` has each zone's spells of capacity, in hours."""

        def spot(zone, now):
            return SPOT[zone] if any(start <= (now - T0) / HOUR < end for start, end in up.get(zone, [])) else None

        self.sky = FakeSky(T0, list(SPOT), spot, {"us-east-1": 32, "us-west-2": 32}, work * HOUR, 10 * MINUTE)
        Path.home().joinpath(".spotcast-follow/train.json").unlink(missing_ok=True)
        return self.sky

    def words(self, *words, due=None):
        job = "--name", "train", "--work", f"{self.sky.work}s", "--checkpoint-every", "10m", "--offline"
        return [str(self.task), "p4d", *job, *(["--deadline", iso(T0 + round(due * HOUR))] if due else []), *words]

    def follow(self, *words, due=None):
        follow_skypilot.main(self.words(*words, due=due))

    def _sleep(self, seconds):
        assert self.sky.now < T0 + 24 * HOUR, "the job never ends"
        self.sky.sleep(seconds)

    def _run(self, command, **_):
        def call():
            if command[0] == "sky":
                return self.sky(command[1:])
            if command[0] == "sh":
                return 0, f"{self.sky.saved / self.sky.work:.4f}\n", ""
            self.questions.append(command[1:])
            # Whatever it has been through, it never claims more work than there is, saved or not.
            left = self.sky.work - self.sky.saved - sum(job.unsaved for job in self.sky.active)
            assert int(option(command, "--remaining")[:-1]) >= left - 1
            return 0, self.ask(*command[1:]), ""

        return subprocess.CompletedProcess(command, *self.around(command, call))


def option(words, name):
    return words[words.index(name) + 1] if name in words else None


@pytest.fixture
def task(tmp_path):
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(TASK))
    return tmp_path / "job.yaml"


@pytest.fixture
def world(load, fill_once, forecast, monkeypatch, task):
    fill_once(lambda: load(*(flat(zone, price, on_demand=32) for zone, price in SPOT.items())))
    return World(monkeypatch, task, lambda *words: forecast(*words).out)


@pytest.fixture
def scripted(monkeypatch, task):
    """For tests that run the job many times. This `next` says on-demand from 20 minutes on, and spot where it can."""

    def ask(*words):
        entries = [{"infra": "aws/us-east-1", "instance_type": P4D, "use_spot": True}]
        if "--running-in" not in words and world.sky.now >= T0 + 20 * MINUTE:
            entries.append(entries[0] | {"use_spot": False})
        rows = [{"action": "stay" if "--running-in" in words else "launch", "ask_again_at": iso(world.sky.now + 600)}]
        document = json.dumps({"resources": {"ordered": entries}})
        return json.dumps({"simulated": False, "summary": "", "warnings": [], "document": document, "rows": rows})

    world = World(monkeypatch, task, ask)
    return world


def test_with_time_to_spare_it_waits_for_spot_and_follows_it_to_another_region(world):
    sky = world.trace({EAST: [(0.5, 1.5)], WEST: [(2, 24)]}, work=2)

    world.follow("--data", "10GB")

    assert sky.stays == [EAST, WEST]
    assert sky.cost < 2.6 * 11
    assert [option(words, "--data-region") for words in world.questions if "--data-region" in words][:1] == [
        "us-east-1"
    ]
    (first, *_) = (job.task for job in sky.jobs)
    assert (first["run"], first["setup"]) == (TASK["run"], TASK["setup"])
    assert (set(first["resources"]), first["resources"]["disk_size"]) == ({"disk_size", "ordered"}, 500)


@pytest.mark.parametrize("up", [{}, {EAST: [(0, 1)]}], ids=["pending", "recovering"])
def test_it_goes_on_demand_in_time(world, up):
    sky = world.trace(up, work=2)

    world.follow(due=5)

    assert sky.stays == [*up, "us-east-1"]
    assert T0 + 3.5 * HOUR < sky.done_at <= T0 + 5 * HOUR  # having waited for spot while it could


def test_it_keeps_on_demand_until_spot_has_capacity_and_then_returns(world):
    sky = world.trace({WEST: [(3, 24)]}, work=9)

    world.follow(due=11)

    on_demand = next(job for job in sky.jobs if job.last_recovered_at)
    assert sky.stays == ["us-east-1", WEST]
    assert 3 * HOUR < on_demand.end_at - T0 < 3.25 * HOUR
    assert sky.done_at <= T0 + 11 * HOUR
    assert [set(job.task) for job in sky.jobs if job.is_probe][:1] == [{"name", "run", "resources"}]


def test_it_keeps_expensive_spot_while_the_cheaper_has_no_capacity(world, load):
    sky = world.trace({EAST: [(0, 24)]}, work=4)

    def around(command, call):
        if "--running-in" in command:
            load(flat("us-east-2a", 3, on_demand=32))
            world.around = lambda command, call: call()
        return call()

    world.around = around
    world.follow()
    sky.sleep(MINUTE)

    assert (sky.stays, sky.active) == ([EAST], [])
    assert [job.status for job in sky.jobs if job.is_probe][:1] == ["CANCELLED"]


def test_capacity_that_goes_right_after_the_probe_leaves_it_where_it_was(scripted):
    sky, ask = scripted.trace({EAST: [(1, 1.1)]}), scripted.ask
    # Once the job has been cancelled, the advice alone would wait for spot.
    scripted.ask = lambda *words: ask(*words, *(["--running-in"] if "--data-region" in words else []))

    scripted.follow()

    assert sky.stays == ["us-east-1", "us-east-1"]
    assert sky.done_at < T0 + 4 * HOUR


@pytest.mark.parametrize(
    ("fault", "minutes_down"),
    [("killed before", 0), ("killed after", 0), ("killed after", 30), ("refused", 0), ("unanswered", 0)],
)
def test_it_survives_a_fault_at_every_launch_and_cancellation(scripted, fault, minutes_down):
    def run_with_fault_at(number):
        sky, acts = scripted.trace({EAST: [(0.8, 24)]}, work=0.8), []

        def around(command, call):
            acts.extend({"launch", "cancel"} & set(command[:3]))
            if len(acts) <= number:
                return call()
            scripted.around = lambda command, call: call()
            if fault in ("killed after", "unanswered"):
                call()
            if fault.startswith("killed"):
                raise Killed
            return 1, "", "connection reset"

        scripted.around = around
        with suppress(Killed, SystemExit):
            scripted.follow()
        sky.sleep(minutes_down * MINUTE)
        scripted.follow()
        sky.sleep(5 * MINUTE)
        assert (sky.saved, sky.stays[-1], sky.active) == (sky.work, EAST, [])
        return acts

    acts = run_with_fault_at(99)

    assert acts == ["launch", "cancel", "launch", "launch", "cancel", "launch"]  # spot, on-demand, a probe, and spot
    for number in range(len(acts)):
        run_with_fault_at(number)


def test_a_launch_that_shows_up_late_is_not_made_twice(scripted):
    sky = scripted.trace({EAST: [(0, 24)]})

    def around(command, call):
        result = call()
        if command[2] == "launch" and not on_its_way:
            on_its_way.append(sky.jobs.pop())
            raise Killed
        if sky.now == T0 + 5 * MINUTE and not sky.jobs:
            sky.jobs += on_its_way
        return result

    on_its_way, scripted.around = [], around
    with pytest.raises(Killed):
        scripted.follow()
    scripted.follow()

    assert (sky.jobs, sky.saved) == (on_its_way, sky.work)


def test_an_outage_of_the_advice_leaves_the_job_running(scripted, capsys):
    sky = scripted.trace({EAST: [(0, 24)]}, work=1)
    scripted.around = lambda command, call: (1, "", "no prices") if command[0] == "forecast" and sky.jobs else call()

    scripted.follow()

    assert (sky.stays, "no prices" in capsys.readouterr().out) == ([EAST], True)


@pytest.mark.parametrize("status", ["FAILED", "CANCELLED"])
def test_it_stops_when_the_job_fails_or_someone_else_cancels_it(scripted, status):
    sky = scripted.trace({EAST: [(0, 24)]})

    def around(command, call):
        if sky.saved:
            sky.jobs[0].status = status
        return call()

    scripted.around = around
    with pytest.raises(SystemExit, match=f"is {status}. See `sky jobs logs 1`"):
        scripted.follow()
    assert len(sky.jobs) == 1


def test_the_jobs_own_word_on_its_progress_beats_the_estimate(scripted):
    def last_remaining(*words):
        scripted.trace({EAST: [(0, 0.35), (0.36, 0.72), (0.73, 24)]}, work=1)
        scripted.follow(*words)
        return int(option(scripted.questions[-1], "--remaining")[:-1])

    assert last_remaining("--progress", "cat share") < last_remaining()


def test_a_dry_run_changes_nothing_and_simulated_prices_launch_nothing(world, capsys):
    sky = world.trace({})

    world.follow("--dry-run")

    assert "aws/us-east-1 on spot, aws/us-west-2 on spot" in capsys.readouterr().out
    assert (
        [words[1] for words in sky.calls if "--refresh" not in words] == [words[1] for words in sky.calls] == ["queue"]
    )
    assert list(Path.home().glob(".spotcast-follow/*.json")) == []
    real, world.ask = world.ask, lambda *words: json.dumps(json.loads(real(*words)) | {"simulated": True})
    with pytest.raises(SystemExit, match="simulated"):
        world.follow()
    assert sky.jobs == []


def test_one_follower_at_a_time(scripted):
    scripted.trace({})
    scripted.follow("--dry-run")

    with Path.home().joinpath(".spotcast-follow/train.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(SystemExit, match="Another follower"):
            scripted.follow()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--deadline", "3d"], "not a fixed time"),
        (["--work", "48"], "not a duration"),
        (["--name", "../x"], "small letters"),
        (["--nodes=4"], "num_nodes"),
    ],
)
def test_wrong_calls(scripted, capsys, words, complaint):
    sky = scripted.trace({})

    with pytest.raises(SystemExit):
        scripted.follow(*words)

    assert (complaint in capsys.readouterr().err, sky.calls) == (True, [])


@pytest.mark.slow
def test_as_a_program_of_its_own(task, tmp_path, monkeypatch):
    (tmp_path / "sky").write_text("#!/bin/sh\necho '[]'\n")
    (tmp_path / "sky").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}")
    command = [sys.executable, ROOT / "deploy/follow_skypilot.py", task, "p4d", "--name", "train", "--work", "2d"]
    command += ["--checkpoint-every", "30m", "--dry-run"]

    tried, wrong = (subprocess.run([*command, word], capture_output=True, text=True) for word in ("--demo", "--dmeo"))

    assert (tried.returncode, "Would launch train-job-" in tried.stdout) == (0, True), tried.stderr
    assert (wrong.returncode, "--dmeo" in wrong.stderr, "Traceback" in wrong.stderr) == (1, True, False)


ASK_SKYPILOT = """
import json, sys, sky
from sky.client.cli import command
from sky.jobs.server.core import _maybe_restart_controller
from sky.schemas.api.responses import ManagedJobRecord
from sky.utils.resources_utils import format_resource

calls, tasks, rows = json.load(sys.stdin)
for group, name, *words in calls:
    command.cli.commands[group].commands[name].make_context(name, words)
labels = set()
for config in tasks:
    for each in sky.Task.from_yaml_config(config).resources:
        each.validate()
        assert each.disk_size == 500
        labels.add((each.use_spot, "[spot]" in format_resource(each, simplified_only=True)[0]))
for row in rows:
    assert set(row) <= set(command._VERBOSE_MANAGED_JOB_FIELDS_TO_GET)
    assert row.items() <= ManagedJobRecord(**row).model_dump(mode="json").items()
errors = []
for refresh in True, False:
    try:
        _maybe_restart_controller(refresh, "", "")
    except Exception as error:
        errors.append(type(error).__name__)
print(json.dumps([sorted(labels), errors]))
"""


@pytest.mark.slow
def test_skypilot_takes_its_calls_and_tasks_and_has_the_fields_that_it_reads(world, task):
    task.write_text(yaml.safe_dump(TASK | {"num_nodes": 2}))
    sky = world.trace({WEST: [(3, 24)]}, work=9)
    world.follow("--dry-run")
    world.follow(due=11)
    calls = sorted(set(map(tuple, sky.calls)))

    labels, without_a_controller = in_skypilot(ASK_SKYPILOT, [calls, [job.task for job in sky.jobs], sky.rows()])

    assert {words[1] for words in calls} == {"queue", "launch", "cancel"}
    assert {job.task["num_nodes"] for job in sky.jobs} == {2}
    assert labels == [[False, False], [True, True]]
    assert without_a_controller == ["ClusterDoesNotExist", "ClusterNotUpError"]

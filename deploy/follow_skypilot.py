#!/usr/bin/env python3
"""Runs a SkyPilot managed job where `forecast next` says, until it is done. This launches instances, and costs money.

    python follow_skypilot.py job.yaml p4d --name train --work 48h --checkpoint-every 30m --deadline 2027-01-08T18:00Z

Other options, such as --data and --area, go to `forecast next`. It needs PyYAML, and `forecast` and `sky` on the PATH.

Two copies of a job would write to the same checkpoint, so a new one is launched only once the old one has ended. A
running job is cancelled only after a probe, which is a job that does nothing, has found capacity in a better place.
Each launch and cancellation is written down first, so the follower can be stopped at any point and started again.
"""

import argparse
import fcntl
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import yaml

POLL_SECONDS = 60
# The time that a launch gets to show in the queue, and to find capacity before a change of mind replaces it.
PATIENCE = 10 * 60
# A job that runs beyond --work is not done, and still needs some time before its deadline.
LEAST_WORK_LEFT = 15 * 60
PLACEMENT = ("any_of", "ordered", "infra", "cloud", "region", "zone", "instance_type", "use_spot")
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Entries = list[dict[str, Any]]  # the places to try, as in a task's `resources.ordered`


class Trouble(Exception):
    """A command failed. The next round tries again."""


@dataclass
class Launch:
    """What we keep of one managed job."""

    entries: Entries
    at: float
    is_listed: bool = False  # SkyPilot has shown it
    is_dropped: bool = False  # we cancel it
    worked: float = 0  # seconds of work that it has saved for certain


@dataclass
class State:
    """What must outlast a restart."""

    launches: dict[str, Launch]  # by name
    region: str | None  # where the job last ran, and so where its data is
    move: Entries = field(default_factory=list)  # the places that it was cancelled for, and then its old one


class Job(NamedTuple):
    """A row of `sky jobs queue`."""

    job_id: int
    job_name: str
    status: str
    job_duration: float
    recovery_count: int
    end_at: float
    region: str
    zone: str | None
    cluster_resources: str

    @property
    def has_ended(self) -> bool:
        return self.status in ("SUCCEEDED", "CANCELLED") or self.status.startswith("FAILED")

    @property
    def is_spot(self) -> bool:
        return "[spot]" in self.cluster_resources

    def could_be_in(self, entry: dict[str, Any]) -> bool:
        """Whether an entry can land where this job runs, and so is no move."""
        _, region, *zone = entry["infra"].split("/")
        is_same_zone = zone in ([], [self.zone]) or not self.is_spot
        return entry["use_spot"] == self.is_spot and region == self.region and is_same_zone


class Follower:
    """Each round compares SkyPilot's queue with the advice, and takes the next step from one to the other."""

    def __init__(self, options: argparse.Namespace, for_next: list[str], task: dict[str, Any], file: Path) -> None:
        self.options, self.for_next, self.task, self.file = options, for_next, task, file
        saved = json.loads(file.read_text()) if file.exists() else {"launches": {}, "region": options.data_region}
        self.state = State({name: Launch(**each) for name, each in saved.pop("launches").items()}, **saved)
        self.advice: Entries = []
        self.asked_for: object = None
        self.ask_again_at = 0.0

    def round(self) -> bool:
        """Returns whether the job is done."""
        listed = self.read_queue()
        jobs = [job for job in listed if not is_probe(job.job_name)]
        probes = [job for job in listed if is_probe(job.job_name)]
        launches, active = self.state.launches, [job for job in jobs if not job.has_ended]
        if any(job.status == "SUCCEEDED" for job in jobs):
            self.cancel(*listed)
            return True
        if jobs and not active:
            last = jobs[-1]
            was_our_doing = last.status == "CANCELLED" and launches[last.job_name].is_dropped
            if not was_our_doing and last.status != "FAILED_NO_RESOURCE":
                self.cancel(*probes)
                sys.exit(
                    f"{last.job_name} is {last.status}. See `sky jobs logs {last.job_id}`. To go on, give another "
                    "--name, and the --work that is left."
                )
        # This finishes an interrupted cancellation, and undoes a launch that showed up long after we gave up on it.
        kept = [job for job in active if not launches[job.job_name].is_dropped][:1]
        self.cancel(*(job for job in active if job not in kept))
        if active != kept:
            return False

        if kept:
            self.state.move = []  # any move is behind us
        if kept and kept[0].status == "RUNNING":
            self.consider_moving(kept[0], probes)
        else:
            self.cancel(*probes)
            self.get_running(kept[0] if kept else None)
        return False

    def get_running(self, job: Job | None) -> None:
        """SkyPilot tries a job's places for ever, so it is enough to keep those up to date."""
        wanted = self.ask(job)
        if job is None:
            for name, launch in self.state.launches.items():
                if not (launch.is_listed or is_probe(name)) and time.time() - launch.at < PATIENCE:
                    say(f"Waiting for {name}, which may still be on its way to SkyPilot's queue.")
                    return
            self.launch("job", self.task, wanted + [entry for entry in self.state.move if entry not in wanted])
            return
        launch = self.state.launches[job.job_name]
        is_urgent = has_on_demand(wanted) and not has_on_demand(launch.entries)
        is_starting = job.status != "RECOVERING" and time.time() - launch.at < max(PATIENCE, self.options.restart_time)
        if wanted != launch.entries and (is_urgent or not is_starting):
            self.cancel(job)

    def consider_moving(self, job: Job, probes: list[Job]) -> None:
        """Keeps a probe going for the places that are better, and cancels the job once the probe has run."""
        wanted = self.ask(job, probes[-1] if probes else None)
        better = [entry for entry in wanted if not job.could_be_in(entry)]
        current = [probe for probe in probes if self.state.launches[probe.job_name].entries == better]
        self.cancel(*(probe for probe in probes if probe not in current))
        if not better or any(not probe.has_ended for probe in probes):
            return
        # A success is worth acting on only once, and while it is fresh.
        since = max(time.time() - PATIENCE, self.state.launches[job.job_name].at)
        if any(probe.status == "SUCCEEDED" and probe.end_at > since for probe in current):
            self.state.move = wanted
            self.cancel(job)
        elif all(time.time() - each.at >= PATIENCE for each in self.state.launches.values()):
            self.launch("probe", {"run": "true"} | only(self.task, "num_nodes", "resources", "config"), better)

    def ask(self, job: Job | None, probe: Job | None = None) -> Entries:
        """The places to try now. For a running job they include its own, unless it must leave."""
        situation = [(each.job_id, each.status, each.recovery_count) for each in (job, probe) if each]
        if situation == self.asked_for and time.time() < self.ask_again_at:
            return self.advice
        if job and job.status == "RUNNING":
            where = ["--running-in", job.zone or job.region] if job.is_spot else ["--on-demand-in", job.region]
            reply = self.run_next(where, running=job)
            if reply["rows"][0]["action"] == "launch":  # a move loses what is not saved, and must pay even so
                reply = self.run_next(where)
        else:
            reply = self.run_next(["--data-region", self.state.region] if self.state.region else [])
        if reply["simulated"] and not self.options.dry_run:
            sys.exit("The prices are simulated, so nothing is launched. Use real prices, or add --dry-run.")
        say(reply["summary"], *(warning["message"] for warning in reply["warnings"]))
        self.advice = list(yaml.safe_load(reply["document"])["resources"]["ordered"])
        self.asked_for = situation
        self.ask_again_at = datetime.fromisoformat(reply["rows"][0]["ask_again_at"]).timestamp()
        return self.advice

    def run_next(self, where: list[str], running: Job | None = None) -> Any:
        options = self.options
        command = ["forecast", "next", *self.for_next, *where, "--nodes", str(self.task.get("num_nodes", 1))]
        command += ["--remaining", f"{math.ceil(self.work_left(running))}s", "--launch", "skypilot", "--format", "json"]
        command += ["--restart-time", f"{options.restart_time}s", "--checkpoint-every", f"{options.checkpoint_every}s"]
        return json.loads(run(command + (["--deadline", options.deadline.isoformat()] if options.deadline else [])))

    def work_left(self, running: Job | None) -> float:
        """In seconds. Work that may be unsaved counts as done only for a job that is to go on `running`."""
        options = self.options
        if options.progress:
            printed = run(["sh", "-c", options.progress]).strip()
            if not re.fullmatch(r"0(\.\d*)?|\.\d+|1(\.0*)?", printed):
                raise Trouble(f"--progress printed {printed!r}. It must print a share from 0 to 1, such as 0.25.")
            done = max(float(printed) * options.work - (0 if running else options.checkpoint_every), 0)
        else:
            worked = {name: launch.worked for name, launch in self.state.launches.items()}
            if running:
                name = running.job_name
                worked[name] = max(worked[name], self.work_of(running, stops=running.recovery_count))
            done = sum(worked.values())
        return float(max(options.work - done, min(LEAST_WORK_LEFT, options.work)))

    def work_of(self, job: Job, stops: int) -> float:
        """Its time running, less a restart for each start, and a whole interval between checkpoints for each stop."""
        lost = (job.recovery_count + 1) * self.options.restart_time + stops * self.options.checkpoint_every
        return float(max(job.job_duration - lost, 0))

    def read_queue(self) -> list[Job]:
        """Our jobs and probes, oldest first. Their progress goes into the state."""
        state, jobs = self.state, []
        for row in sorted(queue_rows(may_start_controller=not self.options.dry_run), key=lambda row: row["job_id"]):
            if re.fullmatch(rf"{self.options.name}-(job|probe)-\d+", row["job_name"] or ""):
                jobs.append(job := Job(*(row[name] for name in Job._fields)))
                launch = state.launches.setdefault(job.job_name, Launch([], 0))
                launch.is_listed = True
                # Once a recovering job is cancelled, its duration takes in the wait. So we keep the last true one.
                if job.status in ("RUNNING", "RECOVERING") and not is_probe(job.job_name):
                    launch.worked = max(launch.worked, self.work_of(job, stops=job.recovery_count + 1))
                if job.status == "RUNNING" and not (is_probe(job.job_name) or launch.is_dropped):
                    if job.region == "-" or job.cluster_resources == "-":
                        raise Trouble(f"SkyPilot doesn't say where {job.job_name} runs.")
                    state.region = job.region
        if gone := {name for name, each in state.launches.items() if each.is_listed} - {job.job_name for job in jobs}:
            raise Trouble(f"SkyPilot doesn't list {min(gone)}. Check its jobs controller with `sky status`.")
        self.save()
        return jobs

    def launch(self, kind: str, task: dict[str, Any], entries: Entries) -> None:
        name = f"{self.options.name}-{kind}-{int(time.time())}"
        own = {key: value for key, value in (task.get("resources") or {}).items() if key not in PLACEMENT}
        ordered = [entry | only(own, "network_tier") for entry in entries]
        text = yaml.safe_dump(task | {"name": name, "resources": own | {"ordered": ordered}}, sort_keys=False)
        places = [f"{entry['infra']} on {'spot' if entry['use_spot'] else 'demand'}" for entry in entries]
        say(f"{'Would launch' if self.options.dry_run else 'Launching'} {name}: {', '.join(places)}.")
        if self.options.dry_run:
            return
        self.state.launches[name] = Launch(entries, time.time())
        self.save()
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            file.write(text)
            file.flush()
            try:
                run(["sky", "jobs", "launch", "--yes", "--detach-run", "--name", name, file.name])
            except Trouble:
                del self.state.launches[name]  # if it was submitted after all, the next round finds it in the queue
                self.save()
                raise

    def cancel(self, *jobs: Job) -> None:
        for job in jobs:
            if job.has_ended or job.status == "CANCELLING":
                continue
            say(f"{'Would cancel' if self.options.dry_run else 'Cancelling'} {job.job_name}.")
            if not self.options.dry_run:
                self.state.launches[job.job_name].is_dropped = True
                self.save()
                run(["sky", "jobs", "cancel", "--yes", str(job.job_id)])

    def save(self) -> None:
        if not self.options.dry_run:
            self.file.with_suffix(".new").write_text(json.dumps(asdict(self.state), indent=1))
            self.file.with_suffix(".new").replace(self.file)


def queue_rows(may_start_controller: bool) -> Any:
    """SkyPilot's jobs controller is made by the first launch, and stops when it is idle."""
    command = ["sky", "jobs", "queue", "--all", "--verbose", "--output", "json"]
    try:
        printed = run([*command, "--refresh"] if may_start_controller else command)
    except Trouble as trouble:
        if ("ClusterDoesNotExist" if may_start_controller else "ClusterNotUpError") in str(trouble):
            return []
        raise
    if listing := re.search(r"\[(\n  \{\n.*)?\]\s*\Z", printed, re.DOTALL):  # its log can come first
        return json.loads(listing[0])
    raise Trouble(f"`sky jobs queue` printed no JSON, so it may be older than SkyPilot 0.14: {printed[-200:]}")


def is_probe(name: str) -> bool:
    return name.split("-")[-2] == "probe"


def has_on_demand(entries: Entries) -> bool:
    return any(not entry["use_spot"] for entry in entries)


def only(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


def say(*lines: str) -> None:
    for line in lines:
        print(time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time())), line, flush=True)


def run(command: list[str]) -> str:
    """What a command prints."""
    # A first launch makes a controller and uploads files. Anything else that hangs must not hold up the next round.
    timeout = 3600 if command[:3] == ["sky", "jobs", "launch"] else PATIENCE
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Trouble(f"Can't run {command[0]}: {error}") from error
    if done.returncode:
        raise Trouble(f"`{' '.join(command[:3])}` failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout


def duration(text: str) -> int:
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration. Write it like 90m, 8h or 2d12h.")
    return round(sum(float(count) * UNITS[unit] for count, unit in re.findall(r"([\d.]+)(\w)", text)))


def moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except ValueError:  # `friday` or `3d` would mean another time after a restart
        raise argparse.ArgumentTypeError(f"{text!r} is not a fixed time. Write it like 2027-01-08T18:00Z.") from None


def parse(words: list[str] | None) -> tuple[argparse.Namespace, list[str], dict[str, Any]]:
    """Our options, those for `forecast next`, and the user's task."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("task", type=Path, help="a SkyPilot task that resumes from a checkpoint in a bucket")
    add("type", help="the instance type")
    add("--name", required=True, help="names this run; give the same one to go on after a restart")
    add("--work", type=duration, required=True, help="how long the whole job takes, if nothing interrupts it")
    add("--checkpoint-every", type=duration, required=True, help="the most work that a loss or a move can undo")
    add("--restart-time", type=duration, default="10m", help="from a launch until work resumes (default: 10m)")
    add("--deadline", type=moment, help="the latest end, as a date and time")
    add("--data-region", help="where the job's --data is before it first runs")
    add("--progress", metavar="COMMAND", help="prints the share of the work that is done, from 0 to 1")
    add("--dry-run", action="store_true", help="say what it would do now, and launch and cancel nothing")
    options, for_next = parser.parse_known_args(words)
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", options.name):
        parser.error("--name takes small letters, digits and hyphens, like train-7b.")
    if ours := [
        word for word in for_next if re.match("--(nodes|remaining|running-in|on-demand-in|launch|as-of)", word)
    ]:
        parser.error(f"Leave out {ours[0]}: the follower goes by SkyPilot's queue and the task's `num_nodes`.")
    try:
        task = yaml.safe_load(options.task.read_text())
    except (OSError, ValueError, yaml.YAMLError) as error:
        parser.error(f"Can't read one task from {options.task}: {error}")
    if not isinstance(task, dict) or not task.get("run"):
        parser.error(f"{options.task} has no `run`. Give a SkyPilot task.")
    return options, [options.type, *for_next], task


def main(words: list[str] | None = None) -> None:
    options, for_next, task = parse(words)
    file = Path.home() / ".spotcast-follow" / f"{options.name}.json"
    file.parent.mkdir(exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        try:
            if not options.dry_run:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"Another follower is running {options.name}. Stop that one, or give another --name.")
        try:
            follower = Follower(options, for_next, task, file)
        except ValueError:
            sys.exit(f"{file} is damaged. Delete it, and give the --work that was left when the newest job began.")
        while True:
            try:
                if follower.round():
                    say(f"{options.name} has succeeded.")
                    return
            except Trouble as trouble:
                # Before there is a job to look after, it is likelier a mistake than an outage.
                if options.dry_run or not follower.state.launches:
                    sys.exit(str(trouble))
                say(str(trouble), "The job is left as it is. Trying again in a minute.")
            if options.dry_run:
                return
            time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. The job goes on: follow it again with the same command, or use `sky jobs cancel`.")

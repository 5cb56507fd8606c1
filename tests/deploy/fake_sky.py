"""A stand-in for `sky jobs`, on a clock of its own. It replays capacity, and runs a job that saves its work."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml

from storage.domain.times import HOUR, MINUTE

PROVISIONING, SETUP, TEARDOWN = 3 * MINUTE, 5 * MINUTE, 2 * MINUTE
ENDED = ("SUCCEEDED", "CANCELLED", "FAILED")


@dataclass
class ManagedJob:
    name: str
    task: dict
    since: float  # the start of its status
    status: str = "STARTING"
    place: tuple | None = None  # where it has nodes: the region, the zone, and whether on spot
    paid_from: float = 0
    recoveries: int = 0
    earlier_duration: float = 0
    last_recovered_at: float | None = None
    end_at: float | None = None
    unsaved: float = 0

    @property
    def is_probe(self):
        return self.task["run"] == "true"


class FakeSky:
    """`spot(zone, time)` is the price there, or None without capacity. On-demand can always be had."""

    def __init__(self, now, zones, spot, on_demand, work, checkpoint_every):
        self.now, self.zones, self.spot, self.on_demand = now, zones, spot, on_demand
        self.work, self.checkpoint_every = work, checkpoint_every
        self.jobs, self.calls, self.saved, self.cost = [], [], 0, 0
        self.stays = []  # the places of the real job, in turn: a zone on spot, or a region on demand
        self.done_at = None

    def __call__(self, words):
        """The exit status, stdout and stderr of `sky WORDS`."""
        self.calls.append(words)
        if words[1] == "launch":
            task = yaml.safe_load(Path(words[-1]).read_text())
            self.jobs.append(ManagedJob(words[words.index("--name") + 1], task, self.now))
        elif words[1] == "cancel":
            self._set(self.jobs[int(words[-1]) - 1], "CANCELLING")
        elif not self.jobs:
            error = "ClusterDoesNotExist" if "--refresh" in words else "ClusterNotUpError"
            return 1, "", f"sky.exceptions.{error}: no jobs controller"
        else:
            return 0, f"[a line of its log]\n{json.dumps(self.rows(), indent=2)}\n", ""
        return 0, "", ""

    def rows(self):
        return [self._row(number, job) for number, job in enumerate(self.jobs, 1)][::-1]

    def _row(self, number, job):
        # SkyPilot's own sum, which is too high for a job that was cancelled while it recovered.
        duration = job.earlier_duration
        if job.last_recovered_at is not None and job.status != "RECOVERING":
            duration += (job.end_at or self.now) - job.last_recovered_at
        region, zone, is_spot = job.place or ("-", "-", False)
        return {
            "job_id": number,
            "job_name": job.name,
            "status": job.status,
            "job_duration": duration,
            "recovery_count": job.recoveries,
            "end_at": job.end_at,
            "region": region,
            "zone": zone,
            "cluster_resources": f"1x{'[spot]' if is_spot else ''}(...)" if job.place else "-",
        }

    def sleep(self, seconds):
        for _ in range(seconds // MINUTE):
            self.now += MINUTE
            for job in self.active:
                self._step(job)
            assert sum(not job.is_probe and job.place is not None for job in self.jobs) <= 1, "two copies have nodes"

    @property
    def active(self):
        return [job for job in self.jobs if job.status not in ENDED]

    def _set(self, job, status):
        job.status, job.since = status, self.now
        if status in ENDED:
            job.place, job.end_at = None, self.now

    def _price(self, place):
        region, zone, is_spot = place
        return self.spot(zone, self.now) if is_spot else self.on_demand[region]

    def _places(self, job):
        for entry in job.task["resources"]["ordered"]:
            _, region, *zone = entry["infra"].split("/")
            zones = zone or [each for each in self.zones if each.startswith(region)]
            places = [(region, each, entry["use_spot"]) for each in zones]
            yield from sorted(filter(self._price, places), key=self._price)

    def _step(self, job):
        if job.place and not self._price(job.place):
            if job.status == "RUNNING":
                job.earlier_duration += self.now - job.last_recovered_at
                self._set(job, "RECOVERING")
            job.place, job.unsaved = None, 0
            return
        if job.place:
            self.cost += job.task.get("num_nodes", 1) * self._price(job.place) * MINUTE / HOUR

        if job.status == "CANCELLING":
            if self.now - job.since >= (TEARDOWN if job.place else 0):
                self._set(job, "CANCELLED")
        elif not job.place:
            job.place, job.paid_from = next(self._places(job), None), self.now
        elif job.status != "RUNNING":
            if self.now - job.paid_from >= PROVISIONING:
                job.recoveries += job.status == "RECOVERING"
                job.last_recovered_at = self.now
                self._set(job, "RUNNING")
                region, zone, is_spot = job.place
                self.stays += [] if job.is_probe else [zone if is_spot else region]
        elif job.is_probe:
            self._set(job, "SUCCEEDED")
        elif self.now - job.since > SETUP:
            self._work(job)

    def _work(self, job):
        job.unsaved += MINUTE
        if job.unsaved >= min(self.checkpoint_every, self.work - self.saved):
            self.saved, job.unsaved = self.saved + job.unsaved, 0
        if self.saved >= self.work:
            self.done_at = self.now
            self._set(job, "SUCCEEDED")

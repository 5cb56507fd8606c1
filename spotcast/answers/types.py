"""Answers `forecast types`."""

from collections.abc import Iterator

import polars as pl

from forecast.offers.scope import Scope
from forecast.outlook.specs import TYPE_FIELDS, type_table
from forecast.outlook.state import describe
from spotcast.commands.types import Request
from spotcast.render.answer import Answer
from spotcast.render.numbers import UNKNOWN, accelerators, count, figure
from spotcast.render.tables import TYPE, Column, Use, grid, number_column, text_column
from spotcast.render.text import Prose
from spotcast.service.answering import answer_from
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.frames import INSTANCE_SPECS, PUBLIC_CATALOGUE, Snapshot
from storage.domain.times import DAY


def run(request: Request, service: Service) -> Answer:
    """Lists the types, after fetching the catalogue if it is over a day old."""
    service.keep_demo_current()
    scope, snapshot, now = request.scope, service.store.snapshot(0), times.now()
    notices: list[Notice] = []
    not_collected = None
    may_collect = service.can_collect and not (request.offline or snapshot.simulated)
    if may_collect and _is_due(snapshot, scope, service.public, since=now - DAY):
        notices, not_collected = service.try_collecting(service.collect_specs, scope)
        snapshot = service.store.snapshot(0)

    def work(view: View) -> Answer:
        pools = view.outlook.pools
        rows, found = type_table(snapshot, pools, scope.patterns, scope.limits, scope.providers, scope.requirement)
        if missing := _regions_not_listed(snapshot, scope, since=0):
            found.append(Notice(Code.REGIONS_MISSING, f"The types offered in {some_of(missing)} were never listed."))
        return view.answer(rows, found, _table(rows))

    view = View(describe(snapshot, now), now, [*request.notices, *notices], not_collected)
    return answer_from(view, work, TYPE_FIELDS, scope, as_of=None, offline=request.offline)


def _is_due(snapshot: Snapshot, scope: Scope, public: bool, since: int) -> bool:
    """Whether the types were not fetched since then."""
    checks = snapshot.attempts.filter(part=PUBLIC_CATALOGUE)
    if public and (checks["succeeded_at"] >= since).any():
        return False
    return _regions_not_listed(snapshot, scope, since) != []


def _regions_not_listed(snapshot: Snapshot, scope: Scope, since: int) -> list[str] | None:
    """The default cloud's allowed regions whose types were not fetched since then. None if its regions are unknown."""
    if scope.providers and DEFAULT_PROVIDER not in scope.providers:
        return []
    attempts = snapshot.attempts.filter(provider=DEFAULT_PROVIDER, part=INSTANCE_SPECS)
    listed = set(attempts.filter(attempts["succeeded_at"] >= since)["region"])
    if not snapshot.regions and not listed:
        return None
    if not since:  # the public catalogue lists them too
        listed.update(snapshot.offerings.filter(provider=DEFAULT_PROVIDER)["region"])
    return [region for region in snapshot.regions if scope.limits.allows_region(region) and region not in listed]


def _table(rows: pl.DataFrame) -> Iterator[str]:
    columns = [
        TYPE,
        Column(
            "Accelerators",
            lambda row: accelerators(row["accelerator"], row["accelerator_count"], row["accelerator_memory_gib"]),
            is_number=False,
        ),
        text_column("Vendor", "accelerator_vendor", Use.LOW),
        text_column("CPU", "architecture"),
        number_column("vCPUs", "vcpus", count),
        number_column("RAM GiB", "memory_gib", figure),
        number_column("Gbit/s", "network_gbps", figure, Use.LOW),
        Column("EFA", lambda row: {True: "yes", False: "no", None: UNKNOWN}[row["efa"]], is_number=False),
        Column("Regions", lambda row: str(len(row["regions"]))),
    ]
    yield grid(rows, columns)
    for regions, names in rows.group_by("regions", maintain_order=True).agg("instance_type").iter_rows():
        yield Prose(f"{', '.join(names)}: {', '.join(regions)}.")
    yield Prose(
        "Memory is per whole accelerator, and a card sold as 24 GB has 22 GiB. Gbit/s is the network's peak. "
        "An offer does not promise spot capacity."
    )

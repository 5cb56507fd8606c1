"""Instance types' specs, and where they are offered."""

from collections.abc import Iterator, Sequence

import polars as pl

from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.clouds.provider import MIB_PER_GIB, Spec
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Notice, Remedy, plural, some_of
from storage.domain.frames import SPECS, Snapshot
from storage.domain.hardware import decide_spec, is_named_like_accelerator_type
from storage.domain.instance_types import (
    matching_types,
    select_types,
    sold_only_elsewhere,
    unjudged_types,
    unknown_type,
)
from storage.domain.limits import Limits
from storage.domain.requirements import Requirement, specs_by_type

_KIND = ["provider", "instance_type"]
TYPE_FIELDS = [
    *_KIND,
    "vcpus",
    "memory_gib",
    "accelerator",
    "accelerator_count",
    "accelerator_memory_gib",
    "network_gbps",
    "efa",
    "regions",
    "architecture",
    "accelerator_vendor",
]


def specs_of(kinds: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """SPECS for each type in `kinds`, from what its provider reported, if that is stored, and from our own tables."""
    reported = kinds.select(_KIND).unique().join(stored, _KIND, "left").select(SPECS.names())
    rows = [(provider, name, *decide_spec(name, Spec(*spec))) for provider, name, *spec in reported.iter_rows()]
    return pl.DataFrame(rows, SPECS, orient="row")


def meeting(requirement: Requirement, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[Notice]]:
    """The pools or specs of the types that meet a requirement. Unknown hardware never does, and gets a warning."""
    verdicts = {name: requirement.is_met_by(spec) for name, spec in specs_by_type(rows).items()}
    unknown = [name for name, verdict in verdicts.items() if verdict is None]
    if requirement.needs_gpu:
        unknown = list(filter(is_named_like_accelerator_type, unknown))
    notices = []
    if unknown:
        message = f"Left out {some_of(unknown)}, whose hardware is not known well enough."
        notices.append(Notice(Code.HARDWARE_UNKNOWN, message, Hint(Remedy.COLLECT_SPECS)))
    kept = rows.filter(pl.col("instance_type").is_in([name for name, verdict in verdicts.items() if verdict]))
    if kept.is_empty():
        message = f"None of {plural(len(verdicts), 'known type')} has {requirement} in one node."
        notices.append(Notice(Code.REQUIREMENT_UNMET, message, Hint(Remedy.EASE_REQUIREMENT)))
    return kept, notices


def type_table(
    snapshot: Snapshot,
    pools: pl.DataFrame,
    patterns: Sequence[str],
    limits: Limits,
    providers: Sequence[str],
    requirement: Requirement | None,
) -> tuple[pl.DataFrame, list[Notice]]:
    """TYPE_FIELDS for the types that the patterns select and that an allowed region offers."""
    offered = _of_providers(_offerings(snapshot, pools), patterns, providers)
    if offered.is_empty():
        raise NoAnswer(Code.NO_PRICES, "No instance types are stored yet.")
    specs = specs_of(offered, snapshot.specs)
    known = dict(specs.select("instance_type", "accelerator").iter_rows())
    notices = [
        unknown_type(f"No instance type {pattern!r} is known.", pattern, known)
        for pattern in patterns
        if not matching_types(pattern, known)
    ]
    notices += unjudged_types(patterns, known)

    names = select_types(patterns, known) if patterns or not requirement else list(known)
    if requirement and names:
        sufficient, unmet = meeting(requirement, specs.filter(pl.col("instance_type").is_in(names)))
        names, notices = sufficient["instance_type"].to_list(), notices + unmet
    selected = offered.filter(pl.col("instance_type").is_in(names))
    closed = limits.closed_regions(offered.select("provider", "region").unique().rows(), snapshot.regions)
    candidates = set(selected["region"].unique()) - closed
    notices += limits.unplaced_regions(candidates)
    allowed = selected.filter(pl.col("region").is_in(list(filter(limits.allows_region, candidates))))
    elsewhere = selected.join(allowed, _KIND, "anti")
    if elsewhere.height and (patterns or allowed.is_empty()):
        message = f"No region allowed by {limits} offers {some_of(elsewhere['instance_type'])}."
        notices.append(Notice(Code.NO_ALLOWED_POOL, f"{message} Try {some_of(elsewhere['region'], 12)}."))
    if allowed.is_empty():
        nothing = Notice(Code.UNKNOWN_TYPE, "No accelerator type is known. Ask for '*' to see every type.")
        raise NoAnswer.from_notices(notices or [nothing])

    regions = allowed.group_by(_KIND).agg(regions=pl.col("region").sort())
    rows = specs.join(regions, _KIND).with_columns(
        memory_gib=pl.col("memory_mib") / MIB_PER_GIB,
        accelerator_memory_gib=pl.col("accelerator_memory_mib") / MIB_PER_GIB,
    )
    notices += _gaps(rows, snapshot.specs)
    family = pl.col("instance_type").str.extract(r"^([^.]*)")
    size = pl.col("instance_type").str.extract(r"\.(\d+)x").cast(pl.Int64)
    return rows.sort("provider", family, "vcpus", size, "instance_type").select(TYPE_FIELDS), notices


def _gaps(rows: pl.DataFrame, stored: pl.DataFrame) -> Iterator[Notice]:
    """Warnings for the types that no cloud described, and for those whose accelerators nobody did."""
    not_collected = rows.join(stored, _KIND, "anti")["instance_type"]
    if len(not_collected):
        message = (
            f"No specs of {some_of(not_collected, 3)} were collected. Any shown are from "
            "spotcast's own table, and regions are those with stored prices."
        )
        yield Notice(Code.SPECS_UNKNOWN, message)
    yield from unknown_accelerators(rows)


def unknown_accelerators(rows: pl.DataFrame) -> Iterator[Notice]:
    """A warning for the types that must have accelerators, but whose number or memory is unknown."""
    lacks_some = pl.col("accelerator_count").is_null() | pl.col("accelerator_memory_gib").is_null()
    names = list(filter(is_named_like_accelerator_type, rows.filter(lacks_some)["instance_type"]))
    if names:
        message = f"The number or the memory of the accelerators of {some_of(names)} is unknown."
        yield Notice(Code.ACCELERATORS_UNKNOWN, message)


def _offerings(snapshot: Snapshot, pools: pl.DataFrame) -> pl.DataFrame:
    """Each region's types: as it listed them, or if it never did, those with stored prices."""
    columns = [*_KIND, "region"]
    listed = snapshot.offerings.filter(pl.col("region") != "").select(columns)
    priced = pools.filter(~pl.col("withdrawn")).select(columns).join(listed, ["provider", "region"], "anti")
    return pl.concat([listed, priced]).unique()


def _of_providers(offered: pl.DataFrame, patterns: Sequence[str], providers: Sequence[str]) -> pl.DataFrame:
    """With no provider named, those that the patterns suggest, or else whichever are stored."""
    if providers:
        return offered.filter(pl.col("provider").is_in(providers))
    likely = [DEFAULT_PROVIDER, *(name for pattern in patterns for name in sold_only_elsewhere(pattern))]
    of_likely = offered.filter(pl.col("provider").is_in(likely))
    return offered if of_likely.is_empty() else of_likely

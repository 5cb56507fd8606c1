"""The steps that the collectors of polled clouds share: checking a request, and reporting on it."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from collector.recorder import Recorder
from collector.report import CollectRequest, NoRegion, Report
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, did_you_mean
from storage.domain.frames import POLL, SPOT_PRICES, Attempt
from storage.domain.instance_types import Accelerators, matching_types, unknown_type
from storage.domain.regions import PLACES, regions_of


def check_regions(provider: str, request: CollectRequest) -> None:
    """Refuses another cloud's region, and limits that allow none. An unknown region may be new, so it passes."""
    known = regions_of(provider)
    named = request.limits.named_regions
    for name in sorted(named - set(known)):
        if name in PLACES or not name.replace("-", "").isalnum():
            raise BadInput(f"{traits(provider).title} has no region {name!r}.{did_you_mean(name, known)}")
    if not named and not any(map(request.limits.allows_region, known)):
        raise NoRegion


def unknown_types(provider: str, patterns: Sequence[str], known: Accelerators) -> Iterator[Notice]:
    """A notice for each pattern that matches none of the provider's types."""
    for pattern in patterns:
        if not matching_types(pattern, known):
            cause = f"{traits(provider).title} has no instance type {pattern!r}."
            if suggestion := did_you_mean(pattern, map(str.lower, known)):
                yield Notice(Code.UNKNOWN_TYPE, cause + suggestion, subject=pattern)
            else:
                yield unknown_type(cause, pattern, known)


def failed_without_prices(
    provider: str, attempts: pl.DataFrame, priced: Iterable[str], request: CollectRequest
) -> list[str]:
    """The allowed regions whose last attempt failed, and which have never given a price.

    They may sell none of the types, and then no prices would ever arrive to clear the failure.
    """
    failed = attempts.filter(provider=provider, part=SPOT_PRICES).drop_nulls("error")["region"]
    return sorted(filter(request.limits.allows_region, set(failed) - set(priced)))


def finish_poll(recorder: Recorder, request: CollectRequest) -> Report:
    """Reports on a poll, and stores that this request was made, so that the next query needn't repeat it."""
    provider, report = recorder.provider, recorder.report()
    known = regions_of(provider)
    answered = {result.region for result in report.regions if result.listed or result.error}
    for name in sorted(request.limits.named_regions - {*known, *answered}):
        message = f"{traits(provider).title} has no prices in a region {name!r}.{did_you_mean(name, known)}"
        report.notices.append(Notice(Code.UNKNOWN_REGION, message))
    error = report.failed[0].error if report.failed else None
    recorder.record([Attempt(provider, "", POLL, recorder.now, error, request.subject)])
    return report

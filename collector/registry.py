"""Collects from any clouds through one interface. Each is imported only when it is asked for, and fails alone."""

import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Protocol

from collector.findings import Check, Finding
from collector.report import Access, CollectRequest, NoRegion, Progress, RegionResult, Report, no_progress
from collector.threads import in_background
from storage.db.store import Store
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER, PROVIDERS, traits
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, SpotcastError, did_you_mean
from storage.domain.limits import Limit, is_glob
from storage.domain.regions import PLACES

_CHECK_SECONDS = 4


class Collector(Protocol):
    """The contract of each cloud's `collector.<name>.collection.collect`."""

    def __call__(self, store: Store, request: CollectRequest, access: Access, progress: Progress) -> Report:
        """Stores what the store lacks of the request, and reports on every region.

        Collecting twice adds nothing. A region's failure is in the report, and costs only that region.
        It raises BadInput for a wrong request, and SpotcastError where no region could even be tried.
        """


class Checker(Protocol):
    """The contract of each cloud's `collector.<name>.checks.check`."""

    def __call__(self, request: CollectRequest, access: Access) -> list[Finding]:
        """Tries each kind of call that a collection makes, stores nothing, and reports failures instead of raising."""


def collector_for(provider: str, public: bool) -> Collector:
    """Imports a cloud's collector."""
    if provider not in PROVIDERS:
        suggestion = did_you_mean(provider, PROVIDERS)
        raise BadInput(f"Can't collect from {provider!r}. Choose from {', '.join(PROVIDERS)}.{suggestion}")
    collector: Collector = import_module(f"{_package(provider, public)}.collection").collect
    return collector


def _package(provider: str, public: bool) -> str:
    """The public catalogue stands in for an account at the default cloud."""
    if public and provider == DEFAULT_PROVIDER:
        return "collector.public"
    return f"collector.{provider}"


def collect_specs(store: Store, request: CollectRequest, access: Access) -> Report:
    """Stores the default cloud's instance types, and where they are offered."""
    collection = import_module(f"{_package(DEFAULT_PROVIDER, access.public)}.collection")
    report: Report = collection.collect_specs(store, request, access)
    return report


def collect(store: Store, request: CollectRequest, access: Access, progress: Progress = no_progress) -> Report:
    """Collects from each of the request's providers in turn, and combines their reports."""
    collectors = {provider: collector_for(provider, access.public) for provider in request.providers}
    if len(collectors) == 1:
        return collectors[request.providers[0]](store, _by_name(request.providers[0], request), access, progress)

    def advance(providers_done: int, done: float, total: float) -> None:
        progress(providers_done + done / total, len(collectors))

    reports = []
    for number, (provider, collector) in enumerate(collectors.items()):
        its_request = _by_name(provider, _request_for(provider, request))
        try:
            reports.append(collector(store, its_request, access, partial(advance, number)))
        except NoRegion:
            continue  # another provider may have some
        except BadInput:
            raise
        except SpotcastError as error:
            cause = str(error).rstrip(".")
            notice = Notice(Code.REGION_FAILED, f"{provider}: {cause}.", error.hint)
            reports.append(Report([RegionResult(provider, "", error=cause)], [notice]))
    if not reports:
        raise NoRegion
    return _combine(reports)


def check(request: CollectRequest, access: Access) -> list[Finding]:
    """Checks the request's providers in parallel, with short timeouts."""
    access = replace(access, timeout=min(access.timeout, _CHECK_SECONDS))
    providers = list(PROVIDERS) if EVERY_PROVIDER in request.providers else list(request.providers)
    request = replace(request, providers=tuple(providers))
    # The default one may ask for an MFA code, which only this thread can do safely.
    others = {
        name: in_background(partial(_check, name, request, access)) for name in providers if name != DEFAULT_PROVIDER
    }
    findings = []
    for name in providers:
        findings += others[name].result() if name in others else _check(name, request, access)
    return findings


def _check(provider: str, request: CollectRequest, access: Access) -> list[Finding]:
    if provider not in PROVIDERS:
        return [Check(provider).skipped(f"only {', '.join(PROVIDERS)} are collected from")]
    checker: Checker = import_module(f"{_package(provider, access.public)}.checks").check
    if len(request.providers) > 1:
        request = _request_for(provider, request)
    try:
        return checker(request, access)
    except Exception as error:  # the other checks are still worth showing
        return [Check(traits(provider).title, required=True).failed_with(error)]


def _by_name(provider: str, request: CollectRequest) -> CollectRequest:
    return request.for_poll_of(provider) if traits(provider).is_polled else request


def _request_for(provider: str, request: CollectRequest) -> CollectRequest:
    """The request without the regions that were named for its other providers."""
    limits = request.limits
    if all(is_glob(name) for layer in limits.layers for name in layer.regions):
        return request
    others = set(request.providers) - {provider}
    theirs = tuple(name for name in sorted({*PLACES, *limits.named_regions}) if _provider_of(name) in others)
    if not theirs:
        return request
    layers = (*limits.layers, Limit(excluded_regions=theirs, origin=""))
    return replace(request, limits=replace(limits, layers=layers))


def _provider_of(region: str) -> str:
    """Whose region this is. A new one is told by its shape, and a misspelt one by the region that is most like it."""
    if region in PLACES:
        return PLACES[region].provider
    for provider in PROVIDERS.values():
        if re.fullmatch(provider.region_shape, region):
            return provider.name
    # Only a polled cloud can be asked about a name of any shape.
    candidates = [name for name, place in PLACES.items() if traits(place.provider).is_polled]
    closest = get_close_matches(region, candidates, n=1, cutoff=0)
    return PLACES[closest[0]].provider


def _combine(reports: list[Report]) -> Report:
    """One report for all providers. A type is unknown only if every one of them says so."""
    combined = Report([], [])
    first_notice: dict[str, Notice] = {}
    providers_lacking: Counter[str] = Counter()
    for report in reports:
        combined.regions += report.regions
        for notice in dict.fromkeys(report.notices):
            if notice.code == Code.UNKNOWN_TYPE:
                first_notice.setdefault(notice.subject, notice)
                providers_lacking[notice.subject] += 1
            else:
                combined.notices.append(notice)
    for pattern, notice in first_notice.items():
        if providers_lacking[pattern] == len(reports):
            combined.notices.append(notice)
    return combined

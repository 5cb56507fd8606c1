"""What `forecast doctor --public` checks: the feeds, and no credentials."""

from collector.aws.capacity import advisor
from collector.failures import CallFailed
from collector.findings import Check, Finding
from collector.public.versions import Newest, get_newest
from collector.report import Access, CollectRequest
from collector.threads import in_background, with_deadline
from storage.domain import times
from storage.domain.errors import plural
from storage.domain.products import LINUX

_CATALOGUE = Check("public catalogue", required=True)
_VERSIONS = Check("earlier versions")
_ADVISOR = Check("Spot Advisor")


def check(request: CollectRequest, access: Access) -> list[Finding]:
    """See `registry.Checker`."""
    bands = in_background(lambda: _check_advisor(access))
    return [Check("credentials").skipped("public prices need none"), *_check_catalogue(access), bands.result()]


def _check_catalogue(access: Access) -> list[Finding]:
    if not access.public_url:
        return [_CATALOGUE.skipped_without(access.public_url), _VERSIONS.skipped("needs the catalogue")]
    now = times.now()
    try:
        newest = with_deadline(lambda: get_newest(access, None, None, now), 3 * access.timeout)
    except (CallFailed, TimeoutError) as failure:
        finding = _CATALOGUE.failed_with(failure)
        if isinstance(failure, CallFailed) and ". " not in str(failure):
            finding = _CATALOGUE.failed(str(failure), "Try again later, or check `public_url`.")
        return [finding, _VERSIONS.skipped("needs the catalogue")]
    age = f"{times.spell_duration(now - newest.check.time)} old" if newest.check.is_dated else "of unknown age"
    prices = plural(newest.rows["usd_per_hour"].count(), "spot price")
    regions = plural(newest.rows["region"].n_unique(), "region")
    return [_CATALOGUE.passed(f"{prices} in {regions}, {age}"), _check_versions(newest, access)]


def _check_versions(newest: Newest, access: Access) -> Finding:
    if not access.public_history_url:
        return _VERSIONS.skipped_without(access.public_history_url)
    if newest.check.list_failure:
        return _VERSIONS.failed_with(CallFailed(newest.check.list_failure))
    if newest.is_mirrored:
        return _VERSIONS.failed("GitHub is rate limiting this address, so the file is the mirror's", "Try in an hour.")
    return _VERSIONS.passed(f"{len(newest.earlier)} are listed, for forecasts")


def _check_advisor(access: Access) -> Finding:
    url = access.advisor_url
    if not url:
        return _ADVISOR.skipped_without(url)

    def fetch() -> str:
        advisor.fetch_bands(url, LINUX, 2 * access.timeout, times.now())
        return "answers, for interruption bands"

    return _ADVISOR.run(fetch, 3 * access.timeout)

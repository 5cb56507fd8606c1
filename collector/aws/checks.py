"""Tries the credentials, each permission of deploy/iam-policy.json and the Spot Advisor, with one small call each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from collector.aws import price_pages
from collector.aws.auth.client import Client, Session
from collector.aws.auth.identity import describe, identify
from collector.aws.capacity import advisor, blocks, training_plans
from collector.aws.error_messages import BAD_CREDENTIALS_CODES, QUOTE_OPENING
from collector.aws.failover import most_telling
from collector.aws.prices.on_demand import pricing_regions
from collector.aws.regions import RegionChoice, choose_regions
from collector.aws.usage import capacity_manager
from collector.failures import CallFailed
from collector.findings import OK, Check, Finding
from collector.report import Access, CollectRequest, NoRegion
from collector.threads import in_background
from storage.domain import times
from storage.domain.errors import BadInput, SpotcastError, plural, some_of
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.products import LINUX

_CREDENTIALS = Check("AWS credentials", required=True)
_PRICES = Check("ec2:DescribeSpotPriceHistory", required=True)
_REGIONS = Check("ec2:DescribeRegions")
_ADVISOR = Check("Spot Advisor feed")
_PRICING = "pricing:GetProducts"
# The optional permissions, and what each is for.
_PURPOSES = {
    "ec2:DescribeAvailabilityZones": "zones",
    "ec2:DescribeInstanceTypes": "specs",
    _PRICING: "on-demand prices",
    "servicequotas:ListServiceQuotas": "quotas",
    "ec2:GetSpotPlacementScores": "--scores",
    "ec2:DescribeCapacityBlockOfferings": "--capacity-blocks",
    "sagemaker:SearchTrainingPlanOfferings": "--capacity-blocks of ml. types",
    "ec2:DescribeSpotInstanceRequests": "--own-usage",
    "ec2:DescribeInstances": "--own-usage",
    "ec2:DescribeSubnets": "--own-usage",
    "cloudtrail:LookupEvents": "--own-usage",
    "ec2:GetCapacityManagerAttributes": "--own-usage",
    "ec2:GetCapacityManagerMetricData": "--own-usage",
}
_FEWEST_RESULTS = 5  # that EC2 lets a page have
_COMMON_TYPE = "t3.micro"
_TYPE_WITH_BLOCKS = "p5.48xlarge"


def check(request: CollectRequest, access: Access) -> list[Finding]:
    """See `registry.Checker`."""
    feed = in_background(partial(_check_advisor, access))
    return [*_check_account(request, access), feed.result()]


def _check_advisor(access: Access) -> Finding:
    url = access.advisor_url
    if not url:
        return _ADVISOR.skipped_without(url)
    try:
        advisor.fetch_bands(url, LINUX, 2 * access.timeout, times.now())
    except CallFailed as failure:
        return _ADVISOR.failed_with(failure)
    return _ADVISOR.passed("answers, for interruption bands")


def _check_account(request: CollectRequest, access: Access) -> list[Finding]:
    try:
        session = Session(access.timeout, request.limits, access.terminal, hurry=True)
    except SpotcastError as error:
        return [_CREDENTIALS.failed_with(error), *_skip_permissions("needs credentials")]

    asking_identity = in_background(partial(identify, session))
    credentials = _CREDENTIALS.passed("")
    try:
        permissions = list(_check_permissions(session, choose_regions(session, request.limits, stored=())))
    except BadInput as error:
        if isinstance(error, NoRegion) and len(request.providers) > 1:
            return _skip_permissions("the limits allow none of its regions")
        wrong = Check("AWS settings", required=True).failed(str(error).rstrip("."), "Correct that setting or option.")
        return [wrong, *_skip_permissions("needs the settings")]
    except SpotcastError as error:
        credentials, permissions = _CREDENTIALS.failed_with(error), _skip_permissions("needs credentials")

    identity = asking_identity.result()
    nothing_works = not any(finding.status == OK for finding in permissions)
    refusal = identity.failure
    if refusal and refusal.code in BAD_CREDENTIALS_CODES and nothing_works and credentials.status == OK:
        credentials, permissions = _CREDENTIALS.failed_with(refusal), _skip_permissions("needs credentials")
    credentials = replace(
        credentials, detail=". ".join(filter(None, [credentials.detail, describe(session, identity)]))
    )
    findings = [credentials]
    for finding in permissions:
        if QUOTE_OPENING in finding.detail:  # AWS's own words may name the user
            remedy = identity.hide_person(finding.remedy or "")
            finding = replace(finding, detail=identity.hide_person(finding.detail), remedy=remedy)
        findings.append(finding)
    return findings


def _skip_permissions(why: str) -> list[Finding]:
    return [each.skipped(why) for each in (_PRICES, _REGIONS, *map(Check, _PURPOSES))]


def _check_permissions(session: Session, choice: RegionChoice) -> Iterator[Finding]:
    """Prices are asked for in every region, and the rest in one that gave prices."""
    asked = {region: in_background(partial(_sample_type, session.ec2(region))) for region in choice.regions}
    sample_types: dict[str, str] = {}
    failures = {region: CallFailed(cause) for region, cause in choice.refused.items()}
    for region, answer in asked.items():
        try:
            sample_types[region] = answer.result()
        except CallFailed as failure:
            failures[region] = failure
    yield from _price_findings(list(sample_types), failures)

    if choice.failure:
        yield _REGIONS.failed_with(choice.failure)
    else:
        yield _REGIONS.passed(f"allowed: {plural(len(choice.enabled or ()), 'region')} enabled")

    answering = list(sample_types) or [region for region in choice.regions if failures[region].denied]
    answering.sort(key=lambda region: region != session.home_region)
    if not answering:
        yield from (Check(permission).skipped("no region answers") for permission in _PURPOSES)
        return
    calls = _sample_calls(session, sample_types)
    trials = [in_background(partial(_try, session, name, calls[name], answering)) for name in _PURPOSES]
    yield from (trial.result() for trial in trials)


def _sample_type(ec2: Client) -> str:
    """Asks for one page of current prices, and returns a type that the region sells."""
    start = times.to_datetime(times.now() - times.HOUR)
    page = next(ec2.pages("DescribeSpotPriceHistory", price_pages.KEY, StartTime=start, MaxResults=_FEWEST_RESULTS))
    return str(next(iter(price_pages.to_frame([page])["InstanceType"].drop_nulls()), _COMMON_TYPE))


def _price_findings(working: Sequence[str], failures: dict[str, CallFailed]) -> Iterator[Finding]:
    """One region's prices are enough. Each way in which others failed is a warning of its own."""
    regions_by_cause: dict[str, list[str]] = defaultdict(list)
    for region, failure in failures.items():
        # Without its brackets, which may hold the region's own address.
        regions_by_cause[str(failure).partition(" (")[0]].append(region)
    if working:
        yield _PRICES.passed(f"allowed in {some_of(working, 3)}")
    else:
        worst = most_telling(failures.values())
        finding = _PRICES.failed_with(worst)
        regions = regions_by_cause.pop(str(worst).partition(" (")[0])
        yield replace(finding, detail=f"{some_of(regions, 3)}: {finding.detail}")
    for regions in regions_by_cause.values():
        finding = Check("AWS regions").failed_with(failures[regions[0]])
        yield replace(finding, detail=f"{', '.join(sorted(regions))}: {finding.detail}")


def _sample_calls(session: Session, sample_types: dict[str, str]) -> dict[str, Callable[[str], object]]:
    """For each optional permission, its smallest call in a region."""

    def first_page(
        client: Callable[[str], Client], action: str, key: str, **parameters: object
    ) -> Callable[[str], object]:
        return lambda region: next(client(region).pages(action, key, **parameters))

    def dry_run(region: str, action: str, **parameters: object) -> None:
        try:
            session.ec2(region).call(action, **parameters, DryRun=True)
        except CallFailed as failure:
            if failure.code != "DryRunOperation":
                raise

    def score(region: str) -> None:
        # A dry run, because each real question counts toward AWS's daily cap.
        dry_run(
            region, "GetSpotPlacementScores", InstanceTypes=[sample_types.get(region, _COMMON_TYPE)], TargetCapacity=1
        )

    def metered(region: str) -> None:
        # A dry run, because Capacity Manager may not be enabled there.
        dry_run(
            region, capacity_manager.DATA, MetricNames=["spot-total-usage-hrs-inst"], Period=times.HOUR, **last_hour
        )

    def block_offerings(region: str) -> None:
        # A dry run too, because AWS's limit on this call is low.
        block = {"InstanceType": _TYPE_WITH_BLOCKS, "InstanceCount": 1, "CapacityDurationHours": 24}
        try:
            session.ec2(region).call(blocks.ACTION, **block, DryRun=True)
        except CallFailed as failure:
            if failure.code != "DryRunOperation":
                # Few regions sell that type's blocks, so another may well take the call.
                failure.regional |= blocks.is_not_sold(failure)
                raise

    def plan_offerings(region: str) -> None:
        plan = {"InstanceType": SAGEMAKER_PREFIX + _TYPE_WITH_BLOCKS, "InstanceCount": 1, "DurationHours": 24}
        try:
            session.sagemaker(region).call(training_plans.ACTION, **plan, TargetResources=training_plans.FOR_HYPERPOD)
        except CallFailed as failure:
            failure.regional |= blocks.is_not_sold(failure)
            raise

    ec2, few = session.ec2, _FEWEST_RESULTS
    one_type = [{"Type": "TERM_MATCH", "Field": "instanceType", "Value": _COMMON_TYPE}]
    evictions = [{"AttributeKey": "EventName", "AttributeValue": "BidEvictedEvent"}]
    now = times.now()
    last_hour = {"StartTime": times.to_datetime(now - times.HOUR), "EndTime": times.to_datetime(now)}
    return {
        "ec2:DescribeAvailabilityZones": first_page(ec2, "DescribeAvailabilityZones", "AvailabilityZones"),
        "ec2:DescribeInstanceTypes": first_page(ec2, "DescribeInstanceTypes", "InstanceTypes", MaxResults=few),
        _PRICING: first_page(
            session.pricing, "GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=one_type, MaxResults=1
        ),
        "servicequotas:ListServiceQuotas": first_page(
            session.quotas, "ListServiceQuotas", "Quotas", ServiceCode="ec2", MaxResults=1
        ),
        "ec2:GetSpotPlacementScores": score,
        "ec2:DescribeCapacityBlockOfferings": block_offerings,
        "sagemaker:SearchTrainingPlanOfferings": plan_offerings,
        "ec2:DescribeSpotInstanceRequests": first_page(
            ec2, "DescribeSpotInstanceRequests", "SpotInstanceRequests", MaxResults=few
        ),
        "ec2:DescribeInstances": first_page(ec2, "DescribeInstances", "Reservations", MaxResults=few),
        "ec2:DescribeSubnets": first_page(ec2, "DescribeSubnets", "Subnets", MaxResults=few),
        "ec2:GetCapacityManagerAttributes": lambda region: dry_run(region, capacity_manager.ATTRIBUTES),
        "ec2:GetCapacityManagerMetricData": metered,
        "cloudtrail:LookupEvents": first_page(
            session.trail, "LookupEvents", "Events", LookupAttributes=evictions, MaxResults=1, **last_hour
        ),
    }


def _try(session: Session, permission: str, call: Callable[[str], object], regions: Sequence[str]) -> Finding:
    def ask(region: str) -> str:
        call(region)
        return region

    purpose = _PURPOSES[permission]
    try:
        region = session.failover().ask(pricing_regions(session) if permission == _PRICING else regions, ask)
    except Exception as error:
        finding = Check(permission).failed_with(error)
        return replace(finding, detail=f"{finding.detail}; only for {purpose}")
    return Check(permission).passed(f"allowed in {region}, for {purpose}")

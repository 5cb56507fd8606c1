from types import SimpleNamespace

import pytest

from collector.aws.capacity.blocks import is_not_sold
from collector.failures import CallFailed
from forecast.advice.job import Job
from forecast.advice.ranking import rank
from forecast.advice.transfer import Transfer
from forecast.offers.blocks import Status, search
from forecast.offers.market import TypeOffers
from storage.domain.blocks import Block, Search, sold_length
from storage.domain.hardware import decide_spec
from storage.domain.times import DAY, HOUR, MINUTE
from tests.prices import P4D, T0


def block(fee, start=DAY, hours=24, zone="us-east-1a", nodes=1, currency="USD"):
    return Block(P4D, nodes, zone[:-1], zone, T0 + start, T0 + start + round(hours * HOUR), fee, currency)


def choose(job, name, find):
    spec = decide_spec(name)
    found = search(job.need_of_block(name, spec, T0)._replace(regions=("us-east-1",)), find, T0)
    (ranking,) = rank([TypeOffers("aws", name, spec, list(found.offers(spec)))], job, T0)
    if best := ranking.best_block:
        return SimpleNamespace(status=Status.FOUND, block=best.offer.block, cost_usd=best.cost.expected)
    return SimpleNamespace(status=found.why_none)


def chosen(job, *blocks, **replies):
    return choose(job, P4D, lambda need: Search(list(blocks), **({"answered": ["us-east-1"]} | replies)))


@pytest.mark.parametrize(("hours", "days"), [(1, 1), (23.5, 1), (23.6, 2), (72, 4), (335.5, 14), (336, 21), (600, 28)])
def test_lengths_that_are_sold(hours, days):
    assert sold_length(round(hours * HOUR)) == days * DAY


def test_a_block_is_judged_by_its_own_times_and_size():
    too_short, just_enough, too_few = block(80, hours=8.4, nodes=2), block(85, hours=8.5, nodes=2), block(10)

    assert chosen(Job(8 * HOUR, 2), too_short, too_few, block(240, nodes=2), just_enough).block == just_enough


def test_the_job_must_meet_the_deadline_though_its_block_need_not():
    early, late = block(300), block(200, start=DAY + MINUTE)
    deadline = T0 + DAY + 8 * HOUR

    assert chosen(Job(deadline=deadline), early, late).block == early
    assert chosen(Job(deadline=deadline, slack=HOUR), early, late).status == Status.NONE_FITS
    assert chosen(Job(within=DAY), early, late).block == early


def test_transfer_and_limits_on_price():
    here, there = block(240), block(200, zone="us-west-2a")
    small, large = Transfer(1000, "us-east-1"), Transfer(3000, "us-east-1")

    assert chosen(Job(transfer=small), here, there).cost_usd == 220
    assert chosen(Job(transfer=large), here, there).block == here
    assert chosen(Job(transfer=small, budget=219), here, there).status == Status.NONE_FITS
    assert chosen(Job(max_price=10), block(150, hours=10), here).block == here


def test_what_is_unknown_is_never_sold_out():
    refused = {"us-west-2": "denied"}

    assert chosen(Job(), unknown=refused).status == Status.UNKNOWN
    assert chosen(Job(), block(1, currency="EUR")).status == Status.UNKNOWN
    assert chosen(Job(), block(1, currency="EUR"), block(240), unknown=refused).cost_usd == 240
    assert chosen(Job()).status == Status.NONE_FITS
    assert chosen(Job(), answered=[], not_sold=["us-east-1"]).status == Status.NOT_SOLD


@pytest.mark.parametrize(
    ("name", "job", "status"),
    [
        (P4D, Job(nodes=65), Status.NONE_FITS),
        (P4D, Job(182 * DAY), Status.NONE_FITS),
        (P4D, Job(within=0), Status.NONE_FITS),
        ("c5.large", Job(), Status.NOT_SOLD),
        ("Standard_ND96asr_v4", Job(), Status.NOT_SOLD),
    ],
)
def test_nothing_is_asked_where_no_block_could_fit(name, job, status):
    assert choose(job, name, pytest.fail).status == status


def test_only_a_refusal_of_the_type_means_that_none_is_sold():
    def refusal(text):
        return CallFailed(text, "InvalidParameterValue")

    assert is_not_sold(refusal("Invalid value 'g5.xlarge' for InstanceType."))
    assert not is_not_sold(refusal("The duration is not supported for this instance type."))
    assert not is_not_sold(refusal("Something else."))

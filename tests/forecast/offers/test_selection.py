import polars as pl
import pytest

from forecast.advice.job import Job
from forecast.advice.ranking import rank
from forecast.advice.transfer import Transfer
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import find_market
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools, usable_pools
from forecast.plan.options import options
from forecast.plan.phases import phase_markets
from forecast.plan.plan import Phase, Plan
from storage.domain.errors import Hint, NoAnswer, Remedy
from storage.domain.times import DAY, iso
from tests.forecast.snapshots import outlook_of
from tests.prices import T0, flat


@pytest.fixture(scope="module")
def outlook():
    return outlook_of(flat("us-east-1a", 10, on_demand=32), flat("eu-west-1a", 11, on_demand=33))


def test_the_cheapest_on_demand_region_counts_the_transfer(outlook):
    def rival(job):
        (ranking,) = rank(find_market(Inquiry(outlook, Scope(), T0)).types, job, T0)
        return ranking.on_demand.offer.place.region, ranking.on_demand.cost.expected

    assert rival(Job()) == ("us-east-1", 8 * 32)
    assert rival(Job(transfer=Transfer(100, "eu-west-1"))) == ("us-east-1", 8 * 32 + 2)
    assert rival(Job(transfer=Transfer(1000, "eu-west-1"))) == ("eu-west-1", 8 * 33)


@pytest.mark.parametrize(
    ("scope", "best", "hint"),
    [
        (Scope(min_score=5), "score is 3", Hint(Remedy.LOWER_MIN_SCORE, "5")),
        (Scope(max_interruption=0.1), "band reaches 15%", Hint(Remedy.RAISE_MAX_INTERRUPTION, "10%")),
    ],
)
def test_a_limit_that_no_pool_meets_is_named_with_the_best_there_is(scope, best, hint, outlook):
    current = current_pools(outlook, scope, T0)
    pools = current.pools.with_columns(
        placement_score=pl.Series([2, 3]), interruption_high_ratio=pl.Series([0.15, 0.2])
    )

    with pytest.raises(NoAnswer, match=best) as raised:
        usable_pools(current._replace(pools=pools), scope)

    assert (raised.value.reason.code, raised.value.hint) == ("over_limit", hint)


def test_a_plan_passes_on_the_hint_for_its_missing_spot_price(outlook):
    plan = Plan([Phase("train", "p4d", nodes=1, hours=1)])

    notices = list(options(plan, phase_markets(plan, Inquiry(outlook, Scope(("p4d",)), T0 + 5 * DAY))))

    assert "are 5d old" in notices[0].message
    assert (notices[0].code, notices[0].hint) == ("rate_unknown", Hint(Remedy.ANSWER_AS_OF, iso(T0)))

"""The shipped models, and the script that makes them."""

import numpy as np
import pytest

from forecast.prices.model import encoding, shipped
from forecast.prices.model.network import Schedule
from scripts.pretrain import pretrain
from storage.domain.times import DAY, WEEK, to_datetime
from tests.prices import T0, busy_market, together


def test_the_file_is_small():
    assert shipped.FILE.stat().st_size < 500_000


def test_no_time_gets_models_that_have_seen_its_next_months():
    first = shipped.edition_at(0)
    editions = {time: shipped.edition_at(time) for time in range(T0 - 200 * WEEK, T0 + WEEK, WEEK)}

    assert all(edition.learnt_until <= time for time, edition in editions.items() if edition is not first)
    # The first learnt only from prices that begin in December 2022.
    assert to_datetime(max(time for time in editions if editions[time] is first)).isoformat() < "2022-04"
    assert editions[T0].learnt_until == first.learnt_until


@pytest.mark.slow
def test_an_edition_depends_on_no_price_after_its_date(tmp_path):
    date, market = T0 - 30 * DAY, together(*busy_market(pools=12, days=100))
    is_later = market["Timestamp"] > to_datetime(date)
    wobble = 1 + is_later.to_numpy() * np.random.default_rng(0).normal(0, 0.01, market.height)

    def editions(name, prices):
        prices.write_parquet(tmp_path / name)
        return [encoding.encode(one) for one in pretrain([tmp_path / name], [date], Schedule(20, 0.3, 0.006, 0.2))]

    _, dated, last = editions("a.parquet", market)
    _, same, other = editions("b.parquet", market.with_columns(SpotPrice=(market["SpotPrice"] * wobble).round(4)))

    assert dated == same
    assert last != other

import pytest

from storage.domain.times import DAY, HOUR, iso
from tests.prices import T0, flat, now, pool, ramping

LATEST = "best-window", "p4d", "--within", "0h", "--as-of", "latest"


def zones(result):
    return [row["availability_zone"] for row in result.rows]


@pytest.mark.parametrize(("silent_hours", "ranked"), [(47, ["us-east-1b", "us-east-1a"]), (48, ["us-east-1a"])])
def test_two_days_of_silence_withdraw_a_pool(silent_hours, ranked, load, forecast):
    load(flat("us-east-1a", 10), flat("us-east-1b", 1, T0 - silent_hours * HOUR))

    assert zones(forecast(*LATEST, "--max-age", "999d", json=True)) == ranked


def test_a_pool_withdrawn_before_the_first_collection_never_wins(aws, forecast):
    aws(flat("us-east-1a", 10, now()), flat("us-east-1b", 1, now() - 200 * DAY))
    forecast("collect", "--since", "1h")

    assert zones(forecast("best-window", "p4d", "--max-age", "999d", json=True)) == ["us-east-1a"]


def test_where_repeats_are_dropped_silence_means_unchanged(load, forecast):
    stray_repeat = pool("us-east-1c", {T0 - 2 * HOUR: 12, T0 - HOUR: 12})
    load(ramping("us-east-1a", 10, 0), pool("us-east-1b", {T0 - 20 * DAY: 1}), stray_repeat)

    result = forecast(*LATEST, json=True)

    assert zones(result)[0] == "us-east-1b"
    assert "quiet_pool" in result.codes


def test_outside_coverage_a_pool_is_only_stale(load, forecast):
    load(flat("us-west-2a", 1, T0 - 10 * DAY))
    load(flat("us-east-1a", 10))

    result = forecast(*LATEST, json=True)
    assert zones(result) == ["us-east-1a"]
    assert "stale_prices" in result.codes

    result = forecast(*LATEST, "--max-age", "11d", json=True)
    assert (zones(result)[0], result.rows[0]["price_checked_at"]) == ("us-west-2a", iso(T0 - 10 * DAY))
    assert "old_prices" in result.codes


def test_a_later_snapshot_does_not_freshen_a_pool_that_it_lacks(load, forecast):
    load(pool("us-east-1b", {T0 - 10 * DAY: 1}))
    load(pool("us-east-1a", {T0: 10}))

    assert zones(forecast(*LATEST, json=True)) == ["us-east-1a"]


def test_collecting_does_not_freshen_another_accounts_zone(aws, load, forecast):
    load(flat("us-east-1b", 1, now() - 30 * HOUR).drop("AvailabilityZoneId"))
    aws(flat("us-east-1a", 10, now()))
    forecast("collect")

    assert zones(forecast("best-window", "p4d", "--max-age", "1h", json=True)) == ["us-east-1a"]

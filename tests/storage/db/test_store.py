import polars as pl
import pytest

from storage.db.tables import coverage, on_demand
from storage.domain.frames import ON_DEMAND, RECORDS, Catalogue, PriceBatch
from storage.domain.times import DAY, HOUR
from tests.prices import P4D, T0, flat, pool


def batch(since, until, *records):
    rows = [("aws", P4D, "linux", "us-east-1", *record) for record in records]
    return PriceBatch("aws", "us-east-1", "linux", (P4D,), since, until, pl.DataFrame(rows, RECORDS, orient="row"))


def stored(store):
    return store.snapshot(9999 * DAY).records.drop("pool_id").rows()


def test_writing_twice_changes_nothing_even_with_null_keys_and_an_old_record(store):
    listing = batch(
        T0,
        T0 + HOUR,
        ("us-east-1a", "use1-az1", T0 - 200 * DAY, 1.0),
        ("us-east-1b", None, T0 + 5, 2.0),
        ("us-east-1b", None, T0 + 5, 2.0),
        (None, None, T0 + 5, 3.0),
    )

    assert store.add_collected("aws", T0, [listing]) == {"us-east-1": 3}
    assert store.add_collected("aws", T0, [listing]) == {}
    assert store.holdings().pools.height == 3


@pytest.mark.parametrize("order", [(4, 5), (5, 4)])
def test_of_two_prices_for_one_second_the_higher_counts(order, load, store):
    for price in order:
        load(pool("us-east-1a", {T0: price}))

    assert stored(store) == [(T0, 5.0)]


def test_coverage_joins_what_touches_and_keeps_holes(store):
    for since, until in [(0, 10), (30, 40), (5, 20), (20, 22), (32, 33)]:
        store.add_collected("aws", T0, [batch(T0 + since, T0 + until)])

    intervals = store.holdings().coverage.select(pl.col("since", "until") - T0).sort("since")
    assert intervals.rows() == [(0, 22), (30, 40)]


def test_records_are_not_stored_without_their_coverage(store, monkeypatch):
    monkeypatch.setattr(coverage, "add_collected", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        store.add_collected("aws", T0, [batch(T0, T0 + HOUR, ("us-east-1a", "use1-az1", T0, 1.0))])
    assert stored(store) == []


def test_an_import_that_dies_shows_nothing_and_hides_nothing(store, forecast, tmp_path, monkeypatch):
    flat("us-east-1a", 10).write_parquet(tmp_path / "file")
    monkeypatch.setattr("collector.files.checks.spool._BATCH_ROWS", 16)
    with monkeypatch.context() as patch:
        patch.setattr(on_demand, "add_history", lambda *_: 1 / 0)
        forecast("import", tmp_path / "file", status=1)
    assert stored(store) == []

    store.add_collected("aws", T0, [batch(T0, T0 + HOUR, ("us-east-1a", "use1-az1", T0, 10.0))])
    assert stored(store) == [(T0, 10.0)]

    assert forecast("import", tmp_path / "file", json=True).rows[0]["new_records"] == 30
    assert store.inventory().regions["records"].to_list() == [31]


def test_a_zone_is_its_id_whatever_an_account_calls_it(load, store):
    store.add_collected("aws", T0, [batch(T0, T0 + HOUR, ("us-east-1d", "use1-az1", T0 + 1, 9.0))])
    load(pool("us-east-1a", {T0: 10}))

    assert store.holdings().pools["availability_zone", "name_is_foreign"].rows() == [("us-east-1d", False)]
    assert stored(store) == [(T0, 10.0), (T0 + 1, 9.0)]


def test_zone_names_join_only_within_one_account(load, store):
    store.add_collected("aws", T0, [batch(T0, T0 + HOUR, ("us-east-1a", "use1-az1", T0, 9.0))])
    for time, options in [(T0, ()), (T0 + 1, ()), (T0 + 2, ("--account", "theirs"))]:
        load(pool("us-east-1a", {time: 10}).drop("AvailabilityZoneId"), options=options)

    assert store.snapshot(DAY).records.group_by("pool_id").len().sort("pool_id")["len"].to_list() == [1, 2, 1]


def test_a_cut_in_the_on_demand_price_shows_even_under_its_old_date(store):
    for now, price in [(T0, 32.7726), (T0 + DAY, 32.7726), (T0 + 2 * DAY, 21.957642), (T0 + 3 * DAY, 21.957642)]:
        listed = pl.DataFrame([("aws", "us-east-1", P4D, "linux", T0 - DAY, now, price)], ON_DEMAND, orient="row")
        store.add_collected("aws", now, catalogues=[Catalogue("aws", "", on_demand=listed)])

    def in_force(as_of):
        return store.snapshot(0, as_of).on_demand["since", "usd_per_hour"].rows()

    assert in_force(T0 + DAY + HOUR) == [(T0 - DAY, 32.7726)]
    assert in_force(None) == [(T0 + 2 * DAY, 21.957642)]
    assert store.snapshot(0).on_demand["confirmed_at"].to_list() == [T0 + 3 * DAY]


def test_a_window_opens_with_each_pools_last_record_however_old(load, store, monkeypatch):
    monkeypatch.setattr("storage.db.tables.prices._BATCH_ROWS", 2)
    ages = {
        "us-east-1a": [1, 0],
        "us-east-1b": [9, 8, 0],
        "us-east-1c": [400, 300, 0],
        "us-east-1d": [70, 60],
        "us-east-1e": [0],
    }
    for extra in (0, 0.5, 0.25):  # three prices for each second
        load(*(pool(zone, {T0 - day * DAY: day + 1 + extra for day in days}) for zone, days in ages.items()))

    found = store.snapshot(HOUR).records.group_by("pool_id", maintain_order=True).agg("usd_per_hour")["usd_per_hour"]

    assert found.to_list() == [[2.5, 1.5], [9.5, 1.5], [301.5, 1.5], [61.5], [1.5]]
    assert store.inventory().regions["records"].to_list() == [3 * 11]


@pytest.mark.parametrize("many_pools", [1, 100])
@pytest.mark.parametrize("places", [[0, 1, 2, 3, 4], [1, 2], [0, 2, 3], [4], []])
def test_only_the_wanted_pools_are_read_and_counted(store, load, fill_once, monkeypatch, many_pools, places):
    fill_once(lambda: load(*(flat(f"us-east-1{zone}", 1, days=9) for zone in "abcde")))
    everything = store.snapshot(9999 * DAY).records
    wanted = everything["pool_id"].unique().sort().gather(pl.Series(places, dtype=pl.Int64)).to_list()
    monkeypatch.setattr("storage.db.tables.prices._MANY_POOLS", many_pools)
    since = T0 - 3 * DAY + HOUR

    expected = everything.filter(pl.col("pool_id").is_in(wanted), pl.col("time") >= T0 - 3 * DAY)
    assert store.records(wanted, since, T0).rows() == expected.rows()
    assert dict(store.record_counts(wanted, since, T0).rows()) == dict.fromkeys(wanted, 3)

import polars as pl

from storage.domain.evidence import INTERRUPTED, PROBES, RUNNING, RUNS, Evidence
from storage.domain.frames import ZONES, Catalogue
from storage.domain.times import DAY, HOUR
from tests.prices import P4D, T0


def site(account):
    return "aws", P4D, "us-east-1", "us-east-1a", None, account


def runs(*rows):
    return Evidence(runs=pl.DataFrame([(*site("own"), "linux", *row) for row in rows], RUNS, orient="row"))


def test_probes_are_stored_once_and_only_our_own_names_get_ids(store):
    rows = [(*site(account), time, 8, None) for account in ("own", "import") for time in (T0 - 9 * DAY, T0, T0 + 1)]
    seen = Evidence(pl.DataFrame(rows, PROBES, orient="row"))
    zones = pl.DataFrame([("aws", "us-east-1", "us-east-1a", "use1-az6", None)], ZONES, orient="row")

    assert [store.add_evidence("import", seen, T0) for _ in range(2)] == [6, 0]
    store.add_collected("aws", T0, catalogues=[Catalogue("aws", "us-east-1", zones=zones)])

    probes = store.evidence(DAY, as_of=T0).probes.sort("account")
    assert probes.select("availability_zone_id", "account", "time").rows() == [
        ("use1-az6", "", T0),
        (None, "import", T0),
    ]


def test_a_run_keeps_its_end_and_is_still_running_before_it(store):
    for until, outcome in [(T0 + HOUR, RUNNING), (T0 + 2 * HOUR, INTERRUPTED), (T0 + 3 * HOUR, RUNNING)]:
        store.add_evidence("aws", runs(("a", T0, until, outcome)), T0)

    assert store.evidence(DAY).runs.select("until", "outcome").rows() == [(T0 + 2 * HOUR, INTERRUPTED)]
    assert store.evidence(DAY, as_of=T0 + 60).runs.select("until", "outcome").rows() == [(T0 + 60, RUNNING)]
    assert store.evidence(DAY, as_of=T0 - 1).runs.is_empty()

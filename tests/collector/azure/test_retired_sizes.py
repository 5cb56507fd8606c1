"""Azure goes on listing prices for sizes that can no longer be started."""

import pytest

from storage.domain.clouds.azure import AZURE_SIZES
from storage.domain.instance_types import without_retired
from storage.domain.times import DAY
from tests.fake_clouds.azure import item
from tests.prices import now

RETIRED, CURRENT = "Standard_NC6s_v3", "Standard_ND40rs_v2"  # both have V100s


@pytest.fixture
def ask(forecast, azure):
    azure.items = [item(size, "eastus", price, now() - DAY) for size, price in ((RETIRED, 0.3), (CURRENT, 4))]
    return lambda *words, **options: forecast(*words, "--provider", "azure", "--region", "eastus", **options)


def types(result):
    return {row["instance_type"] for row in result.rows}


@pytest.mark.parametrize("words", [["collect"], ["collect", "v100"], ["collect", "*"], ["prices", "--gpus", "1"]])
def test_it_is_not_collected_unless_named(ask, store, words):
    ask(*words)

    assert set(store.holdings().pools["instance_type"]) == {CURRENT}


def test_once_stored_it_is_advised_only_when_named(ask, forecast, azure, tmp_path):
    ask("collect", RETIRED)
    assert f"only when named in full: {RETIRED}" in ask("best-window", "v100", "--offline", status=3).err
    azure.requests.clear()
    ask("collect", "--region", "westus")
    assert RETIRED not in str([request["query"] for request in azure.requests])

    for words in (["v100"], ["standard_n*"], ["--gpus", "1"]):
        assert types(ask("best-window", *words, "--offline", json=True)) == {CURRENT}
    assert types(ask("best-window", "nc6s_v3", "--offline", json=True)) == {RETIRED}
    forecast("export", tmp_path / "all.csv", "*")
    assert RETIRED in (tmp_path / "all.csv").read_text()


def test_which_sizes_are_retired():
    retired = "NC6 NC24r NC12_Promo NC24rs_v2 NC24rs_v3 ND6s ND24rs NV12 NV6_Promo NV6s_v2 NV12s_v3 NV4as_v4"
    current = [f"Standard_{name}" for name in ["NC4as_T4_v3", "ND40rs_v2", "ND96asr_v4", "NV6ads_A10_v5", "D2s_v3"]]

    assert without_retired([*(f"Standard_{name}" for name in retired.split()), *current], ["*"]) == current
    assert len(without_retired(AZURE_SIZES, [])) == len(AZURE_SIZES) - 22

"""Rate cards, as users type them and as sellers publish them."""

import gzip
import json
import re
import shlex
from itertools import permutations

import pytest

from spotcast.config.settings import load_settings
from storage.domain.errors import BadInput
from storage.domain.times import DAY
from tests.collector.files.columns.test_no_guessing import saved_as, workbook
from tests.prices import T0

FORMS = ["csv", "json", "jsonl", "parquet", "xlsx"]
TYPED = "provider;instance_type;GPU;GPUs;GPU memory;price;date\nAcme;big;A100;8;80;14,5;2024-03-01\n"
LISTED = "Cloud,Machine Type,Price (USD/hr),Timestamp\nGoogle Cloud Platform,a2-highgpu-8g,29.5 USD/hr,2/29/2024\n"
PUBLISHED = (
    "Cloud,GPU Type,GPUs,GPU RAM,On-demand,Per-GPU,Spot,Name\n"
    "Zed,H100 (80 GB),4,320,12.00,3.00,5,quad\nYon,T4 (16),1,16,0.50,0.50,,\n"
)
GIVEN = {"date": "2024-03-01", "provider": "Acme"}
HARDWARE = "accelerator", "accelerator_count", "accelerator_memory_mib"


@pytest.fixture
def offers(tmp_path):
    def read(content, *fields, **options):
        (card := tmp_path / "card").write_bytes(content.encode() if isinstance(content, str) else content)
        flags = {f"rate_card_{name}": value for name, value in options.items()}
        found = load_settings({"rate_card": str(card), **flags}, {}).read_rate_card(card)
        return found.select(fields or ["provider", "instance_type", "usd_per_hour"]).rows()

    return read


@pytest.mark.parametrize(
    "text",
    [
        TYPED,
        f"sep=;\n{TYPED}",
        f"Our GPU quotes, by provider;;\n\n{TYPED};;;\n# the end",
        f"{TYPED}# Acme;old;A100;8;80;3;2024-03-01\n{TYPED.splitlines()[0]}\n",
        TYPED.replace("A100;8", "\uff21\uff11\uff10\uff10;\uff18"),
        TYPED.replace("GPU memory", '"GPU\nmemory"'),
        TYPED.replace("14,5", "14.5").replace(";", ", "),
        TYPED.replace("provider;instance_type", "vendor;name").replace("date", "as of").replace("big", "\xa0big"),
    ],
)
def test_a_typed_card(offers, text):
    assert offers(text.encode("utf-16"), "*") == [("acme", "big", None, "A100", 8, 81920, 14.5, T0)]


@pytest.mark.parametrize(
    "content",
    [
        *(saved_as(form, LISTED) for form in FORMS),
        gzip.compress(f"sep=,\nQuotes,2024\n\n{LISTED}".encode("utf-16")),
        f"```\n{LISTED}```\n",
        workbook(Notes=[["Cloud prices"]], Card=[line.split(",") for line in LISTED.splitlines()]),
    ],
    ids=lambda content: "",
)
def test_a_card_takes_the_forms_of_an_import(offers, content):
    fields = "provider", "instance_type", "usd_per_hour", "price_checked_at"

    assert offers(content, *fields) == [("gcp", "a2-highgpu-8g", 29.5, T0 - DAY)]


@pytest.mark.parametrize("note", ['"best" offer', '"quote\n#1234"'])
def test_notes_hide_no_row(offers, note):
    card = f'provider,type,price,date,note\n# "a comment\na,big,9,2024-01-01,{note}\na,cheap,1,2024-01-01,rack 19"\n'

    assert offers(card, "instance_type") == [("big",), ("cheap",)]


def test_a_private_quote_keeps_its_name(offers):
    assert offers(LISTED.replace("Google Cloud Platform", "GCP-committed"), "provider") == [("gcp-committed",)]


@pytest.mark.parametrize("form", FORMS)
def test_a_published_list_needs_only_a_date(offers, form):
    assert offers(saved_as(form, PUBLISHED), "*", date="2024-03-01") == [
        ("zed", "quad", None, "H100", 4, 81920, 12, T0),
        ("yon", "1x T4 (16)", None, "T4", 1, 16384, 0.5, T0),
    ]


def test_what_is_given_fills_only_gaps(offers):
    card = "provider,type,price,date\nzed,big,2,2024-02-29\n,small,1,\n"

    assert offers(card, "provider", "price_checked_at", **GIVEN) == [("zed", T0 - DAY), ("acme", T0)]


@pytest.mark.parametrize(
    ("card", "columns"),
    [
        ("GPU,Price\n8x H100 SXM 80GB,$20.00/hr\nB200,Contact us\nL4,0.00\n", []),
        ("GPU,GPUs,VRAM/GPU,PRICE/GPU/HR*\nNVIDIA H100 SXM,8,80 GB,$2.50\n", []),
        ("gpu_model,num_gpus,usd_per_gpu_hour\nH100-80GB,8x,2.5\n", []),
        ("GPU,Count,Price (per GPU)\nH100 80GB,8,2.5\n", []),
        ("GPU,Price\nH100 80GB x8,$2.50 / GPU / hr\n", []),
        ("GPU,Price,Basis\n8xH100 80GB,2.5,gpu_hour\n", []),
        ("| GPUs | Cost/GPU/hr | Total Cost/hr |\n|---|---|---|\n| 8x H100 80GB | $2.49 | **$20** |\n", []),
        ("Name,Price,SpotPrice\ngpu_8x_h100_80gb,20,7\n", []),
        ("GPU,GPUs,GPU memory (MiB),price,currency\nHGX H100,8,81920,20,US Dollar\n", []),
        ("GPU,GPUs,VRAM,price\nH100,8,640 GB,20\n", ["total-gpu-memory=VRAM"]),
        ("Model,GPUs,Price\nH100 80GB,8 GPUs,20\n", []),
        ("Prices per GPU-hour\nGPU,Rate\n8x H100 80GB,2.5\n", ["price-per-gpu=Rate"]),
        ("Modell;Anzahl;Preis\nH100 80GB;8;2,50\n", ["gpu=Modell,gpus=2", "price-per-gpu=Preis"]),
        ('[{"gpu": "8x H100 80GB", "each": 2.5}]', ["price-per-gpu=each"]),
    ],
)
def test_ways_to_write_eight_gpus_for_twenty_dollars(offers, card, columns):
    assert offers(card, *HARDWARE, "usd_per_hour", column=columns, **GIVEN) == [("H100", 8, 81920, 20)]


def test_a_price_per_gpu_with_no_machine_is_for_one(offers):
    assert offers("GPU,Price per GPU\nH100 SXM,3\nH100 PCIe,2\n", **GIVEN) == [
        ("acme", "1x H100 SXM", 3),
        ("acme", "1x H100 PCIe", 2),
    ]


@pytest.mark.parametrize("rows", list(permutations(["big,on_demand,24", "big,reserved 36 months,16", "big,spot,9"])))
def test_of_three_tiers_on_demand_counts_in_any_order(offers, rows):
    assert offers("\n".join(["type,pricing_type,price", *rows]), **GIVEN) == [("acme", "big", 24)]


@pytest.mark.parametrize(
    "card",
    [
        "type,price,option\nbig,24,On-Demand\nsmall,9,Preemptible\n",
        "type,price,is_spot\nbig,24,no\nsmall,9,yes\n",
        "type,price,tier\nbig,24,non-preemptible\nsmall,9,Community (interruptible)\n",
        "name,type,price\nbig,on-demand,24\nbig,spot,9\n",
        "type,price\nbig,24\nbig-spot,9\n",
        json.dumps({"on_demand": [{"type": "big", "price": 24}], "spot": [{"type": "small", "price": 9}]}),
    ],
)
def test_a_spot_row_is_no_offer(offers, card):
    assert offers(card, **GIVEN) == [("acme", "big", 24)]


def test_other_tiers_and_namesakes_are_named_apart(offers):
    tiers = "type,tier,price\nbig,Secure,3\nbig,Community,2\nhuge,1 year,9\n"
    namesakes = "type,gpu,gpus,price\nn1,V100,1,3\nn1,T4,2,2\n"

    assert offers(tiers, **GIVEN) == [("acme", "big (secure)", 3), ("acme", "big (community)", 2)]
    assert offers(namesakes, "instance_type", **GIVEN) == [("n1 (1x V100)",), ("n1 (2x T4)",)]


def test_rows_that_differ_only_in_price_are_refused_with_both_lines(offers):
    card = "type,host,price\nbig,a,24\nbig,b,16\n"

    with pytest.raises(BadInput, match=r"line 3: .* 16 here, and 24 at line 2.*--rate-card-column tier=NAME"):
        offers(card, **GIVEN)
    assert offers(card, "instance_type", column=["tier=host"], **GIVEN) == [("big (a)",), ("big (b)",)]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is no rate card: it is empty"),
        ("2024-03-01,p5.48xlarge,us-east-1,9.5\n", "is no rate card"),
        (f"All prices are per GPU\n{TYPED}", "column price-per-gpu=price, or else --rate-card-column price=price"),
        (TYPED.replace(";", ","), "line 2: the row has more than 7 cells"),
        (TYPED.replace("GPUs", "usd_per_hour"), "--rate-card-column price=usd_per_hour or"),
        (TYPED.replace("14,5", ""), "none of its rows has a fixed price"),
        (TYPED.replace("14,5", "1-2"), "line 2: the price '1-2'"),
        (TYPED.replace("14,5", "#REF!"), "line 2: the price '#REF!'"),
        (TYPED.replace(";8;", ";many;"), "line 2: 'many' is not a number"),
        (TYPED.replace("big", '"big'), "card, line 2: a quote"),
        (TYPED.replace(";80;", ";640;"), "that much memory.* --rate-card-column 'total-gpu-memory=GPU memory'"),
        (LISTED.replace("2/29", "2/3"), "line 2: .* order of day and month.* --rate-card-date"),
        (LISTED.replace("USD/hr)", "EUR)"), "US dollars an hour"),
        (LISTED.replace("Price (USD/hr)", "SpotPrice"), "no column holds a fixed price"),
        (LISTED.replace("USD/hr)", "spot)"), "no column holds a fixed price"),
        ("provider,type,price,date,currency\nacme,big,2,2024-03-01,EUR\n", "not USD"),
        ("provider,type,price,date,unit\nacme,big,2,2024-03-01,month\n", "the unit is 'month'"),
        ("provider,type,price,date,unit\nacme,big,2,2024-03-01,per GPU\n", "--rate-card-column gpus=NAME"),
        ("provider,type,gpu,price,date\ngcp,a2-highgpu-8g,,6,2024-03-01\ngcp,,A100,23,2024-03-01\n", "priced apart"),
        (workbook(Old=[["provider", "price"]], New=[["provider", "price"]]), "'New', 'Old' could each be"),
        ('{"list": [{"type": "a", "price": 2}], "ours": [{"type": "a", "price": 1}]}', "'list', 'ours' could each be"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_refused_card(offers, content, complaint):
    with pytest.raises(BadInput, match=complaint):
        offers(content)


def test_a_spot_column_is_refused_even_if_named(offers):
    with pytest.raises(BadInput, match="no column holds a fixed price"):
        offers(PUBLISHED, column=["price=Spot"], **GIVEN)


def test_the_limit(offers, monkeypatch):
    monkeypatch.setattr("collector.files.context.MOST_CARD_ROWS", 1)

    with pytest.raises(BadInput, match="which is the limit"):
        offers(PUBLISHED, **GIVEN)


def test_the_hint_is_worded_for_where_the_card_was_named(tmp_path):
    (card := tmp_path / "card.csv").write_text(PUBLISHED)
    (config := tmp_path / "config.toml").write_text("rate_card = 'card.csv'\n")

    with pytest.raises(BadInput, match=r"SPOTCAST_RATE_CARD_DATE=\d"):
        load_settings({}, {"SPOTCAST_RATE_CARD": str(card)}).read_rate_card(card)
    with pytest.raises(BadInput, match="in the config file") as refusal:
        load_settings({"config": config}, {}).read_rate_card(card)
    config.write_text(config.read_text() + re.findall("`(.*)`", str(refusal.value))[0])
    assert load_settings({"config": config}, {}).read_rate_card(card).height == 2


def test_following_the_hints_of_compare(forecast, tmp_path):
    (card := tmp_path / "card.csv").write_text("GPU,Tier,Price/GPU/hr\n8x H100,On demand,$3\n8x H100,Spot,$1\n")
    command = "compare", "zed", "--offline", "--rate-card", card

    hints = re.findall(r"--rate-card-\w+ [\w-]+", forecast(*command, status=2).err)

    (row,) = forecast(*command, *shlex.split(" ".join(hints).replace("NAME", "Zed")), json=True).rows
    assert (row["provider"], row["purchase"], row["usd_per_hour"]) == ("zed", "fixed", 24)


BIG = "name,gpu,gpus,price\nbig,H100,8,{}\n"


@pytest.mark.parametrize("other", ["Spot", "Preemptible instances", "Reserved 1 year"])
def test_a_sections_title_gives_its_rows_their_market(offers, other):
    on_demand, cheaper = f"On-demand\n{BIG.format(24)}", f"{other}\n{BIG.format(8).replace('big', 'big-s')}"

    for card in (f"{on_demand}\n{cheaper}", f"{cheaper}\n{on_demand}"):
        assert offers(card, **GIVEN) == [("acme", "big", 24)]


@pytest.mark.parametrize("remark", ["On-demand and spot prices", "Spot prices are given on request"])
def test_a_remark_gives_no_market(offers, remark):
    assert offers(f"{remark}\n{BIG.format(24)}", **GIVEN) == [("acme", "big", 24)]


def test_fields_around_a_cards_records_are_its_title(offers):
    rows = {"offers": [{"name": "big", "gpu": "H100", "gpus": 8, "price": 2.5}]}
    per_gpu = json.dumps(rows | {"unit": "USD per GPU-hour"})

    with pytest.raises(BadInput, match="none of its rows has a fixed price"):
        offers(json.dumps(rows | {"pricing": "spot"}), **GIVEN)
    with pytest.raises(BadInput, match="price-per-gpu=price"):
        offers(per_gpu, **GIVEN)
    assert offers(per_gpu, column="price-per-gpu=price", **GIVEN) == [("acme", "big", 20)]


@pytest.mark.parametrize(
    ("heading", "none", "term"),
    [("contract", "", "36 months"), ("min_commitment", "", "36 months"), ("term_months", 0, 36)],
)
def test_a_rate_with_a_term_is_no_offer_for_a_day(offers, heading, none, term):
    committed = f"name,gpu,gpus,price,{heading}\nbig,H100,8,9,{term}\n"

    assert offers(f"{committed}small,H100,1,3,{none}\n", **GIVEN) == [("acme", "small", 3)]
    assert offers(committed, **GIVEN) == [("acme-36-months", "big", 9)]


def test_a_json_card_past_the_limit_is_refused_before_its_end_is_read(offers, monkeypatch):
    monkeypatch.setattr("collector.files.context.MOST_CARD_ROWS", 10)
    monkeypatch.setattr("collector.files.formats.records.CHUNK_RECORDS", 20)
    whole = json.dumps({"offers": [{"name": f"m{n}", "price": 2} for n in range(5000)]}, indent=1)

    with pytest.raises(BadInput, match="over 10 rows"):
        offers(whole[:-20], **GIVEN)


def test_a_long_title_is_read_to_its_end(offers):
    with pytest.raises(BadInput, match="prices per GPU"):
        offers(f"{'Terms apply. ' * 20}Prices are per GPU\n{BIG.format(3)}", **GIVEN)

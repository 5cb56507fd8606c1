"""Facts about Azure that its price API doesn't give."""

from storage.domain.clouds.provider import (
    AFRICA,
    ARM,
    ASIA_PACIFIC,
    CANADA,
    EU,
    EUROPE,
    MIB_PER_GIB,
    MIDDLE_EAST,
    NORTH_AMERICA,
    SOUTH_AMERICA,
    UK,
    US,
    Provider,
    Size,
    places_of,
    series,
)
from storage.domain.times import DAY

AZURE = "azure"

_REGIONS = [
    (US, "America/New_York", "eastus eastus2 usgovvirginia"),
    (US, "America/Chicago", "centralus northcentralus southcentralus usgovtexas"),
    (US, "America/Denver", "westcentralus"),
    (US, "America/Phoenix", "westus3 usgovarizona"),
    (US, "America/Los_Angeles", "westus westus2"),
    (CANADA, "America/Toronto", "canadacentral canadaeast"),
    (NORTH_AMERICA, "America/Mexico_City", "mexicocentral"),
    (SOUTH_AMERICA, "America/Sao_Paulo", "brazilsouth brazilsoutheast"),
    (SOUTH_AMERICA, "America/Santiago", "chilecentral"),
    (EU, "Europe/Dublin", "northeurope"),
    (EU, "Europe/Amsterdam", "westeurope"),
    (EU, "Europe/Brussels", "belgiumcentral"),
    (EU, "Europe/Paris", "francecentral francesouth"),
    (EU, "Europe/Berlin", "germanywestcentral germanynorth"),
    (EU, "Europe/Vienna", "austriaeast"),
    (EU, "Europe/Copenhagen", "denmarkeast"),
    (EU, "Europe/Rome", "italynorth"),
    (EU, "Europe/Madrid", "spaincentral"),
    (EU, "Europe/Warsaw", "polandcentral"),
    (EU, "Europe/Stockholm", "swedencentral swedensouth"),
    (UK, "Europe/London", "uksouth ukwest"),
    (EUROPE, "Europe/Zurich", "switzerlandnorth switzerlandwest"),
    (EUROPE, "Europe/Oslo", "norwayeast norwaywest"),
    (MIDDLE_EAST, "Asia/Jerusalem", "israelcentral"),
    (MIDDLE_EAST, "Asia/Qatar", "qatarcentral"),
    (MIDDLE_EAST, "Asia/Dubai", "uaenorth uaecentral"),
    (AFRICA, "Africa/Johannesburg", "southafricanorth southafricawest"),
    (ASIA_PACIFIC, "Asia/Kolkata", "centralindia southindia westindia jioindiacentral jioindiawest"),
    (ASIA_PACIFIC, "Asia/Singapore", "southeastasia"),
    (ASIA_PACIFIC, "Asia/Kuala_Lumpur", "malaysiawest"),
    (ASIA_PACIFIC, "Asia/Jakarta", "indonesiacentral"),
    (ASIA_PACIFIC, "Asia/Hong_Kong", "eastasia"),
    (ASIA_PACIFIC, "Asia/Tokyo", "japaneast japanwest"),
    (ASIA_PACIFIC, "Asia/Seoul", "koreacentral koreasouth"),
    (ASIA_PACIFIC, "Australia/Sydney", "australiaeast australiacentral australiacentral2"),
    (ASIA_PACIFIC, "Australia/Melbourne", "australiasoutheast"),
    (ASIA_PACIFIC, "Pacific/Auckland", "newzealandnorth"),
]

# Azure's prices come with no details of hardware, so these are also the sizes that are collected by default.
# Each has its GPUs, vCPUs and GiB of RAM. An r in a name stands for InfiniBand.
_CURRENT_SIZES = {
    **series(
        "Standard_NC{}as_T4_v3",
        "T4",
        16 * MIB_PER_GIB,
        {"4": Size(1, 4, 28), "8": Size(1, 8, 56), "16": Size(1, 16, 110), "64": Size(4, 64, 440)},
    ),
    **series(
        "Standard_NV{}s_A10_v5",
        "A10",
        24 * MIB_PER_GIB,
        {
            "6ad": Size(1 / 6, 6, 55),
            "12ad": Size(1 / 3, 12, 110),
            "18ad": Size(0.5, 18, 220),
            "36ad": Size(1, 36, 440),
            "36adm": Size(1, 36, 880),
            "72ad": Size(2, 72, 880),
        },
    ),
    **series(
        "Standard_NV{}s_V710_v5",
        "Radeon Pro V710",
        24 * MIB_PER_GIB,
        {
            "4ad": Size(1 / 6, 4, 16),
            "8ad": Size(1 / 3, 8, 32),
            "12ad": Size(0.5, 12, 64),
            "24ad": Size(1, 24, 128),
            "28adm": Size(1, 28, 160),
        },
    ),
    **series(
        "Standard_NC{}ads_A100_v4",
        "A100",
        80 * MIB_PER_GIB,
        {"24": Size(1, 24, 220), "48": Size(2, 48, 440), "96": Size(4, 96, 880)},
    ),
    **series(
        "Standard_{}s_H100_v5",
        "H100",
        94 * MIB_PER_GIB,
        {"NC40ad": Size(1, 40, 320), "NCC40ad": Size(1, 40, 320), "NC80adi": Size(2, 80, 640)},
    ),
    **series(
        "Standard_NC{}s_xl_RTXPRO6000BSE_v6",
        "RTX PRO 6000",
        96 * MIB_PER_GIB,
        {
            "24ld": Size(0.25, 24, 72),
            "36ld": Size(0.25, 36, 72),
            "36d": Size(0.25, 36, 132),
            "72ld": Size(0.5, 72, 132),
            "72d": Size(0.5, 72, 264),
            "144ld": Size(1, 144, 264),
            "144d": Size(1, 144, 516),
            "288ld": Size(2, 288, 516),
            "288d": Size(2, 288, 1032),
        },
    ),
    **series("Standard_ND{}_v2", "V100", 32 * MIB_PER_GIB, {"40rs": Size(8, 40, 672, efa=True)}),
    **series("Standard_ND{}_v4", "A100", 40 * MIB_PER_GIB, {"96asr": Size(8, 96, 900, efa=True)}),
    **series(
        "Standard_ND{}_A100_v4",
        "A100",
        80 * MIB_PER_GIB,
        {"96ams": Size(8, 96, 1900), "96amsr": Size(8, 96, 1900, efa=True)},
    ),
    **series(
        "Standard_ND{}_H100_v5",
        "H100",
        80 * MIB_PER_GIB,
        {"96is": Size(8, 96, 1900), "96isr": Size(8, 96, 1900, efa=True)},
    ),
    **series("Standard_ND{}_H200_v5", "H200", 141 * MIB_PER_GIB, {"96isr": Size(8, 96, 1850, efa=True)}),
    **series(
        "Standard_ND{}_MI300X_v5",
        "MI300X",
        192 * MIB_PER_GIB,
        {"96is": Size(8, 96, 1850), "96isr": Size(8, 96, 1850, efa=True)},
    ),
    **series("Standard_ND{}_NDR_GB200_v6", "GB200", 192 * MIB_PER_GIB, {"128isr": Size(4, 128, 900, efa=True)}, ARM),
    **series("Standard_ND{}_GB300_v6", "GB300", 288 * MIB_PER_GIB, {"128isr": Size(4, 128, 864, efa=True)}, ARM),
}
# Sizes that are retired or were a preview. Azure still lists their prices, though none can be started.
_FORMER_SIZES = {
    **series(
        "Standard_NC{}s_v3",
        "V100",
        16 * MIB_PER_GIB,
        {"6": Size(1, 6, 112), "12": Size(2, 12, 224), "24": Size(4, 24, 448), "24r": Size(4, 24, 448, efa=True)},
    ),
    **series(
        "Standard_NV{}s_v3",
        "M60",
        8 * MIB_PER_GIB,
        {"12": Size(1, 12, 112), "24": Size(2, 24, 224), "48": Size(4, 48, 448)},
    ),
    **series(
        "Standard_NV{}as_v4",
        "MI25",
        16 * MIB_PER_GIB,
        {"4": Size(0.125, 4, 14), "8": Size(0.25, 8, 28), "16": Size(0.5, 16, 56), "32": Size(1, 32, 112)},
    ),
    **series(
        "Standard_NC{}s_xl_RTXPRO6000BSE_v6",
        "RTX PRO 6000",
        96 * MIB_PER_GIB,
        {
            "16ld": Size(0.25, 16, 64),
            "32ld": Size(0.25, 32, 64),
            "32d": Size(0.25, 32, 128),
            "64ld": Size(0.5, 64, 128),
            "64d": Size(0.5, 64, 256),
            "128ld": Size(1, 128, 256),
            "128d": Size(1, 128, 512),
            "256ld": Size(2, 256, 512),
            "256d": Size(2, 256, 1024),
            "320ld": Size(2, 320, 640),
            "320d": Size(2, 320, 1280),
        },
    ),
}
AZURE_SIZES = _CURRENT_SIZES | _FORMER_SIZES
# Those, and the series that went before them: NC, NCv2, ND, NV and NVv2. It matches whole names in lower case.
RETIRED_SHAPE = "|".join(
    [*map(str.lower, _FORMER_SIZES), r"standard_n[cdv]\d{1,2}r?s?(?:_promo)?", r"standard_n[cv]\d+r?s_v2"]
)

PROVIDER = Provider(
    AZURE,
    "Azure",
    # Its prices change about monthly, and a family can be missing from its replies for days.
    max_age=14 * DAY,
    is_polled=True,
    is_stepwise=True,
    places=places_of(AZURE, _REGIONS),
    region_shape=r"[a-z]+\d*",
    # Government clouds, and sites inside a carrier's network.
    # Those that end in euap, stg or stage are where Microsoft tries out its updates.
    restricted_shape=r"us(?:gov|dod|nat|sec)|att|sgx|jio|verizon|vodafone|.*(?:euap|stg|stage)$",
    known_types=AZURE_SIZES,
    type_shape=r"standard_.*",
    type_prefix="standard_",
    accelerator_shape=r"standard_n[cdgv]",
)

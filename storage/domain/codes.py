"""The code of every notice, with its meaning. Scripts act on codes, so a released one never changes."""

from enum import StrEnum


class Code(StrEnum):
    """What a notice is about. `make docs` lists these in docs/reference/warnings.md."""

    meaning: str

    def __new__(cls, value: str, meaning: str) -> "Code":
        code = str.__new__(cls, value)
        code._value_, code.meaning = value, meaning
        return code

    # Prices that are missing or in doubt
    NO_PRICES = "no_prices", "No prices are stored, at all or of what was asked for"
    UNKNOWN_TYPE = "unknown_type", "No such type is known or stored"
    TYPE_NOT_OFFERED = "type_not_offered", "The allowed regions have no spot prices of the type"
    STALE_PRICES = "stale_prices", "Pools were left out, as older than the limit on age"
    WITHDRAWN = "withdrawn", "Pools were left out, as no longer offered"
    OLD_PRICES = "old_prices", "Old prices were used all the same"
    IMPLAUSIBLE_PRICE = "implausible_price", "A price jumped unlike the market's other moves"
    QUIET_POOL = "quiet_pool", "A pool has had no record for over two days"
    ON_DEMAND_UNKNOWN = "on_demand_unknown", "No recent on-demand price is known"
    ON_DEMAND_FROM_CARD = "on_demand_from_card", "On-demand prices come from the rate card"
    CARD_DATED_LATER = "card_dated_later", "Rate card rows of a later date were left out"
    SAGEMAKER_NAME = "sagemaker_name", "EC2's prices stand in for SageMaker's"
    PUBLIC_PRICES = "public_prices", "The prices are from the public catalogue"
    SIMULATED = "simulated", "The prices are made up"

    # Forecasts and history
    THIN_HISTORY = "thin_history", "There are too few past moves to learn a forecast from"
    SHORT_HISTORY = "short_history", "The history is too short for the period asked about"
    BEYOND_HORIZON = "beyond_horizon", "Past 14 days the price is held flat, and only its range widens"
    LATER_MODELS = "later_models", "The shipped models learnt from later years than those asked about"
    COVERAGE_GAP = "coverage_gap", "The stored history has gaps"
    FEW_ORIGINS = "few_origins", "A backtest could use fewer origins than were asked for"
    FEW_SCORES = "few_scores", "There are too few days of scores for capacity by hour"

    # Places and hardware
    NO_ALLOWED_POOL = "no_allowed_pool", "Nothing passes the limits on place"
    UNKNOWN_REGION = "unknown_region", "A region that was named is not known"
    UNKNOWN_ZONE = "unknown_zone", "A zone that was named is not known, or has no price"
    UNKNOWN_AREA = "unknown_area", "A region was left out, since its area is unknown"
    NEW_REGION = "new_region", "A region was kept that is newer than the built-in tables"
    RESTRICTED_REGION = "restricted_region", "A government, carrier or sovereign region was left out"
    OPT_IN_REGION = "opt_in_region", "The advised region must first be enabled in an account"
    TYPE_NOT_IN_ZONE = "type_not_in_zone", "A zone that was named has none of the types"
    IMPORTED_ZONE_NAME = "imported_zone_name", "A zone's name is from a file, and may not be yours"
    UNKNOWN_ACCOUNT = "unknown_account", "Nothing was collected with these AWS settings"
    REQUIREMENT_UNMET = "requirement_unmet", "No type has the hardware that was asked for"
    HARDWARE_UNKNOWN = "hardware_unknown", "Types were left out, since their hardware is unknown"
    ACCELERATORS_UNKNOWN = "accelerators_unknown", "A type's accelerators are unknown"
    SPECS_UNKNOWN = "specs_unknown", "A type's specs were never collected"
    SLOW_NETWORK = "slow_network", "Many nodes lack fast networking"
    NETWORK_UNKNOWN = "network_unknown", "Whether the nodes have fast networking is unknown"

    # The advice
    OVER_LIMIT = "over_limit", "Nothing meets a limit on price, budget, deadline or evidence"
    BUDGET_UNCHECKED = "budget_unchecked", "The budget was checked against a cost with no range"
    DEADLINE_READ = "deadline_read", "How a deadline in words was read"
    LATE = "late", "The job can no longer meet its deadline"
    SPIKE_RISK = "spike_risk", "The advised pool's price may well rise by 10% within 72 hours"
    POOR_CAPACITY = "poor_capacity", "The advised pool's band or score is poor"
    OVER_QUOTA = "over_quota", "The advice can't be followed until a quota is raised"
    CHEAPER_OVER_QUOTA = "cheaper_over_quota", "A higher quota would open a cheaper offer"
    QUOTA_UNKNOWN = "quota_unknown", "No quota that was read covers the advised pool"
    SCORED_FOR_FEWER = "scored_for_fewer", "The placement scores are for fewer nodes than the job's"
    EVIDENCE_UNKNOWN = "evidence_unknown", "Pools with no band or score were kept despite a limit"
    NO_EVIDENCE = "no_evidence", "No evidence of availability is stored"
    AVAILABILITY_UNKNOWN = "availability_unknown", "The all-in cost rests on other places' evidence"
    OLD_EVIDENCE = "old_evidence", "The all-in cost rests on evidence over two weeks old"
    FALLBACK_UNPRICED = "fallback_unpriced", "The all-in cost is for a job that can't go on demand"
    RARE_CHECKPOINTS = "rare_checkpoints", "Most work would be lost before it is saved"
    POOL_UNPRICED = "pool_unpriced", "The pool that the job runs in has no current price"
    BLOCKS_NOT_ASKED = "blocks_not_asked", "Capacity Blocks were wanted, and not asked for"
    BLOCKS_UNKNOWN = "blocks_unknown", "A region didn't say which blocks it has"
    BLOCKS_NOT_IN_USD = "blocks_not_in_usd", "Blocks in another currency were not compared"
    TYPES_LEFT_OUT = "types_left_out", "A report covers only some of the types"

    # Comparisons and plans
    THROUGHPUT_UNKNOWN = "throughput_unknown", "A type has no throughput, and so no run time"
    THROUGHPUT_ASSIGNED = "throughput_assigned", "A family's throughput is taken to be one size's"
    THROUGHPUT_UNUSED = "throughput_unused", "A throughput is for a type that is not compared"
    LINEAR_SCALING = "linear_scaling", "Throughput is taken to grow in step with the nodes"
    SAME_SPEED_ASSUMED = "same_speed_assumed", "A card's machine is taken to be as fast as the type"
    RATE_UNKNOWN = "rate_unknown", "A way to buy has no price for some phase"
    RESERVED_UNKNOWN = "reserved_unknown", "No Reserved rates are known for the plan"
    SEVERAL_REGIONS = "several_regions", "The phases run in more than one region"
    SPOT_NOT_CHEAPEST = "spot_not_cheapest", "Another way to buy the plan costs less than spot"
    SPOT_SAVES_LITTLE = "spot_saves_little", "Spot saves under 5% on the plan's compute"
    SPOT_STALLED = "spot_stalled", "The plan is unlikely to finish on spot"
    INTERRUPTIONS_NOT_COUNTED = "interruptions_not_counted", "Spot is costed with no time lost"
    WRITTEN = "written", "The example plan was written"

    # Launchers
    LAUNCHER = "launcher", "What the launcher's format can't express"
    LAUNCH_DIFFERS = "launch_differs", "The document is for the next best purchase"
    LAUNCH_EARLY = "launch_early", "The advice is to wait, and a launcher starts at once"
    LAUNCH_NEEDLESS = "launch_needless", "The advice is to stay, so the document is for a restart"
    LAUNCH_MAY_BE_LATE = "launch_may_be_late", "Left alone, the document may miss the deadline"

    # The month's spend
    JOB_UNPRICED = "job_unpriced", "Some of a job's hours have no price"
    JOB_NOT_SEEN = "job_not_seen", "None of a job's instances was seen in the account"
    JOB_OUTSIDE_AREA = "job_outside_area", "A job runs outside its own area"
    USAGE_INCOMPLETE = "usage_incomplete", "Some of the account's events have not been read"
    LAUNCH_MISSED = "launch_missed", "CloudTrail doesn't say what some calls launched"
    JOB_LATE = "job_late", "A watched job can no longer meet its deadline"
    JOB_UNPLACED = "job_unplaced", "No place with a current price can take a watched job"
    ENDS_UNCLEAR = "ends_unclear", "Some runs count only as launches, since their ends are no fair sample"
    END_NOT_SEEN = "end_not_seen", "The end of some instances was not seen"
    SOURCES_DISAGREE = "sources_disagree", "Two counts of the month's hours are far apart"
    BLOCK_PRICE_UNKNOWN = "block_price_unknown", "Hours in a block count at the on-demand price"
    UNKNOWN_EVENTS = "unknown_events", "Events of an unknown shape were skipped"

    # Collecting
    NOT_COLLECTED = "not_collected", "Collecting failed just now, so stored prices were used"
    NO_CREDENTIALS = "no_credentials", "No credentials for the cloud were found"
    COLLECTION_FAILED = "collection_failed", "The last collection failed, wholly or in some regions"
    REGION_FAILED = "region_failed", "Why collecting failed in some regions"
    REGIONS_MISSING = "regions_missing", "Some allowed regions have no current prices or types"
    REGIONS_UNAVAILABLE = "regions_unavailable", "The account's regions could not be listed"
    SOURCE_UNAVAILABLE = "source_unavailable", "An optional source failed, or needs an account"
    SINCE_CUT = "since_cut", "The source keeps less history than was asked for"
    NOT_SCORED = "not_scored", "Some types got no placement score"
    UNUSABLE_RECORDS = "unusable_records", "Records that can't be read were left out"
    CHECK_FAILED = "check_failed", "A required check of the setup failed"

    # Importing and exporting
    FILE_REFUSED = "file_refused", "A file was refused, and nothing of it was stored"
    NOT_PRICE_FILES = "not_price_files", "Files with no data were passed over"
    EMPTY_FILE = "empty_file", "A file holds no records"
    BAD_ROWS = "bad_rows", "Bad rows were skipped or left out"
    ROWS_LEFT_OUT = "rows_left_out", "A part of the file was not read"
    PRICE_IGNORED = "price_ignored", "A second column of prices was not read"
    PRICES_CLASH = "prices_clash", "A pool has several prices for one second"
    ODD_TYPES = "odd_types", "Some names are not shaped like instance types"
    ODD_REGIONS = "odd_regions", "A region is new, or misspelt"
    ODD_PRODUCTS = "odd_products", "A product is new"
    PRODUCT_ASSUMED = "product_assumed", "Rows without a product were read as Linux"
    UTC_ASSUMED = "utc_assumed", "Times without an offset were read as UTC"
    REPEATED_HOUR = "repeated_hour", "A time that the clocks showed twice was read as the earlier"
    NO_ZONE = "no_zone", "Rows without a zone became one series for each region"
    REGION_SILENT = "region_silent", "A region's records end long before the file does"
    EXPORT_CHANGED = "export_changed", "An export is incomplete, or was edited"
    COUNTS_ASSUMED = "counts_assumed", "Each row was read as a request for one instance"
    YES_OR_NO = "yes_or_no", "Yes or no was read as all that were requested, or fewer"
    AVAILABILITY_IGNORED = "availability_ignored", "A file's counts of instances were not read"
    AVAILABILITY_MISSING = "availability_missing", "An export's availability file is missing"
    AVAILABILITY_REMOVED = "availability_removed", "An earlier export's availability file was deleted"
    OTHER_ACCOUNTS = "other_accounts", "Other accounts' probes and runs were not exported"

    # The daemon and the MCP server
    BAD_REQUEST = "bad_request", "The request is wrong"
    UNAVAILABLE = "unavailable", "The daemon can't answer just now"
    DAEMON_FAILING = "daemon_failing", "One of the daemon's steps failed at its last try"
    TRUNCATED = "truncated", "Rows were left out of a result that was too long"


# These say what was done or how, and so are notes and not warnings.
NOTES = frozenset({Code.WRITTEN, Code.DEADLINE_READ, Code.LAUNCHER, Code.PUBLIC_PRICES})

"""Words the remedies that `storage` and `forecast` suggest, in terms of this program's flags and commands."""

from storage.domain.errors import Notice, Remedy, SpotcastError

# `{}` is the hint's value.
WORDING = {
    Remedy.CHOOSE_DATABASE: "To use another database, give --db.",
    Remedy.IMPORT_FILE: "Choose another --db. To load a price file, use `forecast import`.",
    Remedy.IMPORT_INSTEAD: "To load an export or another price file, use `forecast import`.",
    Remedy.RESTORE_BACKUP: (
        "Put a backup in its place with `forecast restore FILE`, which keeps the damaged one. "
        "With no backup, `forecast export` may still save the prices, to import into a new --db."
    ),
    Remedy.NAME_PROVIDER: "See --provider {}.",
    Remedy.NAME_TYPES: "`forecast report` takes up to {} types by name.",
    Remedy.CHOOSE_PRODUCT: "Choose with --product.",
    Remedy.EASE_REQUIREMENT: "Ask for less, and spread the job with --nodes. `forecast types` shows what there is.",
    Remedy.COLLECT_SPECS: "`forecast types` fetches specs: with an account, or all but networks with --public.",
    Remedy.ALLOW_LOCAL_ZONES: "To allow those, add --local-zones.",
    Remedy.ALLOW_LOCAL_ZONES_OR_NAME_PROVIDER: "To allow those, add --local-zones. Or see --provider {}.",
    Remedy.COLLECT: "`forecast collect` fetches them.",
    Remedy.RETRY_COLLECTION: "`forecast status` says why, and `forecast collect` tries again.",
    Remedy.COLLECT_RESERVED_RATES: "With an account, `forecast collect` fetches {}'s rates.",
    Remedy.ALLOW_OLDER_PRICES: "To allow older prices, raise --max-age.",
    Remedy.ANSWER_AS_OF: "Add `--as-of {}` for the answer as it stood then, or raise --max-age.",
    Remedy.ASK_WHERE_TO_START: "Leave out --running-in to see where to go.",
    Remedy.ALLOW_OLDER_PRICES_OR_ASK_WHERE_TO_START: "Raise --max-age, or leave out --running-in to see where to go.",
    Remedy.RAISE_MAX_INTERRUPTION: "Raise --max-interruption, which is {}.",
    Remedy.MIND_MISSING_BANDS: "Without one, --max-interruption {} can't judge a pool.",
    Remedy.LOWER_MIN_SCORE: "Lower --min-score, which is {}.",
    Remedy.MIND_MISSING_SCORES: (
        "Without one, --min-score {} can't judge a pool. "
        "AWS scores only its ten best zones, and only for the types in the `scores` setting."
    ),
    Remedy.MOVE_DEADLINE: "Move --deadline, or shorten --duration.",
    Remedy.ASK_FOR_BLOCKS: "A Capacity Block may do: add --capacity-blocks.",
    Remedy.SAVE_MORE_OFTEN: "Save more often, and lower --checkpoint-every.",
    Remedy.SCORE_MORE_NODES: "Set `nodes` in the config file to have `forecast collect` score it.",
    Remedy.GET_EVIDENCE: "Get evidence with --own-usage, or set interruption_overhead under [rates].",
    Remedy.GIVE_NODES: "Use --nodes instead.",
    Remedy.GIVE_THROUGHPUT: "Measure it, and give --throughput.",
    Remedy.CHECK_THROUGHPUT: "See --throughput.",
    Remedy.GET_MORE_HISTORY: "Lengthen --since, or collect or import more. For an old file, add `--as-of latest`.",
    Remedy.SHORTEN_HISTORY: "Shorten --since.",
}


def explain(problem: Notice | SpotcastError) -> str:
    """All that a user is told about a problem: its cause, and then its remedy."""
    cause = problem.message if isinstance(problem, Notice) else str(problem)
    if problem.hint is None:
        return cause
    return f"{cause} {WORDING[problem.hint.remedy].format(problem.hint.value)}"

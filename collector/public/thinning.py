"""Chooses which earlier versions one collection downloads.

GitHub may allow an address only 60 raw files an hour, and three weeks have about 84 versions. docs/guides/public.md
has the scores behind this choice.
"""

from collections.abc import Collection, Sequence

from collector.public.remote import Commit
from storage.domain.times import HOUR

# The newest file (twice if it lags), the one before it, the list and the Spot Advisor's feed make this 30 requests.
MOST_DOWNLOADS = 25
# Few enough that a daemon, which collects four times an hour, leaves some of the limit to others at its address.
_FILLED_AT_ONCE = 8
# A day, and the two hours by which a rebuild can run late.
_LONGEST_GAP = 26 * HOUR


def daily(commits: Sequence[Commit], missing: Collection[Commit], newest_time: int) -> list[Commit]:
    """The missing versions that give the history one a day, newest first. `commits` has all, oldest first."""
    chosen, kept_time = [], newest_time
    for commit, before in reversed(list(zip(commits, [None, *commits], strict=False))):
        if commit not in missing:
            kept_time = commit.time
        elif before is None or kept_time - before.time > _LONGEST_GAP:
            chosen.append(commit)
            kept_time = commit.time
    return chosen[:MOST_DOWNLOADS]


def choose(commits: Sequence[Commit], missing: Sequence[Commit], newest_time: int, is_first: bool) -> list[Commit]:
    """All the missing versions if they fit, and else one a day. Each later collection adds a few of the rest."""
    if len(missing) <= MOST_DOWNLOADS:
        return list(missing)
    chosen = daily(commits, missing, newest_time)
    # The oldest go first, since they are the first to pass out of reach.
    rest = [commit for commit in missing if commit not in chosen]
    return chosen if is_first else chosen + rest[: max(0, _FILLED_AT_ONCE - len(chosen))]

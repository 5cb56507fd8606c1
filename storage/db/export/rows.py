"""What an export's price file and its availability file have in common."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from storage.domain.frames import IMPORT_ACCOUNT, OWN_ACCOUNT, foreign_account
from storage.domain.times import HOUR, Interval


def batch_intervals(hourly_counts: pl.DataFrame, batch_rows: int) -> Iterator[Interval]:
    """Runs of whole hours that each hold about `batch_rows` rows, given each `hour`'s number of `records`."""
    hours = hourly_counts["hour"].to_numpy()
    batch_of_hour = (hourly_counts["records"].cum_sum().to_numpy() - 1) // batch_rows
    for batch_hours in np.split(hours, np.flatnonzero(np.diff(batch_of_hour)) + 1):
        yield batch_hours[0] * HOUR, (batch_hours[-1] + 1) * HOUR - 1


def timestamp(seconds: pl.Expr) -> pl.Expr:
    """A time as a file has it."""
    return (seconds * 1000).cast(pl.Datetime("ms", "UTC"))


def account_label(own_label: str) -> pl.Expr:
    """The Account cell: the label that the user gave to an import, or this store's for our own zone names."""
    account = pl.col("account").replace({"": None, IMPORT_ACCOUNT: None, OWN_ACCOUNT: own_label})
    return account.str.strip_prefix(foreign_account(""))

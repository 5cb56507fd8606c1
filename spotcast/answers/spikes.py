"""Answers `forecast spikes`."""

from collections.abc import Iterator

import polars as pl

from forecast.offers.selection import current_pools
from forecast.outlook import paths
from forecast.outlook.spikes import SPIKE_FIELDS, risky_pools
from spotcast.commands.spikes import Request
from spotcast.render import spikes
from spotcast.render.answer import Answer
from spotcast.render.numbers import moment, rate
from spotcast.render.tables import grid
from spotcast.render.text import Prose
from spotcast.service.answering import answer_query
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.codes import Code
from storage.domain.errors import Notice


def run(request: Request, service: Service) -> Answer:
    """Lists the risky pools, riskiest first. None is an answer too."""

    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, request.scope, view.now)
        pools = selection.pools
        if unknown := pools["spike_probability"].null_count():
            message = f"{unknown} of {pools.height} pools have too little history for a spike probability."
            known = selection.narrowed(pools.drop_nulls("spike_probability"), [Notice(Code.THIN_HISTORY, message)])
            notices = known.notices + paths.jump_warnings(pools)
        else:
            notices = selection.notices + paths.caveats(pools, view.now, view.now)

        rows = risky_pools(pools, request.min_probability)
        as_of = f"As of {moment(view.now, request.tz)}."
        if rows.is_empty():
            summary = spikes.none_at_risk(request.min_probability)
            return view.answer(rows, notices, [Prose(f"{summary} {as_of}")], summary)
        return view.answer(rows, notices, _table(rows, as_of))

    return answer_query(request, service, work, SPIKE_FIELDS, fitted=True)


def _table(rows: pl.DataFrame, as_of: str) -> Iterator[str]:
    yield grid(rows, spikes.columns(rate))
    yield Prose(
        f"Chance is of {spikes.SPIKE}, and size is the likely peak of that rise if it comes. This is price risk, "
        f"not the risk of interruption. {as_of}"
    )

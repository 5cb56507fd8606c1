"""What all queries share: getting the view that they ask about, and explaining a lack of prices."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import polars as pl

from forecast.offers.scope import Scope
from forecast.offers.selection import allowed_pools
from spotcast.render.answer import Answer
from spotcast.render.hints import explain
from spotcast.request.shared import AsOf, PriceQuery
from spotcast.service import public_prices
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER, PROVIDERS
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice
from storage.domain.instance_types import sold_only_elsewhere

# A command's calculation. It raises NoAnswer where there is nothing to answer from.
Work = Callable[[View], Answer]

_LACK_OF_PRICES = (Code.NO_PRICES, Code.UNKNOWN_TYPE, Code.STALE_PRICES)
_NONE_SOLD = "The allowed regions listed none. `forecast types` shows the types, and where each is offered."
_OTHER_PRICES = "add --demo for a simulated market, or load a file with `forecast import FILE`."
_WITHOUT_ACCOUNT = f"Without an account, add --public for real prices, or {_OTHER_PRICES}"


def answer_query(
    request: PriceQuery,
    service: Service,
    work: Work,
    fields: Iterable[str],
    *,
    fitted: bool,
    scope: Scope | None = None,
    collect: bool = True,
) -> Answer:
    """Runs `work` on the view that the request asks about. An answer with no rows still has `fields` as its columns.

    `fitted` asks for forecasts. `scope` replaces the request's own, and `collect=False` says that it needs no prices.
    """
    scope, as_of = scope or request.scope, request.moment
    offline = request.offline or not collect or not scope.asks_for_pools
    notices = request.notices
    if as_of is None:
        view = service.view(scope, offline, fitted)
    elif as_of == "latest":
        view = service.view_as_of(_latest_time(service, scope), fitted)
        if times.now() - view.now > (scope.max_age or SILENCE_LIMIT):
            message = (
                f"The newest stored prices are of {times.iso(view.now)}. This is the answer for then, not for today."
            )
            notices.append(Notice(Code.OLD_PRICES, message))
    else:
        view = service.view_as_of(as_of, fitted)
    return answer_from(replace(view, notices=[*notices, *view.notices]), work, fields, scope, as_of, offline)


def answer_from(view: View, work: Work, fields: Iterable[str], scope: Scope, as_of: AsOf, offline: bool) -> Answer:
    """Runs `work`, and adds the view's warnings. If it finds nothing, the answer says why and what to do."""
    notices = list(view.notices)
    try:
        answer = work(view)
    except NoAnswer as nothing:
        reason = _with_remedy(nothing.reason, view, scope, as_of, offline)
        others = [notice for notice in notices + nothing.notices if notice != reason]
        if reason.code == Code.NO_ALLOWED_POOL and view.not_collected and view.not_collected.code == Code.NOT_COLLECTED:
            others.append(view.not_collected)  # it may be why the allowed regions have no pools
        others += public_prices.notices_for(view.outlook, scope, None, times.now())
        empty = view.answer(pl.DataFrame(schema=list(fields)), others)
        return replace(empty, exit_status=nothing.exit_status, error=reason)
    if view.not_collected:
        notices.append(Notice(Code.NOT_COLLECTED, f"Answering from stored prices. {view.not_collected.message}"))
    source = public_prices.notices_for(view.outlook, scope, answer, times.now())
    return replace(answer, notices=[*notices, *answer.notices, *source])


def _likely_providers(scope: Scope) -> list[str]:
    """The clouds that a query seems to be about, going by its words alone."""
    if named := [name for name in scope.providers if name != EVERY_PROVIDER]:
        return named
    elsewhere = [sold_only_elsewhere(pattern) for pattern in scope.patterns]
    if elsewhere and all(elsewhere):
        return [name for names in elsewhere for name in names]
    return [DEFAULT_PROVIDER]


def _latest_time(service: Service, scope: Scope) -> int:
    """What `--as-of latest` means: the newest price of the clouds that the answer will be about."""
    service.keep_demo_current()
    newest, providers = service.store.newest_price_times(), _likely_providers(scope)
    if len(newest) > 1:
        with suppress(NoAnswer):
            pools = allowed_pools(service.view(scope, offline=True, fitted=False).outlook, scope).pools
            if DEFAULT_PROVIDER not in pools["provider"]:
                providers = pools["provider"].unique().to_list()
    candidates = [newest[name] for name in providers if name in newest] or list(newest.values())
    return max(candidates, default=times.now())


def _with_remedy(reason: Notice, view: View, scope: Scope, as_of: AsOf, offline: bool) -> Notice:
    """Where prices are lacking, adds how to get some."""
    if reason.code not in _LACK_OF_PRICES:
        return reason

    def adding(*remedies: str) -> Notice:
        return Notice(reason.code, " ".join([explain(reason), *remedies]))

    store_is_empty = view.outlook.pools.is_empty()
    if isinstance(as_of, int) and store_is_empty:
        return Notice(
            reason.code, f"No prices are stored from before {times.iso(as_of)}. `forecast status` shows what is."
        )
    if view.outlook.simulated:
        return reason
    if view.not_collected and view.not_collected.code == Code.NO_CREDENTIALS:
        return adding(view.not_collected.message, f"Or {_OTHER_PRICES}")
    if view.not_collected:
        return adding(view.not_collected.message)
    provider = _likely_providers(scope)[0]
    if as_of is None and provider != DEFAULT_PROVIDER and provider in PROVIDERS:
        return adding(f"`forecast collect --provider {provider}` fetches its prices.")
    if as_of is None and offline:
        return adding("`forecast collect` fetches prices.", _WITHOUT_ACCOUNT)
    if as_of is not None and store_is_empty:
        return adding(_WITHOUT_ACCOUNT)
    if reason.code == Code.NO_PRICES and store_is_empty:
        not_offered = [notice for notice in view.notices if notice.code == Code.TYPE_NOT_OFFERED]
        return not_offered[-1] if not_offered else adding(_NONE_SOLD)
    return reason

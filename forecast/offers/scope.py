"""What a query asks about, and which stored instance types that means."""

from dataclasses import dataclass, field, replace

import polars as pl

from forecast.outlook.specs import meeting
from storage.domain.clouds import DEFAULT_PROVIDER, EVERY_PROVIDER, PROVIDERS
from storage.domain.codes import Code
from storage.domain.errors import Hint, NoAnswer, Notice, Remedy, did_you_mean, some_of
from storage.domain.instance_types import (
    EVERY_TYPE,
    Accelerators,
    ec2_pattern,
    matching_types,
    unjudged_types,
    unknown_type,
)
from storage.domain.limits import Limits
from storage.domain.products import LINUX
from storage.domain.requirements import Requirement


@dataclass(frozen=True)
class Scope:
    """The filters that all queries share."""

    patterns: tuple[str, ...] = ()  # none means every stored type
    limits: Limits = field(default_factory=Limits)
    product: str = LINUX
    max_age: int | None = None  # by default, each provider's own
    max_interruption: float | None = None  # this and `min_score` apply only in `usable_pools`
    min_score: int | None = None
    # None means the default cloud, and for a pattern that matches nothing there, any other.
    providers: tuple[str, ...] = ()
    requirement: Requirement | None = None  # narrows the types further
    # The patterns as they were given, if that differs: with SageMaker's prefix, and with those of a rate card.
    given: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Every pattern that was asked for, whether or not it is one for spot pools."""
        return self.given or self.patterns

    @property
    def asks_for_pools(self) -> bool:
        """False where only SageMaker or a rate card has the types."""
        return bool(self.patterns) or not self.given

    def of_types(self, *names: str) -> "Scope":
        """The same scope for other types, which may be named as SageMaker does."""
        return replace(self, patterns=tuple(dict.fromkeys(map(ec2_pattern, names))), given=tuple(dict.fromkeys(names)))


def accelerators_of(pools: pl.DataFrame) -> Accelerators:
    """The types in a frame, in the form that patterns are matched against."""
    return dict(pools.select("instance_type", "accelerator").unique().iter_rows())


def types_by_pattern(pools: pl.DataFrame, scope: Scope) -> dict[str, list[str]]:
    """The types among the pools that each of the scope's patterns matches."""
    known = accelerators_of(pools)
    return {pattern: matching_types(pattern, known) for pattern in scope.patterns or (EVERY_TYPE,)}


def types_among(specs: pl.DataFrame, scope: Scope) -> list[str]:
    """The types in a frame of SPECS that the scope asks for, by provider, pattern and hardware."""
    if EVERY_PROVIDER not in scope.providers:
        specs = specs.filter(pl.col("provider").is_in(scope.providers or [DEFAULT_PROVIDER]))
    names = sorted({name for matches in types_by_pattern(specs, scope).values() for name in matches})
    return scope.requirement.select(names, specs) if scope.requirement else names


def pools_of_types(pools: pl.DataFrame, scope: Scope) -> tuple[pl.DataFrame, list[Notice]]:
    """The pools of the scope's product, providers and types, and a warning for each name that matched nothing."""
    candidates = pools.filter(product=scope.product)
    if candidates.is_empty():
        message = f"No {scope.product} prices are stored, only {some_of(pools['product'])}."
        raise NoAnswer(Code.NO_PRICES, message, hint=Hint(Remedy.CHOOSE_PRODUCT))
    stored = set(candidates["provider"].unique())
    notices = [_no_such_provider(name, stored) for name in scope.providers if name not in (*stored, EVERY_PROVIDER)]
    if scope.providers and EVERY_PROVIDER not in scope.providers:
        candidates = candidates.filter(pl.col("provider").is_in(scope.providers))
    if candidates.is_empty():
        return candidates, notices

    if scope.requirement:
        matches = types_by_pattern(candidates, scope)
        if named := [name for names in matches.values() for name in names]:
            notices += _unmatched(matches, candidates)
            candidates, found = meeting(scope.requirement, candidates.filter(pl.col("instance_type").is_in(named)))
            notices += found
            if candidates.is_empty():
                return candidates, notices
            scope = replace(scope, patterns=())

    notices += unjudged_types(scope.patterns, accelerators_of(candidates))
    matches = types_by_pattern(candidates, scope)
    notices += _unmatched(matches, candidates)

    # Where no provider is named, a pattern that matches at the default cloud means that cloud's types alone.
    default_matches = {}
    if not scope.providers and len(stored) > 1:
        default_matches = types_by_pattern(candidates.filter(provider=DEFAULT_PROVIDER), scope)
    at_default = [name for names in default_matches.values() for name in names]
    anywhere = [name for pattern, names in matches.items() if not default_matches.get(pattern) for name in names]
    is_at_default = pl.col("instance_type").is_in(at_default) & (pl.col("provider") == DEFAULT_PROVIDER)
    return candidates.filter(is_at_default | pl.col("instance_type").is_in(anywhere)), notices


def _unmatched(matches: dict[str, list[str]], pools: pl.DataFrame) -> list[Notice]:
    return [
        unknown_type(f"No prices are stored for {pattern!r}.", pattern, accelerators_of(pools))
        for pattern, names in matches.items()
        if not names
    ]


def _no_such_provider(name: str, stored: set[str]) -> Notice:
    suggestion = did_you_mean(name, {*stored, *PROVIDERS} - {name})
    return Notice(
        Code.NO_PRICES, f"No prices of {name!r} are stored, only of {some_of(stored)}.{suggestion}", subject=name
    )

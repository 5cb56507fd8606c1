"""From the store to an outlook with forecasts: which models it uses, and when they are trained."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from forecast.outlook import model_file, training
from forecast.outlook.building import build_outlook, history_needed
from forecast.outlook.model_file import Saved
from forecast.outlook.state import Outlook
from forecast.outlook.training import Models
from forecast.prices.model.shipped import edition_at
from storage.db.store import Store
from storage.db.tables import digest
from storage.domain import times
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.frames import Snapshot

# A thorough training that is this old is still better than a quick one.
_OLDEST_TRAINING = times.WEEK
_LATER_MODELS = Notice(
    Code.LATER_MODELS,
    "No shipped models are as old as these prices, so the forecast starts from ones that learnt from later years.",
)


def train(store: Store, may_save: bool, thorough: bool) -> dict[str, Saved]:
    """The models for the store as it is, trained only where the saved ones won't do.

    A query is not `thorough`. It takes a recent thorough training, or else makes a quick one.
    """
    files = store.database.files
    saved = model_file.load(files.models)
    current = _bring_up_to_date(store, saved, None, thorough)
    if may_save and any(models is not saved.get(provider) for provider, models in current.items()):
        with suppress(OSError):  # a full disk costs only another training
            model_file.save(current, files.models, like=files.database)
    return current


def update(store: Store, trained: dict[str, Saved] | None, may_save: bool) -> Outlook:
    """The outlook for the store as it is, from a thorough training's models or else from a query's."""
    models = trained or train(store, may_save, thorough=False)
    outlook = build_outlook(_recent(store, None), times.now(), _by_product(models))
    if trained:
        return outlook
    newest = dict(outlook.pools.group_by("provider").agg(pl.max("last_record_at")).iter_rows())
    are_best = (one.is_thorough and one.cutoff == training.cutoff(newest.get(name, 0)) for name, one in models.items())
    return replace(outlook, awaits_training=not all(are_best))


class Past:
    """Outlooks as they were at earlier times. The models of the first one asked for serve for the others too."""

    def __init__(self, store: Store, shows_models: bool = False) -> None:
        self._store, self._shows_models = store, shows_models
        self._models: dict[str, Saved] | None = None

    def outlook_at(self, as_of: int) -> Outlook:
        """From the records up to then, after a thorough training. It writes nothing."""
        if self._models is None:
            saved = model_file.load(self._store.database.files.models)
            self._models = _bring_up_to_date(self._store, saved, as_of, thorough=True)
        return build_outlook(_recent(self._store, as_of), as_of, _by_product(self._models), self._shows_models)

    def notices(self) -> list[Notice]:
        """A warning if the models began as ones that had learnt from later prices."""
        cutoffs = [saved.cutoff for saved in (self._models or {}).values()]
        return [_LATER_MODELS] if any(edition_at(cutoff).learnt_until > cutoff for cutoff in cutoffs) else []


def _recent(store: Store, as_of: int | None) -> Snapshot:
    return store.snapshot(training.HISTORY_NEEDED, as_of, record_span=history_needed)


def _by_product(by_provider: dict[str, Saved]) -> Models:
    return {provider: saved.products for provider, saved in by_provider.items()}


def _bring_up_to_date(store: Store, saved: dict[str, Saved], as_of: int | None, thorough: bool) -> dict[str, Saved]:
    """The models of each provider whose prices move in ramps."""
    newest_records, on_demand = store.newest_records_and_on_demand(as_of)
    current = {}
    for provider, newest in newest_records.items():
        if not traits(provider).is_stepwise:
            own_on_demand, cutoff = on_demand.filter(provider=provider), training.cutoff(newest)
            current[provider] = _models_of(store, provider, cutoff, own_on_demand, saved.get(provider), thorough)
    return current


def _models_of(
    store: Store, provider: str, cutoff: int, on_demand: pl.DataFrame, saved: Saved | None, thorough: bool
) -> Saved:
    """The saved models if they will do, and else new ones."""
    caps = digest.of_frames(on_demand.select("region", "instance_type", "product", "usd_per_hour"))

    def digest_until(time: int) -> str:
        return f"{store.digest(provider, time)}:{caps}"

    if saved and _may_serve(saved, cutoff, thorough) and saved.learnt_from == digest_until(saved.cutoff):
        return saved
    learnt_from = digest_until(cutoff)
    history = store.prices_until(provider, cutoff, training.HISTORY_NEEDED)
    # A first collection brings months of spot prices, but on-demand prices only from that day on.
    products = training.train(replace(history, on_demand=on_demand), provider, cutoff, thorough)
    return Saved(cutoff, learnt_from, thorough or training.is_small(products), products)


def _may_serve(saved: Saved, cutoff: int, thorough: bool) -> bool:
    """Whether saved models are new enough and good enough, provided that the prices they learnt from still stand."""
    if saved.cutoff == cutoff:
        return saved.is_thorough or not thorough
    beats_a_quick_training = saved.is_thorough and not training.is_small(saved.products)
    return not thorough and beats_a_quick_training and 0 < cutoff - saved.cutoff <= _OLDEST_TRAINING

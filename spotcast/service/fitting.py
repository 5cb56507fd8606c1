"""From the store to an outlook with forecasts. It trains only where the saved models won't do."""

from contextlib import suppress
from dataclasses import replace

from forecast.outlook import model_file, training
from forecast.outlook.building import build_outlook, history_needed
from forecast.outlook.model_file import Saved
from forecast.outlook.state import Outlook
from forecast.outlook.training import Models
from storage.db.store import Store
from storage.db.tables import digest
from storage.domain import times
from storage.domain.frames import Snapshot


def update(store: Store, may_save: bool = True) -> Outlook:
    """The outlook for the store as it is. Saves what it had to train, so the caller must hold the refit lock."""
    files = store.database.files
    snapshot, saved = _recent(store, None), model_file.load(files.models)
    current = _bring_up_to_date(store, snapshot, saved)
    if may_save and any(models is not saved.get(provider) for provider, models in current.items()):
        with suppress(OSError):  # a full disk costs only another training
            model_file.save(current, files.models, like=files.database)
    return build_outlook(snapshot, times.now(), _models(current))


class Past:
    """Outlooks as they were at earlier times. The models of the first one asked for serve for the others too."""

    def __init__(self, store: Store, shows_models: bool = False) -> None:
        self._store, self._shows_models = store, shows_models
        self._models: Models | None = None

    def outlook_at(self, as_of: int) -> Outlook:
        """From the records up to then. It writes nothing."""
        snapshot = _recent(self._store, as_of)
        if self._models is None:
            saved = model_file.load(self._store.database.files.models)
            self._models = _models(_bring_up_to_date(self._store, snapshot, saved))
        return build_outlook(snapshot, as_of, self._models, self._shows_models)


def _recent(store: Store, as_of: int | None) -> Snapshot:
    return store.snapshot(training.HISTORY_NEEDED, as_of, record_span=history_needed)


def _models(by_provider: dict[str, Saved]) -> Models:
    return {provider: saved.products for provider, saved in by_provider.items()}


def _bring_up_to_date(store: Store, recent: Snapshot, saved: dict[str, Saved]) -> dict[str, Saved]:
    """Each provider's saved models if they were learnt from what it would learn from now, and else new ones."""
    current = {}
    for provider, cutoff in training.cutoffs(recent).items():
        # A first collection brings months of spot prices, but on-demand prices only from that day on.
        on_demand = recent.on_demand.filter(provider=provider)
        caps = digest.of_frames(on_demand.select("region", "instance_type", "product", "usd_per_hour"))
        learnt_from = f"{cutoff}:{store.digest(provider, cutoff)}:{caps}"
        if provider in saved and saved[provider].learnt_from == learnt_from:
            current[provider] = saved[provider]
        else:
            history = replace(_history(store, provider, cutoff), on_demand=on_demand)
            current[provider] = Saved(learnt_from, training.train(history, provider))
    return current


def _history(store: Store, provider: str, cutoff: int) -> Snapshot:
    return store.snapshot(0, cutoff, record_span=lambda name: training.HISTORY_NEEDED if name == provider else 0)

"""The trained models, kept beside the outlook: a private cache, which is rebuilt whenever it is in doubt."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from forecast.outlook.cache import VERSION, verified, with_checksum
from forecast.outlook.training import Trained
from forecast.prices.model import encoding
from storage.db.engine.files import replace_file


@dataclass(frozen=True)
class Saved:
    """One provider's models, by product."""

    cutoff: int
    learnt_from: str  # a digest of all that the training read
    is_thorough: bool  # and not the quick training of a query
    products: dict[str, Trained]


def save(by_provider: dict[str, Saved], path: Path, like: Path | None = None) -> None:
    """Writes the file, which readers see whole or not at all. It is no more open than the file `like`."""
    replace_file(path, with_checksum(encoding.encode({VERSION: by_provider})), like)


def load(path: Path) -> dict[str, Saved]:
    """Reads the file. Gives nothing if it is missing, damaged or of another version."""
    try:
        by_version = encoding.decode(verified(path.read_bytes()), dict[int, msgspec.Raw])
        return encoding.decode(by_version[VERSION], dict[str, Saved])
    except (OSError, ValueError, KeyError, msgspec.DecodeError):
        return {}

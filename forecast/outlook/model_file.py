"""The trained models, kept beside the outlook: a private cache, which is rebuilt whenever it is in doubt.

MessagePack after its checksum. It holds only numbers, so reading it runs no code.
"""

import io
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from forecast.outlook.cache import VERSION, verified, with_checksum
from forecast.outlook.training import Trained
from storage.db.engine.files import replace_file


@dataclass(frozen=True)
class Saved:
    """One provider's models, by product."""

    learnt_from: str  # a digest of all that the training read
    products: dict[str, Trained]


def save(by_provider: dict[str, Saved], path: Path, like: Path | None = None) -> None:
    """Writes the file, which readers see whole or not at all. It is no more open than the file `like`."""
    replace_file(path, with_checksum(msgspec.msgpack.encode({VERSION: by_provider}, enc_hook=_to_bytes)), like)


def load(path: Path) -> dict[str, Saved]:
    """Reads the file. Gives nothing if it is missing, damaged or of another version."""
    try:
        by_version = msgspec.msgpack.decode(verified(path.read_bytes()), type=dict[int, msgspec.Raw])
        return msgspec.msgpack.decode(by_version[VERSION], type=dict[str, Saved], dec_hook=_to_array)
    except (OSError, ValueError, KeyError, msgspec.DecodeError):
        return {}


def _to_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _to_array(_type: type, content: bytes) -> object:
    return np.load(io.BytesIO(content), allow_pickle=False)

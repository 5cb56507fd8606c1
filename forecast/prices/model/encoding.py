"""Trained models as bytes: MessagePack, with arrays in NumPy's format. Reading them runs no code."""

import io
from typing import TypeVar

import msgspec
import numpy as np

Models = TypeVar("Models")


def encode(models: object, halve: bool = False) -> bytes:
    """Encodes dataclasses of arrays. `halve` rounds the networks' weights to 16 bits, which changes little."""

    def to_bytes(array: np.ndarray) -> bytes:
        file = io.BytesIO()
        np.save(file, array.astype(np.float16) if halve and array.dtype == np.float32 else array, allow_pickle=False)
        return file.getvalue()

    return msgspec.msgpack.encode(models, enc_hook=to_bytes)


def decode(content: bytes | msgspec.Raw, kind: type[Models]) -> Models:
    """Undoes `encode`."""

    def to_array(_type: type, content: bytes) -> object:
        array = np.load(io.BytesIO(content), allow_pickle=False)
        return array.astype(np.float32) if array.dtype == np.float16 else array

    return msgspec.msgpack.decode(content, type=kind, dec_hook=to_array)

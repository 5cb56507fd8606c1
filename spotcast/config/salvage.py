"""Loads as much of the settings as is right, for the command that reports what is wrong with them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spotcast.config.settings import DEFINITIONS, Settings, load_settings
from storage.domain.errors import BadInput

_NO_CONFIG = {"config": os.devnull}
_IN_UTC = {"tz": "UTC"}  # since the machine's time zone may be what is wrong
_ADDRESS_KEYS = [key for key in DEFINITIONS if key.endswith("_url")]


def salvage_settings(flags: Mapping[str, object]) -> tuple[Settings, list[str]]:
    """The settings without each wrong variable or file, and what is wrong with those. A wrong flag still raises.

    A feed's address is left empty where one of those may have set it, since its default is not what the user chose.
    """
    problems = []
    lost_keys = set()
    environment = {}
    for name, value in os.environ.items():
        if name.startswith("SPOTCAST_"):
            try:
                load_settings(_IN_UTC | _NO_CONFIG, {name: value})
                environment[name] = value
            except BadInput as error:
                problems.append(str(error))
                lost_keys.add(name.removeprefix("SPOTCAST_").lower())

    settings = load_settings({**_IN_UTC, **flags, **_NO_CONFIG}, environment)
    try:
        settings = load_settings(flags, environment)
    except BadInput as error:
        problems.append(str(error))
        lost_keys.update(key for key in DEFINITIONS if settings.as_written(key) is None)
    unknown_addresses: dict[str, Any] = {key: "" for key in _ADDRESS_KEYS if key in lost_keys}
    settings = replace(settings, **unknown_addresses)

    if settings.rate_card:
        try:
            settings.read_rate_card(settings.rate_card)
        except BadInput as error:
            problems.append(str(error))
            settings = replace(settings, rate_card=None)
    return settings, problems

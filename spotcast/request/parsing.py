"""Turns what any front end was given into a request, or into an error that names the option."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from spotcast.config.settings import Settings, flag_of
from spotcast.request.options import Option, options_of
from spotcast.request.shared import Request
from storage.domain.errors import BadInput

R = TypeVar("R", bound=Request)

# The options that were given, by their fields' names: text, lists of text, or JSON values.
Arguments = Mapping[str, object]


def settings_among(arguments: Arguments, options: Sequence[Option]) -> dict[str, object]:
    """The arguments that override a setting. The --region of `import`, for one, does not."""
    return {each.name: arguments[each.name] for each in options if each.is_setting and each.name in arguments}


def read_values(options: Sequence[Option], arguments: Arguments, settings: Settings) -> dict[str, Any]:
    """Each option's value. `settings` already has the arguments that are settings."""
    values = {}
    for each in options:
        if each.is_setting and not each.has_yielded(arguments):
            values[each.name] = getattr(settings, each.name)
        elif each.name in arguments:
            values[each.name] = each.kind.read(arguments[each.name], each.flag)
        elif each.kind.is_list:
            values[each.name] = ()
        elif each.default is not None:
            values[each.name] = each.kind.parse(each.default)
        else:
            values[each.name] = None
    return values


def conflict(option: Option, given: Arguments, options: Sequence[Option]) -> str | None:
    """Why `option` doesn't go with the options that were given, if it doesn't."""
    if option.needs and not any(name in given for name in option.needs):
        offered = [flag_of(name) for name in option.needs if any(other.name == name for other in options)]
        return f"{option.flag} needs {' or '.join(offered)}. Add that, or leave it out."
    for other in options:
        if other.name in given and (other.name in option.excludes or option.name in other.excludes):
            return f"Give {option.flag} or {other.flag}, not both."
    return None


def parse_request(request_type: type[R], arguments: Arguments, settings: Settings) -> R:
    """Only what was given can conflict: a value from the config file yields to an option that excludes it."""
    options = options_of(request_type)
    values = read_values(options, arguments, settings)
    for each in options:
        if each.name in arguments and (message := conflict(each, arguments, options)):
            raise BadInput(message, option=each.name)
        if each.required and not (values[each.name] or each.has_yielded(arguments)):
            raise BadInput(_missing(each), option=each.name)
    return request_type(settings=settings, given=frozenset(arguments), **values)


def _missing(option: Option) -> str:
    if option.name == "types":
        need = "a need, such as --gpus 8, " if option.yields_to else ""
        return f"Name a TYPE, such as p4d or h100, {need}or give `types` in the config file."
    return f"{option.flag} is missing. Add it, or see --help."

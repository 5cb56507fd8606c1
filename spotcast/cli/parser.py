"""Makes a Click command from a request. Click only splits the words: the request's own kinds read the values."""

import inspect
from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from spotcast.cli.help import GroupedByTopic
from spotcast.config import kinds
from spotcast.request.options import FrontEnd, Option, options_of
from spotcast.request.parsing import Arguments
from spotcast.request.shared import Request


def click_command(name: str, request_type: type[Request], action: Callable[[Arguments], int]) -> click.Command:
    """A command that calls `action` with the options that were given, and ends with the status that it returns."""
    options = [option for option in options_of(request_type) if option.is_offered_by(FrontEnd.COMMAND_LINE)]

    def callback(**words: Any) -> int:
        return action({name: given for name, given in words.items() if given not in (None, ())})

    paragraphs = [inspect.cleandoc(request_type.__doc__ or "")]
    paragraphs += [f"TYPE: {option.help}" for option in options if option.name == "types"]
    if request_type.examples:
        # \b keeps Click from wrapping the paragraph.
        paragraphs.append("\n".join(["\b", *(f"  forecast {example}" for example in request_type.examples)]))
    return GroupedByTopic(
        name,
        callback=callback,
        params=list(map(_parameter, options)),
        help="\n\n".join(paragraphs),
        epilog=request_type.columns_help and f"In the table: {request_type.columns_help}",
    )


def _parameter(option: Option) -> click.Parameter:
    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
        if option.kind.is_path:
            return [CompletionItem(begun, type="file")]
        return [CompletionItem(word) for word in option.kind.suggestions if word.startswith(begun)]

    if option.positional:
        return click.Argument(
            [option.name],
            metavar=option.positional,
            nargs=-1 if option.kind.is_list else 1,
            required=option.required and not option.is_setting,
            shell_complete=complete,
        )
    if option.kind is kinds.SWITCH:
        # None, not False, so that a variable or the config file can still turn it on.
        return click.Option([option.flag], is_flag=True, default=None, help=option.help)
    words = option.help
    if option.kind.is_list:
        words += " Repeatable."
    if option.default:
        words += f"  [default: {option.default}]"
    return click.Option(
        [option.flag], metavar=option.kind.metavar, multiple=option.kind.is_list, help=words, shell_complete=complete
    )

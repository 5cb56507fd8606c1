import pytest

from spotcast.commands import all_commands
from spotcast.config import kinds
from spotcast.config.settings import load_settings
from spotcast.request import shared
from spotcast.request.options import FrontEnd, option, options_of, setting
from spotcast.request.parsing import parse_request
from storage.domain.errors import BadInput


@shared.request
class Example(shared.Request):
    nodes: int = setting("A setting.")
    size: float | None = option(kinds.SIZE, "An option.", excludes=["nodes"])
    rate: float = option(kinds.DOLLARS, "One with a default.", "$2", needs=["size"])
    card: object = option(kinds.PATH, "A path.", front_ends=FrontEnd.ALL)


def parse(**arguments):
    return parse_request(Example, arguments, load_settings(arguments, {"SPOTCAST_NODES": "3"}))


def test_a_value_is_given_or_configured_or_the_default():
    request = parse(size="1TB")

    assert (request.size, request.nodes, request.rate, request.card) == (1024, 3, 2, None)
    assert parse(nodes=5).nodes == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "1TB", "nodes": "2"}, "Give --nodes or --size, not both."),
        ({"rate": "1"}, "--rate needs --size."),
        ({"size": "big"}, "--size: 'big' is not a size"),
    ],
)
def test_an_error_names_the_option(arguments, message):
    with pytest.raises(BadInput, match=message):
        parse(**arguments)


def test_a_path_stays_on_the_command_line_whatever_it_declares():
    (card,) = (each for each in options_of(Example) if each.name == "card")

    assert [front_end for front_end in FrontEnd if card.is_offered_by(front_end)] == [FrontEnd.COMMAND_LINE]


@pytest.mark.parametrize("command", all_commands(), ids=lambda command: command.name)
def test_rules_name_real_options_and_can_be_met(command):
    named = {name for each in command.options for name in [*each.needs, *each.excludes]}

    assert named <= {each.name for other in all_commands() for each in other.options}
    assert all({other.name for other in command.options} & set(each.needs) for each in command.options if each.needs)

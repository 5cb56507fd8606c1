"""The form that asks about a job. Its fields are `best-window`'s options, under the names that the API gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spotcast.config import kinds
from spotcast.config.settings import Settings
from spotcast.request.options import Option
from storage.domain.times import spell_duration

# The fields that are always shown, by option, each with its label and an example. The others are folded away.
_MAIN = {
    "types": ("Type", "e.g. p4d or h100"),
    "gpus": ("GPUs a node", "e.g. 8"),
    "gpu_memory": ("Memory a GPU", "e.g. 80GB"),
    "nodes": ("Nodes", ""),
    "duration": ("Duration", ""),
    "deadline": ("Deadline", "e.g. friday or 5d"),
    "area": ("Area", ""),
    "data": ("Data to move", "e.g. 5TB"),
    "data_region": ("Data's region", "e.g. us-east-1"),
    "launch": ("Launcher", ""),
}
_SPELLINGS = {"vcpus": "vCPUs", "ram": "RAM", "efa": "EFA", "tz": "Time zone"}
# A flag, unless it is in a command or in what a user typed, which messages quote.
_FLAG = re.compile(r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|--[a-z-]+""")


class Field(NamedTuple):
    """One input, with what was typed in it and what is wrong with that."""

    name: str
    label: str
    value: str
    placeholder: str
    choices: Sequence[str]
    help: str
    error: str


class Form:
    """`typed` is by parameter. `errors` is by option, and has under "" one that belongs to no field."""

    def __init__(self, options: Sequence[Option], settings: Settings, typed: Mapping[str, Sequence[str]]) -> None:
        self._options = {option.name: option for option in options}
        self._labels = {option.flag: _label(option) for option in options if not option.positional}
        self._defaults = {"nodes": str(settings.nodes), "duration": spell_duration(settings.duration)}
        self.typed = typed
        self.errors: dict[str, str] = {}

    def in_its_words(self, text: str) -> str:
        """Calls each option by its field's label, where a message for the command line has its flag."""
        return _FLAG.sub(lambda found: f"“{self._labels[found[0]]}”" if found[0] in self._labels else found[0], text)

    def refuse(self, name: str, message: str) -> None:
        """Puts an error beside that option's field, or above the form if it has none."""
        if option := self._options.get(name):
            message = message.removeprefix(f"{option.flag}: ")
        self.errors[name if option else ""] = self.in_its_words(message)

    def check_each(self) -> None:
        """Refuses every value that can't be read, so that all can be mended at once."""
        for option in self._options.values():
            try:
                for text in self._texts(option):
                    option.kind.parse(text)
            except ValueError as error:
                self.refuse(option.name, str(error))

    @property
    def main(self) -> list[Field]:
        """The fields that most questions need."""
        return [self._field(self._options[name]) for name in _MAIN]

    @property
    def more(self) -> list[Field]:
        """The other fields."""
        return [self._field(option) for name, option in self._options.items() if name not in _MAIN]

    def _texts(self, option: Option) -> Sequence[str]:
        texts = self.typed.get(option.parameter, ())
        return texts if option.kind.is_list else texts[-1:]

    def _field(self, option: Option) -> Field:
        value, schema = ", ".join(self._texts(option)), option.kind.schema
        choices = ["true", "false"] if option.kind is kinds.SWITCH else schema.get("items", schema).get("enum", [])
        example = _MAIN[option.name][1] if option.name in _MAIN else ""
        return Field(
            name=option.parameter,
            label=_label(option),
            value=value,
            placeholder=self._defaults.get(option.name, example),
            # An address can have a value that is not on the list, or several.
            choices=list(dict.fromkeys(["", *choices, value])) if choices else [],
            help=self.in_its_words(option.help),
            error=self.errors.get(option.name, ""),
        )


def _label(option: Option) -> str:
    if option.name in _MAIN:
        return _MAIN[option.name][0]
    return _SPELLINGS.get(option.name, option.name.replace("_", " ").capitalize())

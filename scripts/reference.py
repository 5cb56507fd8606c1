"""Writes the pages of docs/reference from the code: `make docs`.

Options, settings, warnings and metrics carry their own help. spotcast/meanings.toml has the words for the rest.
"""

import inspect
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from exporter.table import METRICS, PREFIX
from spotcast.cli.help import PURPOSES, TOPICS
from spotcast.cli.servers import SERVERS
from spotcast.commands import all_commands
from spotcast.config.settings import DEFINITIONS, flag_of
from spotcast.request.options import FrontEnd, Option, options_of
from spotcast.request.shared import Request
from storage.domain.codes import NOTES, Code
from storage.domain.frames import POOL_FIELDS

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "docs" / "reference"
MEANINGS = tomllib.loads((ROOT / "spotcast" / "meanings.toml").read_text())

_REQUESTS: dict[str, type[Request]] = {command.name: command.request_type for command in all_commands()}
_REQUESTS |= {name: request_type for name, (request_type, _) in SERVERS.items()}
_OPTIONS = {
    name: [option for option in options_of(request_type) if option.is_offered_by(FrontEnd.COMMAND_LINE)]
    for name, request_type in _REQUESTS.items()
}
_OPTION_HEADINGS = ["Option", "Default", "Meaning"]


def by_name(meanings: Mapping[str, str]) -> dict[str, str]:
    """A table of meanings.toml, with an entry for each name in its keys."""
    return {name: meaning for names, meaning in meanings.items() for name in names.split()}


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _meanings_table(heading: str, meanings: Mapping[str, str]) -> str:
    return _table([heading, "Meaning"], ([_code(names.split()), meaning] for names, meaning in meanings.items()))


def _default(written: str | None) -> str:
    return f"`{written}`" if written and written != "false" else ""


def _option_row(option: Option) -> tuple[str, str, str]:
    usage = option.positional or f"{option.flag} {option.kind.metavar}".strip()
    repeatable = " Repeatable." if option.kind.is_list and not option.positional else ""
    return f"`{usage}`", "required" if option.required else _default(option.default), option.help + repeatable


def _rules(options: Sequence[Option]) -> Iterator[str]:
    """Which of a command's options go together."""
    offered = {option.name for option in options}
    for option in options:
        for verb, names in ("needs", option.needs), ("doesn't go with", option.excludes):
            if others := [f"`{flag_of(name)}`" for name in names if name in offered]:
                yield f"`{option.flag}` {verb} {' or '.join(others)}."


def _command(name: str, shared: Mapping[str, Sequence[tuple[str, str, str]]]) -> Iterator[str]:
    request_type = _REQUESTS[name]
    flags = {_option_row(option): option.flag for option in _OPTIONS[name] if option.name != "types"}
    yield f"### {name}"
    yield inspect.cleandoc(request_type.__doc__ or "")
    usage = " ".join([f"`forecast {name}", *filter(None, (option.positional for option in _OPTIONS[name]))]) + "`"
    yield usage + (f" has [these fields](fields.md#{name})." if name in MEANINGS["fields"] else "")
    if request_type.examples:
        yield "\n".join(["```sh", *(f"forecast {example}" for example in request_type.examples), "```"])
    links = []
    for topic, rows in shared.items():
        if taken := [flags.pop(row) for row in rows if row in flags]:
            links.append(f"- [{topic}](#{topic.lower().replace(',', '').replace(' ', '-')}): {_code(taken)}")
    if flags:
        yield _table(_OPTION_HEADINGS, flags)
    yield "\n".join(links)
    yield " ".join(_rules(_OPTIONS[name]))
    if request_type.columns_help:
        yield f"In the table: {request_type.columns_help}"


def _shared_options() -> dict[str, list[tuple[str, str, str]]]:
    """By topic, the options that several commands describe alike. Of two such wordings, the commoner is shared."""
    uses = Counter((option.flag, _option_row(option)) for options in _OPTIONS.values() for option in options)
    commonest = {flag: row for (flag, row), count in reversed(uses.most_common()) if count > 1}
    by_topic = {topic: [commonest.get(f"--{name}") for name in names.split()] for topic, names in TOPICS.items()}
    return {topic: list(filter(None, rows)) for topic, rows in by_topic.items() if any(rows)}


def _commands() -> Iterator[str]:
    shared = _shared_options()
    yield "# Commands"
    yield "[Conventions](conventions.md) says how types, times and sizes are written, and what a command prints."
    links = ([purpose, ", ".join(f"[{name}](#{name})" for name in names)] for purpose, names in PURPOSES.items())
    yield _table(["To", "Use"], links)
    for purpose, names in PURPOSES.items():
        yield f"## {purpose}"
        for name in names:
            yield from _command(name, shared)
    yield "## Shared options"
    for topic, rows in shared.items():
        yield f"### {topic}"
        yield _table(_OPTION_HEADINGS, rows)


def _fields() -> Iterator[str]:
    yield "# Fields"
    yield "The fields of each command's rows, in [JSON and CSV](conventions.md#output)."
    for name, meanings in MEANINGS["fields"].items():
        yield f"## {name}"
        yield _meanings_table("Field", {names: words for names, words in meanings.items() if names != "groups"})
        if groups := [f"[{group}](#{group}-fields)" for group in meanings.get("groups", [])]:
            yield f"It also has these groups of fields: {', '.join(groups)}."
    for group, meanings in MEANINGS["groups"].items():
        yield f"## {group.capitalize()} fields"
        yield _meanings_table("Field", meanings)
    yield "## Measures of backtest"
    yield _meanings_table("Measure", MEANINGS["measures"])


def _settings() -> Iterator[str]:
    # A setting has the help of the first command that offers it.
    helps = {each.name: each.help for options in reversed(_OPTIONS.values()) for each in options if each.is_setting}
    helps |= by_name(MEANINGS["settings"])
    yield "# Settings"
    yield (
        "[Conventions](conventions.md#settings) says where settings come from. The config file can also have "
        "[`[[job]]`](../guides/watching.md) and [`[[requirement]]`](../guides/daemon.md#named-requirements) tables."
    )
    rows = (
        [f"`{key}`", f"`SPOTCAST_{key.upper()}`", _default(each.default), helps[key]]
        for key, each in DEFINITIONS.items()
    )
    yield _table(["Key", "Variable", "Default", "Meaning"], rows)


def _plan() -> Iterator[str]:
    yield "# Plan file"
    yield "Every key of a [plan](../guides/costs.md#plans), as `forecast plan --example` writes it."
    yield f"```toml\n{(ROOT / 'spotcast/config/plan_example.toml').read_text()}```"


def _warnings() -> Iterator[str]:
    yield "# Warnings"
    yield (
        "Each warning in a reply's JSON has a `code` and a `message`. Go by the code: it keeps its meaning, and new "
        "ones can appear. The message has the particulars and the way out, and its wording can change."
    )
    yield f"{_code(sorted(NOTES))} cast no doubt on the answer, so a terminal shows them as notes."
    yield _meanings_table("Code", {code: code.meaning for code in sorted(Code)})


def _labels(labels: Sequence[str]) -> str:
    for word, group in ("pool", POOL_FIELDS), ("type", POOL_FIELDS[:3]):
        if set(group) <= set(labels):
            return ", ".join([word, *(f"`{label}`" for label in labels if label not in group)])
    return _code(labels)


def _metrics() -> Iterator[str]:
    yield "# Metrics"
    yield (
        f"What the [daemon](../guides/daemon.md#metrics) serves at `/metrics`. *Type* labels are "
        f"{_code(POOL_FIELDS[:3])}, and *pool* labels add {_code(POOL_FIELDS[3:])}. An `_info` series is always 1. "
        "An unknown value has no series, and neither has a type with no fresh price."
    )
    rows = ([f"`{PREFIX}{each.name}{'_total' * each.is_counter}`", _labels(each.labels), each.help] for each in METRICS)
    yield _table(["Metric", "Labels", "Value"], rows)
    yield "## Labels"
    yield _meanings_table("Label", MEANINGS["labels"])
    yield "## Alerts"
    yield "The rules are in [alerts.yml](../../deploy/prometheus/alerts.yml). Each alert says what to do."
    groups = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    waits = {rule["alert"]: rule.get("for", "") for group in groups for rule in group["rules"]}
    yield _table(
        ["Alert", "Fires when", "For"], ([f"`{name}`", MEANINGS["alerts"][name], waits[name]] for name in waits)
    )


def pages() -> dict[Path, str]:
    """Each page's text, by its path."""
    writers = {
        "commands": _commands,
        "fields": _fields,
        "settings": _settings,
        "plan": _plan,
        "warnings": _warnings,
        "metrics": _metrics,
    }
    mark = "<!-- Generated by `make docs`. Don't edit it. -->"
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, [mark, *write()])) + "\n" for name, write in writers.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)

"""The commands, one to a module, and their registry.

A module here has only a `Request`, whose fields are the command's options. The command line, the HTTP API, its OpenAPI
document and the MCP tools are all made from it. The module of the same name in `spotcast.answers` has the command's
`run(request, service)`. That is imported only when the command runs, so that printing the help needs no Polars.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from spotcast.request.options import FrontEnd, Option, options_of
from spotcast.request.shared import Query, Request, Served

if TYPE_CHECKING:
    from spotcast.render.answer import Answer
    from spotcast.service.service import Service

# Each command's name, and its module's.
MODULES = {
    "best-window": "best_window",
    "next": "next",
    "compare": "compare",
    "plan": "plan",
    "jobs": "jobs",
    "report": "report",
    "prices": "prices",
    "history": "history",
    "predict": "predict",
    "spikes": "spikes",
    "hours": "hours",
    "availability": "availability",
    "backtest": "backtest",
    "types": "types",
    "status": "status",
    "doctor": "doctor",
    "collect": "collect",
    "import": "import_",
    "export": "export",
    "backup": "backup",
    "restore": "restore",
}


@dataclass(frozen=True)
class Command:
    """What a front end needs to offer a command."""

    name: str
    request_type: type[Request]
    options: list[Option]

    def run(self, request: Request, service: Service) -> Answer:
        """Answers a request."""
        answer: Answer = import_module(f"spotcast.answers.{MODULES[self.name]}").run(request, service)
        return answer

    @property
    def help(self) -> str:
        """What it does. The first line can stand alone."""
        return inspect.cleandoc(self.request_type.__doc__ or "")

    @property
    def is_query(self) -> bool:
        """Whether it only asks, and changes nothing in the store but what it collects."""
        return issubclass(self.request_type, Query)

    @property
    def is_tool(self) -> bool:
        """Whether an assistant may call it: a query that can do without naming a file."""
        return self.is_query and all(option.is_offered_by(FrontEnd.MCP) for option in self.options if option.required)

    @property
    def is_served(self) -> bool:
        """Whether the daemon answers it."""
        return issubclass(self.request_type, Served)

    @property
    def has_body(self) -> bool:
        """Whether it takes a document, and so is a POST."""
        return any(option.is_body for option in self.options)

    def options_for(self, front_end: FrontEnd) -> list[Option]:
        """The options that a front end offers."""
        return [option for option in self.options if option.is_offered_by(front_end)]


@cache
def load_command(name: str) -> Command:
    """Imports one command."""
    module = import_module(f"{__name__}.{MODULES[name]}")
    return Command(name, module.Request, options_of(module.Request))


def all_commands() -> list[Command]:
    """Imports every command."""
    return [load_command(name) for name in MODULES]

"""The OpenAPI document, made from the requests of the commands that the daemon serves."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from spotcast.commands import Command
from spotcast.request import schema
from spotcast.request.options import FrontEnd

_MEANINGS = {
    "200": "The answer.",
    "400": "A wrong request. The last warning says why.",
    "404": "There is nothing to answer from. The last warning says why.",
    "503": "The daemon is busy, or has no outlook yet.",
}


def document(commands: Sequence[Command], needs_token: bool) -> dict[str, Any]:
    """Describes /api/v1."""
    described: dict[str, Any] = {
        "openapi": "3.1.0",
        "info": {
            "title": "spotcast",
            "version": version("spotcast"),
            "description": "Where and when to run on spot, what it will cost, and how sure that is.",
        },
        "paths": {f"/api/v1/{command.name}": _path(command) for command in commands},
        "components": {
            "schemas": {"Reply": schema.REPLY},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    if needs_token:
        described["security"] = [{"token": []}]
    return described


def _path(command: Command) -> dict[str, Any]:
    reply = {"application/json": {"schema": {"$ref": "#/components/schemas/Reply"}}}
    operation: dict[str, Any] = {
        "operationId": command.name.replace("-", "_"),
        "summary": command.help,
        "parameters": [],
        "responses": {status: {"description": meaning, "content": reply} for status, meaning in _MEANINGS.items()},
    }
    operation["responses"]["401"] = {"description": "The daemon has a token, and this was not it."}
    for option in command.options_for(FrontEnd.HTTP):
        facts = {"description": schema.describe(option)}
        if option.is_body:
            content = {"application/toml": {"schema": option.kind.schema}}
            operation["requestBody"] = {**facts, "required": True, "content": content}
        else:
            operation["parameters"].append(
                {"name": option.parameter, "in": "query", **facts, "schema": option.kind.schema}
            )
    return {"post" if command.has_body else "get": operation}

"""`forecast mcp`: a tool for each query, whose structured result is the command's JSON."""

import json
import logging
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from spotcast.commands import Command, all_commands
from spotcast.dispatch import dispatch
from spotcast.render.hints import explain
from spotcast.render.printout import Printout
from spotcast.request import schema
from spotcast.request.options import FrontEnd
from spotcast.request.parsing import Arguments
from spotcast.service.service import no_bar
from storage.domain.codes import Code
from storage.domain.errors import BadInput, SpotcastError, did_you_mean

log = logging.getLogger("spotcast")

# A result goes into an assistant's context whole. These are in characters of JSON.
MAX_RESULT = 40_000
_MAX_READ = 64 * 2**20
_MAX_SUMMARY = 6_000
_MAX_WARNINGS = 10_000
_ROOM_FOR_THE_NOTE = 500

_INSTRUCTIONS = (
    "spotcast says where and when to run a GPU job on spot instances, and what it will cost. It launches nothing. "
    "Begin with best_window. Tell the user each result's summary and warnings, and say so if `simulated` is true. "
    "Amounts are in USD, and null means unknown. Messages name arguments as flags: --max-price is max_price, and TYPE "
    "is types."
)


def serve(flags: Arguments) -> None:
    """Answers on stdin and stdout until stdin is closed."""

    async def run() -> None:
        server = build_server(flags)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)


def build_server(flags: Arguments) -> Server[Any]:
    """`flags` are those of `forecast mcp` itself, which hold for every call."""
    queries = {command.name.replace("-", "_"): command for command in all_commands() if command.is_tool}
    if "server" in flags:  # every answer then comes from the daemon
        queries = {name: command for name, command in queries.items() if command.is_served}
    # A query may collect and refit, and several at once would only wait for each other's locks.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(name, command) for name, command in queries.items()])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in queries:
            return _error(f"There is no tool {params.name!r}.{did_you_mean(params.name, queries)}")
        command, arguments = queries[params.name], params.arguments or {}
        return await anyio.to_thread.run_sync(_call, command, arguments, flags, limiter=one_at_a_time)

    return Server(
        "spotcast",
        version=version("spotcast"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _tool(name: str, command: Command) -> types.Tool:
    options = command.options_for(FrontEnd.MCP)
    inputs = {
        "type": "object",
        "properties": {option.name: schema.schema_of(option) for option in options},
        "required": [option.name for option in options if option.is_body],
        "additionalProperties": False,
    }
    return types.Tool(
        name=name,
        description=command.help,
        input_schema=inputs,
        output_schema=schema.REPLY,
        annotations=types.ToolAnnotations(read_only_hint=True),
    )


def _call(command: Command, given: Arguments, flags: Arguments) -> types.CallToolResult:
    try:
        arguments = {**flags, **_checked(command, given), "format": "json"}
        if flags.get("offline"):  # whoever started the server has the last word on that
            arguments["offline"] = True
        printout, _ = dispatch(command, arguments, no_bar)
        return _result(printout)
    except SpotcastError as error:
        return _error(explain(error))
    except Exception as error:
        log.exception("%s failed", command.name)
        return _error(f"Unexpected {type(error).__name__}: {error}. The server's log says where.")


def _checked(command: Command, given: Arguments) -> dict[str, object]:
    """The SDK would ignore a misspelt argument, and a misspelt limit would then widen the answer."""
    known = [option.name for option in command.options_for(FrontEnd.MCP)]
    for name in given:
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes {', '.join(known)}."
            raise BadInput(f"This tool has no argument {name!r}.{hint}")
    return {name: value for name, value in given.items() if value is not None and value != []}


def _error(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message[:_MAX_WARNINGS])], is_error=True)


def _result(printout: Printout) -> types.CallToolResult:
    data = ""
    for piece in printout.data:
        data += piece
        if len(data) > _MAX_READ:
            return _error("That is too much for a tool. Name fewer types or regions, or a shorter period.")
    if not data:  # a daemon refused
        return _error(" ".join(message for _, message in printout.complaints))
    reply = capped(json.loads(data))
    text = types.TextContent(text=json.dumps(reply))
    return types.CallToolResult(content=[text], structured_content=reply, is_error=printout.exit_status != 0)


def capped(reply: dict[str, Any]) -> dict[str, Any]:
    """The reply, or if it is too large, its beginning and a warning that says what was left out."""
    if len(json.dumps(reply)) <= MAX_RESULT:
        return reply
    summary = "\n".join(_first_that_fit(reply["summary"].split("\n"), _MAX_SUMMARY))
    warnings = _first_that_fit(reply["warnings"], _MAX_WARNINGS)
    short = {**reply, "summary": summary, "warnings": warnings, "rows": []}
    short["rows"] = _first_that_fit(reply["rows"], MAX_RESULT - _ROOM_FOR_THE_NOTE - len(json.dumps(short)))
    message = (
        f"This is only the first {len(short['rows']):,} of {len(reply['rows']):,} rows and {len(warnings):,} of "
        f"{len(reply['warnings']):,} warnings, so it may lack the best. "
        "Name fewer types or regions, or a shorter period."
    )
    return {**short, "warnings": [{"code": Code.TRUNCATED, "message": message}, *warnings]}


def _first_that_fit(items: list[Any], characters: int) -> list[Any]:
    for count, item in enumerate(items):
        characters -= len(json.dumps(item)) + len(", ")
        if characters < 0:
            return items[:count]
    return items

import json
import os
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from spotcast.server import mcp
from storage.domain.times import iso
from tests.prices import T0, flat

PLAN = '[[phase]]\ntype = "p4d"\nhours = 10\n'


def call(*calls, **flags):
    """The results of (tool, arguments) pairs, from a server in this process."""

    async def session():
        async with Client(mcp.build_server(flags)) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return anyio.run(session)


@pytest.mark.usefixtures("never_interrupted")
def test_an_assistant_starts_it_and_gets_the_commands_json(load, forecast):
    load(flat("us-east-1a", 10, on_demand=32), flat("us-west-2a", 12, on_demand=32))
    # The SDK passes on only a few variables, and the others keep the child away from any real account.
    program = StdioServerParameters(command=sys.executable, args=["-m", "spotcast", "mcp"], env=dict(os.environ))

    async def session():
        async with Client(program) as client:
            arguments = {"types": ["p4d"], "duration": "2d", "nodes": 2, "max_price": 11, "as_of": iso(T0)}
            return (await client.list_tools()).tools, await client.call_tool("best_window", arguments)

    tools, result = anyio.run(session)

    words = ["best-window", "p4d", "--duration", "2d", "--nodes", 2, "--max-price", 11, "--as-of", iso(T0)]
    assert result.structured_content == forecast(*words, json=True).json == json.loads(result.content[0].text)
    assert result.structured_content["summary"].startswith("Start now in us-east-1a (use1-az1): $960")
    assert {"best_window", "compare", "plan", "jobs", "prices", "history", "backtest"} <= {tool.name for tool in tools}
    assert not {"collect", "import", "export", "backup", "serve"} & {tool.name for tool in tools}
    assert all(tool.annotations.read_only_hint for tool in tools)
    names = {name for tool in tools for name in tool.input_schema["properties"]}
    assert not names & {"db", "config", "plot", "rate_card", "file", "example", "server", "format"}


def test_a_wrong_call_is_an_error_that_names_the_cause(three_pools):
    calls = {
        "Did you mean max_price": ("best_window", {"types": ["p4d"], "max_prize": 1}),
        "no argument 'db'": ("status", {"db": "other.duckdb"}),
        "not a duration": ("best_window", {"types": ["p4d"], "duration": 8}),
        "one plain value": ("best_window", {"types": [["p4d"]]}),
        "Name a TYPE": ("best_window", {"types": []}),
        "The closest is": ("best_window", {"types": "p4d", "max_price": 1}),
        "Did you mean best_window": ("best-window", {}),
    }

    for cause, result in zip(calls, call(*calls.values()), strict=True):
        assert result.is_error
        assert cause in result.content[0].text


def test_a_large_result_is_cut_and_says_so(three_pools, forecast):
    (result,) = call(("predict", {"types": ["p4d"]}))

    reply, whole = result.structured_content, forecast("predict", "p4d", json=True).rows
    assert 0.9 * mcp.MAX_RESULT < len(result.content[0].text) <= mcp.MAX_RESULT
    assert reply["rows"] == whole[: len(reply["rows"])]
    assert reply["warnings"][0]["code"] == "truncated"
    assert f"first {len(reply['rows'])} of 504 rows" in reply["warnings"][0]["message"]


def test_long_summaries_and_warnings_are_cut_too():
    warnings = [{"code": "spike_risk", "message": "w" * 200}] * 900
    reply = mcp.capped({"summary": "\n".join(["s" * 200] * 900), "warnings": warnings, "rows": [{"rank": 1}]})

    assert len(json.dumps(reply)) <= mcp.MAX_RESULT
    assert reply["rows"] == [{"rank": 1}]


@pytest.mark.usefixtures("never_interrupted")
def test_it_can_ask_a_daemon(start_api, tmp_path):
    url = start_api(area="eu")

    plan, wrong, local = call(("plan", {"plan": PLAN}), ("prices", {"as_of": "latest"}), ("backtest", {}), server=url)

    assert "no tool 'backtest'" in local.content[0].text
    assert plan.structured_content["summary"].startswith("Spot is the cheapest: $110.00")
    assert (wrong.is_error, "not with --server" in wrong.content[0].text) == (True, True)


def test_without_the_sdk_it_names_the_extra(forecast, monkeypatch):
    monkeypatch.setattr("spotcast.cli.servers.find_spec", lambda name: None)

    assert "'.[mcp]'" in forecast("mcp", status=1).err

"""The client against the npm package server-everything."""

import attrs
import pytest

import mcpline

pytestmark = pytest.mark.interop


@attrs.frozen
class Conditions:
    temperature: float
    conditions: str


@pytest.mark.parametrize("revision", [None, "2025-06-18", "2025-03-26"])
async def test_tools_resources_and_prompts(everything_url, revision):
    async with mcpline.connect(everything_url, protocol_version=revision, log_level="error") as mcp:
        assert await mcp.call_tool("echo", {"message": "hi"}, returns=str) == "Echo: hi"
        weather = await mcp.call_tool(
            "get-structured-content", {"location": "Chicago"}, returns=Conditions
        )
        assert weather.conditions
        assert (await mcp.call_tool("get-tiny-image", returns=bytes)).startswith(b"\x89PNG")
        first = (await mcp.list_resources())[0]
        assert (await mcp.read_resource(first.uri)).contents[0].uri == first.uri
        assert "Oslo" in await mcp.get_prompt("args-prompt", {"city": "Oslo"}, returns=str)
        assert (await mcp.complete("completable-prompt", "department", "E")).values == [
            "Engineering"
        ]
        steps = []
        await mcp.call_tool(
            "trigger-long-running-operation",
            {"duration": 0.1, "steps": 2},
            on_progress=steps.append,
        )
        assert [each.progress for each in steps] == [1, 2]


async def test_questions_and_subscriptions(everything_url):
    callbacks = {
        "on_elicit": lambda _: {"name": "Guest"},
        "on_sample": lambda _: "Sampled",
        "roots": ["file:///data"],
    }
    async with mcpline.connect(everything_url, **callbacks) as mcp:
        assert "Guest" in (await mcp.call_tool("trigger-elicitation-request")).text
        assert "Sampled" in (await mcp.call_tool("trigger-sampling-request", {"prompt": "hi"})).text
        assert "file:///data" in (await mcp.call_tool("get-roots-list")).text
        uri = "demo://resource/dynamic/text/1"
        async with mcp.listen(uris=[uri]) as changes:
            await mcp.call_tool("toggle-subscriber-updates")
            assert await anext(changes) == mcpline.ResourceUpdated(uri)


async def test_a_session_that_the_server_has_dropped(everything_url):
    async def forget(request, call_next):
        if request.method == "tools/call" and not forgotten:
            forgotten.append(request.headers["Mcp-Session-Id"])
            request = request.with_headers({"Mcp-Session-Id": "gone"})
        return await call_next(request)

    forgotten = []
    async with mcpline.connect(everything_url, attempt_handlers=[forget]) as mcp:
        assert await mcp.call_tool("echo", {"message": "hi"}, returns=str) == "Echo: hi"
        assert (await mcp.server_info()).session_id != forgotten[0]

"""The tasks extension against FastMCP."""

import asyncio
import importlib.util
import sys

import pytest

import mcpline
from tests.support.programs import PROGRAMS, free_port, missing, running

pytestmark = [pytest.mark.interop, pytest.mark.slow]


@pytest.fixture(scope="module")
def url():
    if importlib.util.find_spec("fastmcp_tasks") is None:
        missing("fastmcp-tasks")
    port = free_port()
    with running(
        [sys.executable, PROGRAMS / "fastmcp_server.py", port],
        port,
        {"FASTMCP_CHECK_FOR_UPDATES": "off"},
    ):
        yield f"http://127.0.0.1:{port}/mcp"


async def test_a_call_waits_for_its_task(url):
    log = mcpline.WireLog()
    async with mcpline.connect(url, attempt_handlers=[log]) as mcp:
        assert await mcp.call_tool("double", {"n": 21}, returns=int) == 42
    assert "tasks/get" in [each.label for each in log]


async def test_a_task_outlives_its_deadline_and_its_client(url):
    async with mcpline.connect(url) as mcp:
        await mcp.call_tool("double", {"n": 1})
        with pytest.raises(mcpline.CallTimeout) as caught:
            await mcp.call_tool("double", {"n": 2, "seconds": 2}, timeout=1)
    async with mcpline.connect(url) as mcp:
        assert await mcp.task(caught.value.task_id, returns=int).result() == 4


async def test_cancel(url):
    async with mcpline.connect(url) as mcp:
        handle = await mcp.start_tool("double", {"n": 1, "seconds": 60})
        assert (await handle.status()).status == "working"
        await handle.cancel()
        while not (status := await handle.status()).done:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert status.status == "cancelled"

"""Sign-in and refresh against the official Python SDK's authorization server."""

import sys
from pathlib import Path

import pytest

import mcpline
from tests.oauth.helpers import person, token_of
from tests.oauth.servers import visit
from tests.support.programs import free_port, running

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with running([sys.executable, Path(__file__).with_name("official_server.py"), port], port):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_one_sign_in_and_one_session_last_across_refreshes(url, revision):
    sign_ins = []

    async def redirect(address):
        sign_ins.append(await visit(address))

    auth = person(redirect=redirect)
    async with mcpline.connect(url, auth=auth, protocol_version=revision) as mcp:
        before = await mcp.server_info()
        assert len({await token_of(mcp, "spend") for _ in range(3)}) == 3
        assert (await mcp.server_info()).session_id == before.session_id
    assert sign_ins == [200]

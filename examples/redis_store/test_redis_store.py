"""The store against a real Redis."""

import contextlib

import pytest

from examples.redis_store.redis_store import RedisStore
from tests.oauth.helpers import call, person
from tests.oauth.replicas import race
from tests.oauth.servers import AuthorizationServer, McpServer
from tests.support.programs import free_port, program, running, serving

pytestmark = pytest.mark.interop


@pytest.fixture
def redis_url(tmp_path):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(command, port, cwd=tmp_path):
        yield f"redis://127.0.0.1:{port}"


async def test_replicas_share_a_sign_in_and_refresh_once(redis_url):
    authority = AuthorizationServer()
    server = McpServer(authority)
    async with (
        serving(authority.app) as authority.origin,
        serving(server.app) as server.origin,
        contextlib.aclosing(RedisStore(redis_url)) as store,
    ):
        await call(server, person(store=store))
        await race(server, f"{RedisStore.__module__}:RedisStore", redis_url)
        assert authority.grant_types == ["authorization_code", "refresh_token"]

        await person(store=store).sign_out(server.url)
        await call(server, person(store=store))
        assert len(authority.authorizations) == 2

"""A remote server cannot steer the client to this machine, a private network or plain http.

The "remote" servers are mocks on loopback, under names that only this file resolves.
"""

import asyncio
import socket
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

import mcpline
from mcpline.oauth.addresses import is_private
from tests.oauth.helpers import call, person, service
from tests.oauth.servers import AuthorizationServer, McpServer, Server, answering

STEERED = "this machine or a private network"


@pytest.fixture(autouse=True)
def every_name_is_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))


@pytest.fixture(scope="module")
def certificates():
    authority = trustme.CA()
    client, server = ssl.create_default_context(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(client)
    authority.issue_cert("mcp.test", "auth.test").configure_cert(server)
    return client, server


@pytest.fixture
def tls(certificates):
    return certificates[0]


@pytest.fixture
async def authority(start, certificates):
    authority = await start(AuthorizationServer(), certificates[1])
    authority.origin = authority.origin.replace("127.0.0.1", "auth.test")
    return authority


@pytest.fixture
async def server(start, certificates, authority):
    server = await start(McpServer(authority), certificates[1])
    server.origin = server.origin.replace("127.0.0.1", "mcp.test")
    return server


@pytest.fixture
async def bystander():
    """A port on this machine, and the connections made to it."""
    connections = []

    def accept(reader, writer):
        connections.append(writer)
        writer.close()

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as listener:
        yield listener.sockets[0].getsockname()[1]
    assert connections == []


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        ("http://127.0.0.1:{}", STEERED),
        ("https://localhost:{}", STEERED),
        ("https://[::ffff:127.0.0.1]:{}", STEERED),
        ("https://innocent.test:{}", STEERED),
        ("https://mcp.test:{}", STEERED),
        ("http://innocent.test:{}", "needs https"),
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        "challenge",
        "redirect",
        "issuer",
        "registration_endpoint",
        "authorization_endpoint",
        "token_endpoint",
    ],
)
async def test_steering_is_refused_before_any_connection(
    server, authority, bystander, tls, place, origin, message
):
    target = origin.format(bystander)
    auth = person(issuer=authority.issuer, redirect=pytest.fail)
    if place == "challenge":
        headers = {"WWW-Authenticate": f'Bearer resource_metadata="{target}/m"'}
        server.routes["/mcp"] = answering({}, status=401, headers=headers)
    elif place == "redirect":
        headers = {"Location": target}
        server.routes[server.metadata_path] = answering({}, status=302, headers=headers)
    elif place == "issuer":
        server.metadata["authorization_servers"], auth = [target], person()
    else:
        authority.metadata[place] = target
        auth = service(authority) if place == "token_endpoint" else auth
    with pytest.raises(mcpline.AuthError, match=message):
        await call(server, auth, ssl=tls)


async def test_a_private_issuer_needs_naming_or_allowing(server, authority, tls):
    first = {"issuer": None, "trust_first_issuer": True}
    with pytest.raises(mcpline.AuthError, match="allow_private_addresses=True"):
        await call(server, service(authority, **first), ssl=tls)
    assert authority.paths == []
    assert await call(server, service(authority), ssl=tls)
    assert await call(server, service(authority, allow_private_addresses=True, **first), ssl=tls)


async def test_a_local_server_does_not_lend_its_trust_to_a_remote_issuer(
    start, authority, bystander, tls
):
    local = await start(McpServer(authority))
    authority.metadata["token_endpoint"] = f"http://127.0.0.1:{bystander}/token"
    with pytest.raises(mcpline.AuthError, match=STEERED):
        await call(local, service(authority), ssl=tls)


async def test_the_issuers_certificate_is_checked(start, authority):
    local = await start(McpServer(authority))
    with pytest.raises(mcpline.AuthError, match="certificate verify failed"):
        await call(local, service(authority))


async def test_metadata_may_redirect_but_not_for_ever(server, authority, tls):
    moved = answering({}, status=308, headers={"Location": "/moved"})
    server.routes[server.metadata_path], server.metadata_path = moved, "/moved"
    server.names_metadata = False
    assert await call(server, service(authority), ssl=tls)
    server.names_metadata, server.routes["/moved"] = True, moved
    with pytest.raises(mcpline.AuthError, match="not there"):
        await call(server, service(authority), ssl=tls)


async def test_oauth_requests_use_the_clients_connector(server, authority, tls):
    async with aiohttp.TCPConnector(ssl=tls) as connector:
        assert await call(server, service(authority), connector=connector)
        assert not connector.closed


async def test_oauth_requests_use_the_clients_proxy(start):
    authority = await start(AuthorizationServer())
    server = await start(McpServer(authority))
    proxy = Server()
    by_port = {URL(each.origin).port: each for each in (authority, server)}

    async def forward(request):
        return await by_port[request.url.port].answer(request) or web.Response(status=404)

    proxy.answer = forward
    await start(proxy)
    assert await call(server, service(authority), proxy=proxy.origin)
    assert "/token" in proxy.paths
    assert authority.paths == server.paths == []


@pytest.mark.parametrize(
    "host",
    [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "100.64.0.1",
        "169.254.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::",
        "::1",
        "fd00::1",
        "fe80::1%eth0",
        "::ffff:10.0.0.1",
        "64:ff9b::10.0.0.1",
        "2002:a00:1::",
    ],
)
def test_private_addresses(host):
    assert is_private(host)


@pytest.mark.parametrize("host", ["1.2.3.4", "2600::1", "64:ff9b::1.2.3.4", "example.com"])
def test_other_hosts(host):
    assert not is_private(host)

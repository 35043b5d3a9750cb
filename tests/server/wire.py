"""Plain HTTP against a mounted server, with none of mcpline's client in between."""

import contextlib
import json

import aiohttp
import attrs
from aiohttp import web

from tests.support.programs import serving

MODERN, LEGACY = "2026-07-28", "2025-11-25"
PREFIX = "io.modelcontextprotocol/"
ASKS = {"elicitation": {}, "sampling": {}, "roots": {}}
USUAL = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@attrs.define
class Answer:
    status: int
    headers: object
    messages: list

    @property
    def result(self):
        return self.messages[-1]["result"]

    @property
    def error(self):
        return self.messages[-1]["error"]

    @property
    def refusal(self):
        return self.status, self.error["code"]

    @property
    def text(self):
        return self.result["content"][0]["text"]


def modern(method, params=None, *, capabilities=ASKS, meta=None, id=1):
    """The message and headers of a modern request."""
    meta = {
        PREFIX + "protocolVersion": MODERN,
        PREFIX + "clientCapabilities": capabilities,
        **(meta or {}),
    }
    params = {**(params or {}), "_meta": meta}
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
    if name := params.get("name") or params.get("uri"):
        headers["Mcp-Name"] = name
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}, headers


def legacy(method, params=None, *, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


async def events(response):
    """The messages of an event stream, as they come."""
    async for line in response.content:
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


@attrs.define
class Wire:
    http: aiohttp.ClientSession
    url: str

    def open(self, message=None, headers=None, method="POST", **options):
        """The response, unread. A header whose value is None is left out."""
        headers = {k: v for k, v in (USUAL | (headers or {})).items() if v is not None}
        if message is not None:
            options["data"] = message if isinstance(message, bytes) else json.dumps(message)
        skipped = ["Accept", "Content-Type"]
        return self.http.request(
            method, self.url, headers=headers, skip_auto_headers=skipped, **options
        )

    async def send(self, message=None, headers=None, method="POST", **options):
        async with self.open(message, headers, method, **options) as response:
            if response.content_type == "text/event-stream":
                messages = [each async for each in events(response)]
            else:
                is_json = response.content_type == "application/json"
                messages = [await response.json()] if is_json else []
            return Answer(response.status, response.headers, messages)

    async def ask(self, method, params=None, *, headers=None, **options):
        message, usual = modern(method, params, **options)
        return await self.send(message, usual | (headers or {}))

    async def call(self, name, arguments=None, *, more=None, **options):
        params = {"name": name, "arguments": arguments or {}, **(more or {})}
        return await self.ask("tools/call", params, **options)

    async def initialize(self, headers=None, version=LEGACY, capabilities=ASKS):
        client = {"name": "test", "version": "1"}
        params = {"protocolVersion": version, "capabilities": capabilities, "clientInfo": client}
        return await self.send(legacy("initialize", params), headers)

    async def session(self, headers=None, version=LEGACY, **options):
        """The headers of a new legacy session."""
        answer = await self.initialize(headers, version, **options)
        own = {"Mcp-Session-Id": answer.headers["Mcp-Session-Id"], "MCP-Protocol-Version": version}
        return own | (headers or {})


@contextlib.asynccontextmanager
async def mounted(server, app=None, **options):
    app = web.Application() if app is None else app
    server.mount(app, "/mcp", **options)
    async with serving(app) as origin, aiohttp.ClientSession() as http:
        yield Wire(http, origin + "/mcp")

"""A scripted MCP server on a raw socket, which records what it saw.

It behaves well until a test scripts a fault with `on()`. A behaviour is a function of one
`Exchange`; those below cover the common faults.
"""

import asyncio
import collections
import contextlib
import inspect
import itertools
import json

from multidict import CIMultiDict

MODERN, LEGACY = "2026-07-28", "2025-11-25"
SSE = {"Content-Type": "text/event-stream"}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


class Exchange:
    """One HTTP request, and the means to answer it."""

    def __init__(self, server, verb, path, headers, body, reader, writer):
        self.server, self.verb, self.path, self.headers = server, verb, path, headers
        self.reader, self.writer = reader, writer
        self.message = json.loads(body) if body else {}
        self.method = self.message.get("method") or ("reply" if body else verb)
        self.id, self.params = self.message.get("id"), self.message.get("params") or {}
        self.session = headers.get("Mcp-Session-Id")

    def head(self, status, headers):
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.writer.write(f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode())

    def http(self, status, body=b"", headers=None):
        if isinstance(body, dict | list):
            body, headers = (
                json.dumps(body),
                {"Content-Type": "application/json", **(headers or {})},
            )
        body = body.encode() if isinstance(body, str) else body
        self.head(status, {"Content-Length": len(body), **(headers or {})})
        self.writer.write(body)

    def answer(self, result):
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def result(self, result, headers=None):
        self.http(200, self.answer(result), headers)

    def error(self, code, message, data=None, *, status=200, id=...):
        error = {"code": code, "message": message, "data": data}
        self.http(status, {"jsonrpc": "2.0", "id": self.id if id is ... else id, "error": error})

    def begin(self, headers=SSE, status=200):
        self.head(status, {"Transfer-Encoding": "chunked", **headers})

    def chunk(self, data):
        data = data.encode() if isinstance(data, str) else data
        self.writer.write(b"%x\r\n%b\r\n" % (len(data), data))

    def event(self, message, id=None):
        self.chunk((f"id: {id}\n" if id else "") + f"data: {json.dumps(message)}\n\n")

    def notify(self, method, **params):
        self.event({"jsonrpc": "2.0", "method": method, "params": params})

    async def ask(self, method, params=None):
        """Send a request on this stream, and give the client's reply."""
        id = f"ask-{next(self.server.numbers)}"
        self.event({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        await self.server.until(lambda: id in self.server.replies)
        return self.server.replies[id]

    def end(self):
        self.chunk(b"")

    def drop(self):
        self.writer.close()

    async def hang(self):
        """Wait until the client goes away."""
        await self.reader.read()
        self.server.abandoned += 1
        self.drop()

    def run(self):
        """Count a run of the tool, and give its result: its arguments."""
        self.server.runs += 1
        return {**text("ok"), "structuredContent": self.params.get("arguments")}


class RawServer:
    def __init__(self, version=MODERN, *, sessions=True):
        self.version, self.issues_sessions = version, sessions
        self.seen, self.sessions, self.replies, self.streams = [], set(), {}, []
        self.runs = self.connections = self.abandoned = self.port = 0
        self.numbers = itertools.count(1)
        self._once, self._always = collections.defaultdict(collections.deque), {}
        self._tasks, self._writers = set(), set()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def on(self, method, *behaviours):
        """Answer the next requests of `method` ("*" for any) with these, one each."""
        self._once[method].extend(behaviours)

    def always(self, method, behaviour):
        self._always[method] = behaviour

    def of(self, method):
        return [each for each in self.seen if each.method == method]

    def count(self, method):
        return len(self.of(method))

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.002)

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def stop(self):
        self._server.close()
        await asyncio.sleep(0)
        for each in self._tasks:
            each.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.sleep(0.01)
        self.sessions.clear()

    @property
    def open_connections(self):
        return len(self._writers)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        self._writers.add(writer)
        try:
            with contextlib.suppress(
                ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError
            ):
                while not writer.is_closing():
                    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                    headers = CIMultiDict(line.split(": ", 1) for line in lines if line)
                    body = await reader.readexactly(int(headers.get("Content-Length", 0)))
                    exchange = Exchange(self, *start.split()[:2], headers, body, reader, writer)
                    self.seen.append(exchange)
                    if inspect.isawaitable(outcome := self._behaviour(exchange)(exchange)):
                        await outcome
                    await writer.drain()
        finally:
            writer.close()
            self._writers.discard(writer)
            self._tasks.discard(asyncio.current_task())

    def _behaviour(self, exchange):
        for method in (exchange.method, "*"):
            if self._once[method]:
                return self._once[method].popleft()
            if self._always.get(method):
                return self._always[method]
        return self.behave

    def behave(self, x):
        """What a correct server of `version` does."""
        if self.version == MODERN:
            if x.headers.get("MCP-Protocol-Version") != MODERN:
                return x.error(
                    -32022, "Unsupported protocol version", {"supported": [MODERN]}, status=400
                )
            if x.method == "server/discover":
                return x.result({"supportedVersions": [MODERN], "capabilities": {"tools": {}}})
        elif x.method == "initialize":
            return self.initialize(x)
        elif x.headers.get("MCP-Protocol-Version") == MODERN:
            return x.error(-32000, "Bad Request: Unsupported protocol version", status=400, id=None)
        elif self.issues_sessions and x.session not in self.sessions:
            return x.http(404)
        return self._serve_method(x)

    def initialize(self, x, headers=None):
        headers = dict(headers or {})
        if self.issues_sessions:
            headers["Mcp-Session-Id"] = f"s{next(self.numbers)}"
            self.sessions.add(headers["Mcp-Session-Id"])
        capabilities = {"logging": {}, "tools": {"listChanged": True}}
        greeting = {"protocolVersion": self.version, "capabilities": capabilities}
        x.result({**greeting, "serverInfo": {"name": "raw", "version": "1"}}, headers)

    def _serve_method(self, x):
        if x.method in ("GET", "subscriptions/listen"):
            x.begin()
            if x.method != "GET":
                x.notify(
                    "notifications/subscriptions/acknowledged",
                    notifications=x.params["notifications"],
                )
            self.streams.append(x)
            return x.hang()
        if x.method == "DELETE":
            self.sessions.discard(x.session)
            return x.http(204)
        if x.method == "reply":
            self.replies[x.id] = x.message
        if x.method == "reply" or x.id is None:
            return x.http(202)
        return x.result(x.run() if x.method == "tools/call" else {})


def http(status, body=b"", headers=None):
    return lambda x: x.http(status, body, headers)


def result(value):
    return lambda x: x.result(value)


def error(*arguments, **keywords):
    return lambda x: x.error(*arguments, **keywords)


def after_running(behaviour):
    def behave(x):
        x.run()
        return behaviour(x)

    return behave


def stream(*chunks, then=Exchange.end):
    """An event stream of these pieces, in which `$ID` stands for the request's id."""

    async def behave(x):
        x.begin()
        for chunk in chunks:
            data = chunk.encode() if isinstance(chunk, str) else chunk
            x.chunk(data.replace(b"$ID", str(x.id).encode()))
            await asyncio.sleep(0)
        if inspect.isawaitable(outcome := then(x)):
            await outcome

    return behave


drop, hang = Exchange.drop, Exchange.hang

"""Streamable HTTP for both generations: statuses, headers and sessions, with no sockets.

https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http
https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#streamable-http
"""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Iterator
from typing import Any, Final

from ..protocol import headers, jsonrpc, sse
from ..protocol.jsonrpc import Json, to_text
from ..protocol.revisions import (
    LEGACY,
    LOG_LEVELS,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    META_SERVER_INFO,
    META_VERSION,
    MODERN,
)
from . import messages, mirrors
from .call import Call, member
from .dispatch import OLDEST, dispatch, introduction
from .exchange import JSON_HEADERS, Exchange, Refusal, Reply, http_refusal, logger
from .listeners import COMMENT, Listener
from .service import Service
from .sessions import Session, Sessions
from .tools import Result

_ACCEPTED: Final[Reply] = (202, {}, b"")
_STREAMED: Final[Reply] = (200, {}, b"")


class Endpoint:
    """One place where a server is reached: a mounted path, or an in-memory transport."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.sessions = Sessions(service.max_sessions, service.session_timeout, service.clock)
        self.closing = False
        self._listeners: set[Listener] = set()
        self._meta = {META_SERVER_INFO: service.info}
        self._modern_members = f',"resultType":"complete","_meta":{to_text(self._meta)}'
        self._legacy = [each for each in service.revisions if each != MODERN]
        service.endpoints.add(self)

    async def handle(self, method: str, exchange: Exchange) -> Reply:
        """Answer one HTTP request. If a stream began, the reply has been written to it."""
        service, message = self.service, None
        try:
            if service.identify:
                await self.identify(exchange)
            if method != "POST":
                return await self._get_or_delete(method, exchange)
            messages.check_media_types(exchange.headers)
            body = await exchange.read(service.max_body)
            if len(body) > service.max_body:
                raise self.too_large()
            message = messages.parse(body)
            if message.__class__ is list:
                reply = await self._batch(exchange, message)
            else:
                messages.check_envelope(message)
                reply = await self._message(exchange, message)
        except Refusal as refusal:
            reply = _refused(refusal, message)
        if exchange.streaming and reply[2]:
            await exchange.write(sse.frame(reply[2]))
        return (reply[0], {**reply[1], **exchange.echoed}, reply[2]) if exchange.echoed else reply

    async def identify(self, exchange: Exchange) -> None:
        if self.service.identify:
            identity = self.service.identify(exchange.request)
            exchange.identity = str(await identity if inspect.isawaitable(identity) else identity)

    def too_large(self) -> Refusal:
        return http_refusal(
            413, f"The body is larger than {self.service.max_body} bytes (max_body)."
        )

    async def listen(self, listener: Listener, exchange: Exchange, opening: bytes) -> None:
        """Stream changes until the client leaves or the endpoint closes."""
        if self.closing:
            raise http_refusal(503, "The server is closing.").with_header("Retry-After", "1")
        self._listeners.add(listener)
        try:
            await listener.stream(exchange, opening)
        finally:
            self._listeners.discard(listener)

    def listeners(self) -> set[Listener]:
        """Whoever may want to hear of a change. A session's changes wait for its next GET."""
        return self._listeners | {each.listener for each in list(self.sessions.open.values())}

    def close(self) -> None:
        """End whatever waits for a client. Calls that are at work go on."""
        self.closing = True
        self.sessions.end_all()
        for listener in self._listeners:
            listener.stop()

    def _message(self, exchange: Exchange, message: Json) -> Awaitable[Reply]:
        params = message.get("params") or {}
        meta = params.get("_meta") or {}
        header = exchange.headers.get(headers.VERSION)
        if "id" not in message or "method" not in message:
            return self._accept(exchange, message, header)
        if header != MODERN and META_VERSION not in meta:
            return self._legacy_request(exchange, message, params)
        version = meta.get(META_VERSION)
        if version.__class__ is not str or meta.get(META_CAPABILITIES).__class__ is not dict:
            text = f"params._meta must have {META_VERSION} and {META_CAPABILITIES}."
            raise Refusal(jsonrpc.INVALID_PARAMS, text, status=400)
        if header != version:
            mirrors.check_header(exchange.headers, headers.VERSION, version, required=True)
        if version in LEGACY:
            return self._legacy_request(exchange, message, params)
        if version not in self.service.revisions:
            raise self._unsupported(version)
        if META_LOG_LEVEL in meta and meta[META_LOG_LEVEL] not in LOG_LEVELS:
            text = f"{META_LOG_LEVEL} must be one of {', '.join(LOG_LEVELS)}."
            raise Refusal(jsonrpc.INVALID_PARAMS, text, status=400)
        exchange.cancel_on_disconnect = True
        return self._run(
            Call(self, exchange, message["id"], message["method"], params, MODERN, None)
        )

    async def _run(self, call: Call) -> Reply:
        modern = call.version == MODERN
        self._check_mirrors(call, modern)
        return 200, JSON_HEADERS, self._encode(call.id, await dispatch(call), modern)

    def _check_mirrors(self, call: Call, required: bool) -> None:
        """Legacy needs no such headers, but those that are there must be true."""
        given, method = call.exchange.headers, call.method
        if given.getall(headers.METHOD, None) != [method]:
            mirrors.check_header(given, headers.METHOD, method, required=required)
        if method not in headers.NAMED_BY:
            return
        name = call.params.get(headers.NAMED_BY[method])
        if name.__class__ is not str:
            return
        if given.getall(headers.NAME, None) != [name] or "=?" in name or not name.isascii():
            mirrors.check_header(given, headers.NAME, name, required=required, encoded=True)
        tool = self.service.tools.entries.get(name)
        if tool and tool.mirrored and method == "tools/call":
            arguments = call.params.get("arguments")
            mirrors.check_parameters(given, tool.mirrored, arguments, required=required)

    def _encode(self, id: jsonrpc.RequestId, result: Result, modern: bool) -> bytes:
        if isinstance(result, str):
            id_text = id if id.__class__ is int else to_text(id)
            more = self._modern_members if modern else ""
            return f'{{"jsonrpc":"2.0","id":{id_text},"result":{{{result}{more}}}}}'.encode()
        if modern:
            result = {"resultType": "complete", **jsonrpc.with_meta(result, self._meta)}
        try:
            return jsonrpc.encode(jsonrpc.result(id, result))
        except (ValueError, RecursionError):
            logger.exception("A result has no JSON form.")
            raise Refusal(jsonrpc.INTERNAL_ERROR, "The result has no JSON form.") from None

    async def _legacy_request(self, exchange: Exchange, message: Json, params: Json) -> Reply:
        id, method = message["id"], message["method"]
        if method == "initialize":
            return self._initialize(Call(self, exchange, id, method, params, OLDEST, None))
        version = self._legacy_version(exchange)
        if not self.service.sessions:
            return await self._run(Call(self, exchange, id, method, params, version, None))
        with self._session(exchange) as session:
            call = Call(self, exchange, id, method, params, session.version, session)
            return await self._run_cancellable(call, session)

    async def _run_cancellable(self, call: Call, session: Session) -> Reply:
        task, cancelled = asyncio.current_task(), False
        assert task is not None

        def cancel() -> None:
            nonlocal cancelled
            cancelled = cancelled or task.cancel()

        session.running[call.id] = cancel
        try:
            return await self._run(call)
        except asyncio.CancelledError:
            if not cancelled or task.uncancel():
                raise
        finally:
            session.running.pop(call.id, None)
        # A cancelled request gets no response, but its POST has to end.
        await call.exchange.write(COMMENT)
        return _STREAMED

    def _initialize(self, call: Call) -> Reply:
        service, asked = self.service, member(call.params, "protocolVersion", str)
        if not self._legacy:
            raise self._unsupported(asked)
        self._check_mirrors(call, required=False)
        version = asked if asked in self._legacy else self._legacy[0]
        result = {"protocolVersion": version, "serverInfo": service.info}
        result |= introduction(call, announces=service.sessions)
        if service.sessions:
            session = Session(call.exchange.caller, version, _capabilities(call.params))
            self.sessions.add(session)
            call.exchange.echoed = {headers.SESSION: session.id}
        return 200, JSON_HEADERS, self._encode(call.id, result, modern=False)

    async def _accept(self, exchange: Exchange, message: Json, header: str | None) -> Reply:
        """Take a notification, or a reply to a question. Only within a session do they matter."""
        if "method" in message:
            mirrors.check_header(
                exchange.headers, headers.METHOD, message["method"], required=False
            )
        if header == MODERN and MODERN in self.service.revisions:
            return _ACCEPTED
        self._legacy_version(exchange)
        if self.service.sessions:
            with self._session(exchange) as session:
                if "method" not in message:
                    session.answer(message)
                elif message["method"] == "notifications/cancelled":
                    id = (message.get("params") or {}).get("requestId")
                    if isinstance(id, int | str) and id in session.running:
                        session.running[id]()
        return _ACCEPTED

    async def _batch(self, exchange: Exchange, batch: list[Any]) -> Reply:
        if exchange.headers.get(headers.VERSION, OLDEST) != OLDEST:
            raise http_refusal(400, f"Only revision {OLDEST} has batches. Send one message.")
        if not 0 < len(batch) <= messages.MAX_BATCH:
            raise http_refusal(400, f"A batch must hold 1 to {messages.MAX_BATCH} messages.")
        for message in batch:
            messages.check_envelope(message)
            if message.get("method") == "initialize":
                raise http_refusal(400, "A handshake cannot be part of a batch.")
        if self.service.sessions:
            self._find_session(exchange)
        bodies = []
        for message in batch:
            try:
                bodies.append((await self._message(exchange, message))[2])
            except Refusal as refusal:
                bodies.append(_refused(refusal, message)[2])
        replies = b",".join(filter(None, bodies))
        return (200, JSON_HEADERS, b"[%b]" % replies) if replies else _ACCEPTED

    async def _get_or_delete(self, method: str, exchange: Exchange) -> Reply:
        allowed = ["POST"]
        if self.service.sessions and exchange.headers.get(headers.VERSION) != MODERN:
            allowed = ["GET", "POST", "DELETE"]
        if method not in allowed:
            refusal = http_refusal(405, f"This MCP endpoint takes {', '.join(allowed)}.")
            raise refusal.with_header("Allow", ", ".join(allowed))
        if method == "GET":
            if not messages.accepts(exchange.headers.get("Accept", "*/*"), sse.CONTENT_TYPE):
                raise http_refusal(406, f"Accept must allow {sse.CONTENT_TYPE}.")
            self._legacy_version(exchange)
            with self._session(exchange) as session:
                await self.listen(session.listener, exchange, COMMENT)
            return _STREAMED
        self._legacy_version(exchange)
        self.sessions.end(self._find_session(exchange))
        return 204, {}, b""

    def _legacy_version(self, exchange: Exchange) -> str:
        version = exchange.headers.get(headers.VERSION)
        if version is None and self._legacy:
            return self._legacy[-1]
        if version not in self._legacy:
            raise self._unsupported(version or OLDEST)
        return version

    def _find_session(self, exchange: Exchange) -> Session:
        id = exchange.headers.get(headers.SESSION)
        if not id:
            raise _NoSession
        if session := self.sessions.find(id, exchange.caller):
            return session
        raise Refusal(jsonrpc.SESSION_NOT_FOUND, "Session not found", status=404)

    @contextlib.contextmanager
    def _session(self, exchange: Exchange) -> Iterator[Session]:
        session = self._find_session(exchange)
        exchange.echoed = {headers.SESSION: session.id}
        session.busy += 1
        try:
            yield session
        finally:
            session.busy -= 1
            self.sessions.touch(session)

    def _unsupported(self, version: str) -> Refusal:
        supported = self.service.revisions
        text = f"Unsupported protocol version. Supported: {', '.join(supported)}."
        data = {"supported": supported, "requested": version}
        return Refusal(jsonrpc.UNSUPPORTED_VERSION, text, data, status=400)


class _NoSession(Refusal):
    """Its reply has no id, which is how clients tell it from a tool's own error."""

    def __init__(self) -> None:
        text = f"The {headers.SESSION} header is missing. Open a session with initialize first."
        super().__init__(jsonrpc.INVALID_REQUEST, text, status=400)

    def reply(self, id: jsonrpc.RequestId | None = None) -> Reply:
        return super().reply()


def _refused(refusal: Refusal, message: Any) -> Reply:
    id = message.get("id") if message.__class__ is dict and "method" in message else None
    return refusal.reply(id if id.__class__ in (int, str) else None)


def _capabilities(params: Json) -> Json:
    """What `Context.can_ask` reads of a client's capabilities. A session keeps nothing larger."""
    declared = member(params, "capabilities", dict, {})
    return {
        name: {each: {} for each in ("form", "url", "tools") if each in declared[name]}
        for name in ("elicitation", "sampling", "roots")
        if isinstance(declared.get(name), dict)
    }

"""Streams of change notifications: `subscriptions/listen`, and a legacy session's GET."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Final

from ..protocol import jsonrpc
from ..protocol.jsonrpc import Json
from ..protocol.revisions import RESOURCE_UPDATED
from .exchange import Exchange, invalid_params

MAX_SUBSCRIPTIONS: Final = 1024
_LONGEST_URI: Final = 8192
_HEARTBEAT: Final = 15  # seconds; proxies commonly drop a stream that is quiet for 30 or 60
COMMENT: Final = b":\n\n"


class Listener:
    """The changes that one client wants. Repeats merge, so a slow reader costs no memory."""

    def __init__(self, caller: str, lists: Iterable[str], meta: Json | None = None) -> None:
        self.caller = caller
        self.loop = asyncio.get_running_loop()
        self.uris: set[str] = set()
        self._lists = frozenset(lists)
        self._params = {"_meta": meta} if meta else {}
        self._pending: dict[tuple[str, str | None], None] = {}
        self._wake: asyncio.Event | None = None

    def subscribe(self, uri: object) -> None:
        if not isinstance(uri, str) or len(uri) > _LONGEST_URI:
            raise invalid_params(f"A URI must be a string of at most {_LONGEST_URI} characters.")
        if uri not in self.uris and len(self.uris) >= MAX_SUBSCRIPTIONS:
            raise invalid_params(
                f"A client can subscribe to {MAX_SUBSCRIPTIONS} resources at most."
            )
        self.uris.add(uri)

    def offer(self, method: str, uri: str | None) -> None:
        """Queue a notification, if it is one that the client asked for."""
        if uri in self.uris if method == RESOURCE_UPDATED else method in self._lists:
            self._pending[method, uri] = None
            if self._wake:
                self._wake.set()

    async def stream(self, exchange: Exchange, opening: bytes) -> None:
        """Send changes until `stop`, or until another stream takes this one's place."""
        self.stop()
        wake = self._wake = asyncio.Event()
        exchange.cancel_on_disconnect = True
        await exchange.write(opening)
        while self._wake is wake:
            if self._pending:
                method, uri = change = next(iter(self._pending))
                del self._pending[change]
                params = self._params if uri is None else {**self._params, "uri": uri}
                await exchange.send(jsonrpc.request(None, method, params))
                continue
            wake.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT):
                    await wake.wait()
            if not wake.is_set():
                await exchange.write(COMMENT)

    def stop(self) -> None:
        if self._wake:
            self._wake.set()
        self._wake = None

"""A legacy session's GET stream."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from ..errors import HttpError, McpError, ProtocolError, TransportError
from ..protocol.models import Notification
from ..protocol.revisions import ACKNOWLEDGED
from ..steps.backoff import delay_after
from ..steps.replies import failure_of

if TYPE_CHECKING:
    from .session import Session

logger = logging.getLogger("mcpline")
_BRIEFLY: Final = 1.0


class EventStream:
    """The one stream of a session, which brings its questions and the changes for `listen`."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._task: asyncio.Task[None] | None = None
        self._change = asyncio.Event()
        self.is_open = False
        #: How many times it has opened.
        self.connections = 0
        #: Why it stopped trying, if it did.
        self.failure: McpError | None = None
        self.taps: set[Callable[[Notification], None]] = set()
        #: How many listeners each resource has, and the unsubscriptions on their way.
        self.listeners: dict[str, int] = {}
        self.leaving: set[asyncio.Task[object]] = set()

    @property
    def running(self) -> bool:
        return self._task is not None

    def start(self) -> None:
        if self._task is None:
            self.failure = None
            self._task = self._session.background().spawn(self._run())

    async def start_briefly(self) -> None:
        """Start, and wait a moment for the server's answer: its first question may need it."""
        self.start()
        timer = self._session.background().clock.call_later(_BRIEFLY, self._announce)
        try:
            await self.changed()
        finally:
            timer.cancel()

    async def changed(self) -> None:
        """Wait until the stream opens, drops or stops."""
        await self._change.wait()

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
        self._task, self.is_open = None, False
        self._announce()

    def _announce(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    def _notified(self, notification: Notification) -> None:
        if notification.method == ACKNOWLEDGED:
            self.is_open = True
            self.connections += 1
            self._announce()
        else:
            for tap in self.taps:
                tap(notification)

    async def _run(self) -> None:
        session, parser, failures = self._session, None, 0
        while self.failure is None:
            call = session.background(math.inf)
            call.tap, call.parser = self._notified, parser
            request = session.request(call, "", kind="stream")
            request.safe = False  # this loop is the retry
            began = call.clock.now()
            try:
                failure = failure_of(await call.run(session.send, request), request)
            except McpError as error:
                failure = error
            except Exception as error:
                failure = ProtocolError(
                    f"A handler raised {type(error).__name__} on the GET stream."
                )
            parser, self.is_open = call.parser, False
            if failure is not None and not self._may_pass(failure):
                if parser is not None and parser.last_id:
                    parser.last_id = b""  # the server may only have forgotten the position
                else:
                    self.failure, self._task = call.report(failure), None
                    session.suspect |= self.connections > 0 and not isinstance(
                        failure, ProtocolError
                    )
            self._announce()
            if self.failure is None:
                failures = 1 if call.clock.now() - began > 10 else failures + 1
                asked = parser.retry if parser is not None and failure is None else None
                delay = delay_after(failures) if asked is None else max(asked, 0.01)
                logger.info(
                    "Opening the GET stream of %s again in %.2f s", call.runtime.address, delay
                )
                await call.clock.sleep(delay)

    def _may_pass(self, failure: McpError) -> bool:
        status = getattr(failure, "status", 0)
        if isinstance(failure, TransportError) or status in (408, 429, 502, 503, 504):
            return True
        # 409: the server has not yet noticed that our last connection is gone.
        return self.connections > 0 and (
            status == 409 or (status >= 500 and isinstance(failure, HttpError))
        )

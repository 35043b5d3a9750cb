"""The explorer on a loopback port of its own."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from typing import Any, Final

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from ..codegen import Catalogue
from ..redaction import address
from ..server.guard import Guard
from ..settings import Settings
from .site import Site, plain
from .target import Target

_MAX_BODY: Final = 16 * 2**20


async def serve_explorer(
    url: str | None,
    settings: Mapping[str, Any],
    *,
    catalogue: Catalogue | None = None,
    port: int = 0,
    on_ready: Callable[[str], object],
) -> None:
    """Serve the page on 127.0.0.1 until cancelled. `on_ready` gets its address.

    `settings` are the keywords of `connect`. Without a `url`, the page browses `catalogue`.
    Raises OSError if the port is taken.
    """
    if url is not None:
        # All tabs share one `Auth`, so that a person signs in once.
        checked = Settings.from_mapping({"url": url, **settings})
        shown = address(URL(checked.url))
        target = Target(checked.url, shown, {**settings, "auth": checked.auth})
    elif catalogue is not None:
        target = Target(None, None, {}, catalogue)
    else:
        raise ValueError("The explorer needs a server's URL or a saved catalogue.")
    secret = secrets.token_urlsafe(24)

    @web.middleware
    async def needs_secret(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.rel_url.raw_path[1:].partition("/")[0]
        if given.isascii() and secrets.compare_digest(given, secret):
            return await handler(request)
        return plain(404, "This is not the explorer's address. Open the one that it printed.")

    app = web.Application(middlewares=[needs_secret], client_max_size=_MAX_BODY)
    Site(Guard((), ()), lambda request, page: target).add_to(app, f"/{secret}")
    # An access log would hold the secret.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        on_ready(f"http://127.0.0.1:{runner.addresses[0][1]}/{secret}/")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()

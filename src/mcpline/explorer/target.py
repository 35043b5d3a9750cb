"""What a page explores."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from aiohttp import web

from ..codegen import Catalogue


@attrs.define(eq=False, repr=False)
class Target:
    """A server with its `connect` settings, or without a `url` a saved catalogue."""

    url: str | None
    #: The endpoint as the page shows it.
    address: str | None
    settings: Mapping[str, Any]
    catalogue: Catalogue | None = None

    def credential_names(self) -> Sequence[str]:
        """The headers with credentials that are added after the client has made a request."""
        return ()

    def notice(self, request: web.Request) -> None:
        """Called with each request of the page."""

    async def aclose(self) -> None:
        """Called when the page's visit ends."""
